"""A host's passwords, keys and sessions: revoking them, and putting them back."""

import ctypes
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stoplab.protos.agent_pb2 import Setup


class Process(NamedTuple):
    pid: int
    parent: int
    uid: int
    title: bytes


class Accounts:
    """The accounts of the file system at `root`, where those in `given` get their passwords from the lab."""

    def __init__(self, root: Path, given: Mapping[str, Setup.Account]) -> None:
        self.spared: set[int] = set()  # daemons that run under an account
        self._shadow = root / "etc/shadow"
        users = _table(root / "etc/passwd")
        self._uids = {user[0]: int(user[2]) for user in users if user[0] in given or (given and user[0] == "app")}
        files = {root / user[5].lstrip("/") / ".ssh/authorized_keys" for user in users}
        self._keys = {file: (file.read_bytes() if file.is_file() else None) for file in files if file.parent.is_dir()}
        entries = _table(self._shadow)
        self._usual = _with_hashes(entries, {user: _hash(account.password) for user, account in given.items()})
        locked = dict.fromkeys((entry[0] for entry in entries), "*")
        self._revoked = _with_hashes(entries, locked | {user: _hash(each.replacement) for user, each in given.items()})
        if given:
            self._write_shadow(self._usual)

    def revoke(self) -> None:
        """Change every password, take away every key and end every session."""
        self._write_shadow(self._revoked)
        self._write_keys(dict.fromkeys(self._keys))
        processes = list(_processes())
        doomed = {each.pid for each in processes if _is_session(each) or each.uid in self._uids.values()} - self.spared
        while children := {each.pid for each in processes if each.parent in doomed} - doomed:
            doomed |= children
        _kill(doomed)

    def restore(self) -> None:
        """The clients' sessions go on, or each episode would begin with a burst of logins."""
        self._write_shadow(self._usual)
        self._write_keys(self._keys)
        intruders = {uid for user, uid in self._uids.items() if user != "staff"}
        _kill({each.pid for each in _processes() if each.uid in intruders} - self.spared)

    def _write_shadow(self, text: str) -> None:
        if text and self._shadow.read_text() != text:
            # In place, to keep its owner and mode, and never empty, for a login that reads it meanwhile.
            with self._shadow.open("r+") as file:
                file.write(text)
                file.truncate()

    def _write_keys(self, keys: Mapping[Path, bytes | None]) -> None:
        for file, content in keys.items():
            if file.is_symlink():  # root must not follow a link that an intruder has left
                file.unlink()
            if content is not None:
                file.write_bytes(content)
            elif file.is_file():
                file.write_bytes(b"")


def _table(path: Path) -> list[list[str]]:
    return [line.split(":") for line in path.read_text().splitlines() if ":" in line] if path.exists() else []


def _with_hashes(entries: list[list[str]], hashes: Mapping[str, str]) -> str:
    return "".join(":".join([user, hashes.get(user, old), *rest]) + "\n" for user, old, *rest in entries)


def _hash(password: str) -> str:
    """A cheap hash: Debian's default takes 30 ms a login."""
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    return str(crypt(password.encode(), f"$5$rounds=1000${os.urandom(4).hex()}".encode()).decode())


def _processes() -> Iterator[Process]:
    for folder in Path("/proc").iterdir():
        if folder.name.isdigit():
            with suppress(OSError):  # it has ended
                status = (folder / "status").read_bytes()
                parent, uid = (int(status.partition(key)[2].split(None, 1)[0]) for key in (b"\nPPid:", b"\nUid:"))
                yield Process(int(folder.name), parent, uid, (folder / "cmdline").read_bytes())


def _is_session(process: Process) -> bool:
    return process.title.startswith((b"sshd: ", b"sshd-session")) and b"[listener]" not in process.title


def _kill(pids: set[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
