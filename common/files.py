"""The rule for every file that Stoplab writes: `check_outputs` before the work, and `replacing` for the writing."""

import itertools
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from stoplab.common.bundled import bundled
from stoplab.common.errors import StoplabError

_SCRATCH = ".stoplab-{}.tmp"
_GRACE_SECONDS = 1  # a live writer's scratch file is unlocked for a moment at its start and at its end


def check_outputs(
    outputs: Iterable[str | Path | None],
    inputs: Iterable[str | Path | None] = (),
    overwrite: bool = False,
    resumed: Collection[Path] = (),
) -> None:
    """Refuse an output that cannot be written, is an input or another output, or exists and may not be replaced.

    An input is a path, a bundled name or ``py:module:object``. The `resumed` outputs are those of an earlier run that
    this one continues, and need no `overwrite`.
    """
    named: dict[object, str] = {}
    for name in filter(None, inputs):
        with suppress(OSError):  # whoever reads the input says what is wrong with it
            found = input_file(name).stat()
            named[found.st_dev, found.st_ino] = f"the input {name}"
    existing = []
    for path in map(Path, filter(None, outputs)):
        with writing(path):
            old = _status(path)
            if old and not stat.S_ISREG(old.st_mode):
                continue
            target = Path(os.path.realpath(path))
            _check_folder(target)
        key = (old.st_dev, old.st_ino) if old else target
        if key in named:
            raise StoplabError(f"{path} is named twice: it is also {named[key]}. Give each output a name of its own.")
        named[key] = f"the output {path}"
        if old and path not in resumed:
            existing.append(path)
    if existing and not overwrite:
        raise StoplabError(f"{existing[0]} exists already. Choose another name, or pass --overwrite to replace it.")


@contextmanager
def writing(path: str | Path, advice: str = "") -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise StoplabError(f"Cannot write {path}: {error.strerror or error}. {advice}".rstrip()) from error


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place, mode and owner of `path` only if the block succeeds.

    A link is followed. A pipe or a device, such as /dev/stdout, is yielded itself.
    """
    with writing(path):
        old = _status(Path(path))
        if old and not stat.S_ISREG(old.st_mode):
            yield Path(path)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target.parent)
        scratch = target.with_name(_SCRATCH.format(os.urandom(6).hex()))
        try:
            scratch.touch(0o600 if old else 0o666, exist_ok=False)  # the old file may be private
            with scratch.open("r+b") as held:
                with suppress(OSError):  # some file systems have no locks
                    _lock(held)
                yield scratch
                os.fsync(held.fileno())
                scratch.touch()
            if old:
                with suppress(AttributeError, OSError):  # Windows has no owners, and only root gives a file away
                    os.chown(scratch, old.st_uid, old.st_gid)
                with suppress(PermissionError):  # some file systems have no modes
                    scratch.chmod(stat.S_IMODE(old.st_mode))
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def unused_path(stem: str) -> Path:
    """``stem``, or else the first of ``stem-2``, ``stem-3``, ... that is free."""
    paths = (Path(stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def input_file(name: str | Path) -> Path:
    """The file that a path, a bundled name or ``py:module:object`` in this folder stands for."""
    if isinstance(name, Path):
        return name
    if name.startswith("py:"):
        return Path(name.split(":")[1].replace(".", "/") + ".py")
    return (bundled("mdp") | bundled("model") | bundled("attacker") | bundled("lab")).get(name, Path(name))


def _status(path: Path) -> os.stat_result | None:
    """Of the file, pipe or character device at `path`, or None if nothing is there."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    if stat.S_IFMT(found.st_mode) not in (stat.S_IFREG, stat.S_IFIFO, stat.S_IFCHR):
        raise OSError("it is a folder" if path.is_dir() else "it is not a file")
    return found


def _check_folder(target: Path) -> None:
    """The nearest folder that exists must take new files, and each name that is still to be made."""
    folder = next((each for each in target.parents if each.exists()), Path(target.anchor))
    for name in target.relative_to(folder).parts:
        with suppress(FileNotFoundError):
            (folder / name).lstat()  # fails for a name that is too long
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OSError(f"the folder {folder} is read-only or missing")


def _lock(file: IO[bytes]) -> None:
    with suppress(ImportError):  # Windows refuses to remove an open file, which serves as well
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned(folder: Path) -> None:
    """Remove the scratch files of runs that were killed, which no process holds a lock on."""
    for scratch in folder.glob(_SCRATCH.format("*")):
        with suppress(OSError):
            with scratch.open("r+b") as file:
                _lock(file)
            if time.time() - scratch.stat().st_mtime > _GRACE_SECONDS:
                scratch.unlink()
