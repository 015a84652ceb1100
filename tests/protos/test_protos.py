import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_stubs_are_current(tmp_path):
    subprocess.run([ROOT / "scripts/protos.sh", tmp_path], check=True)
    stubs = {path.name: path.read_text() for path in (ROOT / "protos").glob("*_pb2*")}
    assert stubs == {path.name: path.read_text() for path in tmp_path.iterdir()}, "Run scripts/protos.sh"
