import json
import subprocess
import sys

import pytest
from hypothesis import settings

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
