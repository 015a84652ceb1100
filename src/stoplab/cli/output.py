"""Results on stdout, progress on stderr."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any


def result(as_json: bool, values: Mapping[str, Any], *lines: str) -> None:
    """Print a command's result, for a program or for a person."""
    print(json.dumps(values, default=_plain, allow_nan=False) if as_json else "\n".join(lines), flush=True)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def wrote(*paths: object) -> list[str]:
    return [f"Wrote {path}." for path in paths if path]


def printable(text: str, keep: str = "") -> str:
    """An attacker writes part of a log, and must not steer the terminal."""
    return "".join(character if character.isprintable() or character in keep else "?" for character in text)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total). A terminal shows a bar, and a log gets a line every ten seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    last = time.monotonic()

    def line(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= 10:
            last = time.monotonic()
            say(f"{label}: {done:,} of {total:,}")

    yield line
