import gzip
import shutil

import pytest

from stoplab.sensors.follow.following import FileFollower


class Log:
    def __init__(self, path):
        self.path, self.rotated = path, path.with_name("auth.log.1")
        path.write_text("old\n")
        self.follower = FileFollower(path, FileFollower.first_lines_and_end(path)[1])
        assert self.new() == ""

    def add(self, text, path=None):
        with (path or self.path).open("a") as file:
            file.write(text)

    def new(self):
        return b"".join(self.follower.read()).decode()

    def restart(self):
        self.follower.close()
        self.follower = FileFollower(self.path, self.follower.place)


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path / "auth.log")
    yield log
    log.follower.close()


def test_half_a_line_waits_for_its_end(log):
    log.add("one\ntw")
    assert log.new() == "one\n"
    log.restart()
    log.add("o\n")
    assert log.new() == "two\n"


def test_a_renamed_file_is_read_while_its_writer_holds_it(log):
    log.add("one\n")
    log.path.rename(log.rotated)
    assert log.new() == "one\n"
    log.add("two\n")
    assert log.new() == "two\n"
    log.add("three\n", log.rotated)
    assert log.new() == "three\n"
    log.restart()
    assert log.new() == ""


def test_truncation_is_seen_even_if_the_file_has_grown_again(log):
    log.path.write_text("a longer line than before\n")
    assert log.new() == "a longer line than before\n"


def test_copytruncate_loses_nothing(log):
    log.add("one\n")
    shutil.copy(log.path, log.rotated)
    log.path.write_text("two\n")
    assert log.new() == "one\ntwo\n"
    assert log.new() == ""


def test_rotations_while_stopped_lose_nothing(log):
    log.restart()
    log.add("one\n")
    log.path.with_name("auth.log.2.gz").write_bytes(gzip.compress(log.path.read_bytes()))
    log.rotated.write_text("two\n")
    log.path.write_text("three\n")
    assert log.new() == "one\ntwo\nthree\n"


def test_a_removed_log_is_absent_until_it_returns(log):
    log.path.unlink()
    assert (log.new(), log.follower.present) == ("", False)
    log.add("one\n")
    assert (log.new(), log.follower.present) == ("one\n", True)
