"""Writing files so that nothing is lost."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stoplab.common.errors import StoplabError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as written:  # Windows syncs only what is open for writing
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise StoplabError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def refuse_overwrite(path: str | Path, overwrite: bool) -> None:
    """Call it before the work, so that a refusal costs the user no time."""
    if not overwrite and Path(path).exists():
        raise StoplabError(f"{path} exists. Choose another name, or pass --overwrite to replace it.")


def unused_path(stem: str) -> Path:
    """``stem``, or else the first of ``stem-2``, ``stem-3``, ... that is free."""
    paths = (Path(stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())
