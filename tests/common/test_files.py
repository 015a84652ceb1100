import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoplab import StoplabError
from stoplab.common.bundled import bundled
from stoplab.common.files import check_outputs, replacing, write_text

WRITER = """
import sys
from stoplab.common.files import replacing
with replacing(sys.argv[1]) as scratch:
    scratch.write_text("new")
    print(scratch, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_a_replaced_file_keeps_its_mode_its_owner_and_the_link_to_it(tmp_path, mode):
    (path := tmp_path / "file").write_text("old")
    owner = 4321 if os.geteuid() == 0 else os.geteuid()
    os.chown(path, owner, -1)
    path.chmod(mode)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as scratch:
        assert not scratch.stat().st_mode & 0o077
        scratch.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == ("new", mode, owner)


def test_a_new_file_has_the_usual_mode_and_may_have_the_longest_name(tmp_path):
    (usual := tmp_path / "usual").touch()
    check_outputs([path := tmp_path / "new" / ("n" * 255)])
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode) == ("new", usual.stat().st_mode)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_pipe_is_written_into_and_needs_no_overwrite(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_outputs([pipe])
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        write_text(pipe, "text")
    assert read.result() == "text" and pipe.is_fifo()


@pytest.mark.parametrize("killed", [True, False])
def test_the_next_write_removes_a_killed_runs_scratch_file_and_spares_a_live_ones(tmp_path, killed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "theirs"], **pipes) as writer:
        os.utime(writer.stdout.readline().strip(), (0, 0))
        if killed:
            writer.kill()
            writer.wait()
        write_text(tmp_path / "ours", "text")
    assert {path.name for path in tmp_path.iterdir()} == ({"ours"} if killed else {"ours", "theirs"})


@pytest.mark.parametrize("name", ["loop", "loop/file", "n" * 300, f"new/{'n' * 300}", "file/below", "folder"])
def test_a_path_that_cannot_be_written_is_refused_before_and_at_the_writing(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(StoplabError, match="Cannot write"):
        check_outputs([tmp_path / name], overwrite=True)
    with pytest.raises(StoplabError, match="Cannot write"):
        write_text(tmp_path / name, "text")


def test_an_input_or_another_output_is_recognised_under_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").touch()
    (tmp_path / "soft").symlink_to("mine.py")
    (tmp_path / "hard").hardlink_to("mine.py")
    (tmp_path / "here").symlink_to(".")
    for outputs, inputs in [
        (["soft"], ["mine.py"]),
        (["mine.py"], ["hard"]),
        (["mine.py"], ["py:mine:Policy"]),
        ([bundled("model")["one-stop"]], ["one-stop"]),
        (["new", "here/new"], []),
    ]:
        with pytest.raises(StoplabError, match="named twice"):
            check_outputs(outputs, inputs, overwrite=True)
