import json
import os
import subprocess
import sys

import pytest
from hypothesis import settings

import stoplab

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


class Cli:
    """The real command, in a process of its own."""

    def run(self, *arguments, **options):
        command = [sys.executable, "-m", "stoplab", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    def json(self, *arguments, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refusal(self, *arguments, **options):
        """The message with which the command refuses a user's mistake."""
        done = self.run(*arguments, **options)
        assert done.returncode == 2, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(scope="session", autouse=True)
def own_labs(request):
    """The tests' labs and cluster have an owner of their own, so that they never touch the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOPLAB_OWNER", f"test{os.getpid()}")
        yield
        if any(item.get_closest_marker("docker") for item in request.session.items):
            stoplab.down(None)  # a test that failed may have left its lab


@pytest.fixture(scope="session")
def small_lab():
    with stoplab.launch("small", name="small") as running:
        yield running


@pytest.fixture
def lab(small_lab):
    """The bundled small lab, running and freshly reset."""
    small_lab.reset()
    return small_lab
