import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import stoplab

pytestmark = pytest.mark.docker
PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


def test_the_tutorial_runs_as_written(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    try:
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True)
    finally:
        left = stoplab.down("tutorial")
    assert done.returncode == 0, done.stderr.decode()
    assert b"Compromised: portal, wiki, build" in done.stdout
    assert b"shut out in 2 of 2" in done.stdout
    assert (tmp_path / "live/report.html").exists() and left == []
