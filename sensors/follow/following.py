"""Following a log as it is written, through rotation and truncation."""

import glob
import io
import os
import re
import select
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from stoplab.common.errors import StoplabError
from stoplab.sensors.formats.log_files import BLOCK_BYTES, MAX_LINE_BYTES, opened, whole_lines
from stoplab.sensors.formats.scanning import CONTEXT_BYTES

_LINGER = 300.0  # seconds for which a writer may go on with a file that has been renamed
_THREAD_WAIT = 0.05  # seconds for a thread to read what is in a pipe already
_ROTATED = re.compile(r"[._-]\d[\w.:-]*|\.(?:old|bak|gz|bz2|xz)")


@dataclass(frozen=True)
class Place:
    """How far a log has been read. It is known by its content, so it can be found in a renamed or compressed copy."""

    offset: int = 0
    checksum: int = 0  # of the bytes just before the offset
    time: float = 0.0  # when nothing followed it

    def is_in(self, file: BinaryIO) -> bool:
        """If so, the file is left at this place."""
        return crc32(_before(file, self.offset)) == self.checksum and file.tell() == self.offset


def _before(file: BinaryIO, offset: int) -> bytes:
    start = max(offset - CONTEXT_BYTES, 0)
    file.seek(start)
    return file.read(offset - start)


def is_rotation_of(name: str, live: str) -> bool:
    return name.startswith(live) and bool(_ROTATED.fullmatch(name, len(live)))


def _lines(file: BinaryIO, end: int | None) -> Iterator[bytes]:
    """Blocks of whole lines up to `end`. With no end, the file is finished, and its last line needs no newline."""
    while content := file.read(BLOCK_BYTES):
        if not whole_lines(content):
            content += file.read(MAX_LINE_BYTES)
        if end is None:
            yield content + file.readline(MAX_LINE_BYTES)
            continue
        whole = whole_lines(content) or (len(content) if len(content) > MAX_LINE_BYTES else 0)
        last = file.tell() >= end
        file.seek(whole - len(content), os.SEEK_CUR)
        yield content[:whole]
        if last or not whole:
            return


def _size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


@dataclass
class FileFollower:
    path: Path
    place: Place
    ended = False
    _forbidden = False
    _file: BinaryIO | None = None
    _renamed: list[tuple[BinaryIO, float]] = field(default_factory=list)

    @staticmethod
    def first_lines_and_end(path: Path) -> tuple[bytes, Place]:
        """Enough of a log to tell its kind, and the place after its last whole line."""
        with opened(path) as file:
            if not isinstance(file, io.BufferedReader) or not path.is_file():
                raise StoplabError(f"{path} is compressed or no plain file. Name the log that is being written.")
            head, size = file.read(BLOCK_BYTES // 4), _size(file)
            start = file.seek(max(size - BLOCK_BYTES, 0))
            end = start + whole_lines(file.read(size - start))
            return head[: whole_lines(head)], Place(end, crc32(_before(file, end)), time.time())

    @property
    def present(self) -> bool:
        """Whether what is written to it can be seen."""
        return not self._forbidden and any(os.fstat(file.fileno()).st_nlink for file in self._open_files())

    def read(self) -> Iterator[bytes]:
        """The whole lines that are new."""
        for file, since in list(self._renamed):
            finished = time.time() - since > _LINGER
            yield from _lines(file, None if finished else _size(file))
            if finished:
                self._renamed.remove((file, since))
                file.close()
        if self._file:
            yield from self._read(self._file)
        self._forbidden = False
        try:
            if self._file and os.path.samestat(os.fstat(self._file.fileno()), self.path.stat()):
                return
            file = self.path.open("rb", buffering=0)
        except OSError as error:  # between a rotation's rename and the new file, or that has another owner
            self._forbidden = isinstance(error, PermissionError)
            return
        if self._file:
            self._renamed.append((self._file, time.time()))
            self.place = Place(time=time.time())
        elif not self.place.offset:
            yield from self._rotated_away()
        self._file = file
        yield from self._read(file)

    def close(self) -> None:
        for file in self._open_files():
            file.close()

    def _open_files(self) -> list[BinaryIO]:
        return [*(file for file, _ in self._renamed), *filter(None, [self._file])]

    def _read(self, file: BinaryIO) -> Iterator[bytes]:
        if not self.place.is_in(file):
            yield from self._rotated_away()
            file.seek(0)
        began = time.time()
        yield from _lines(file, _size(file))
        offset = file.tell()
        self.place = Place(offset, crc32(_before(file, offset)), began)

    def _rotated_away(self) -> Iterator[bytes]:
        """What was written after this place, and has since been moved to rotated copies."""
        copies = [
            (path.stat().st_mtime, path)
            for path in self.path.parent.glob(f"{glob.escape(self.path.name)}?*")
            if is_rotation_of(path.name, self.path.name) and path.is_file()
        ]
        recent = [path for written, path in sorted(copies) if self.place.time and written > self.place.time - 1]
        found = not self.place.offset
        for path in recent:
            try:
                with opened(path) as file:
                    if found and path.stat().st_mtime <= self.place.time:
                        continue
                    if found or (found := self.place.is_in(file)):
                        yield from _lines(file, None)
            except (StoplabError, OSError):  # it is being compressed or removed
                continue


class PipeFollower:
    """Standard input, such as the output of `journalctl -f`."""

    place = Place()
    present = True

    def __init__(self) -> None:
        self.ended = False
        self._rest = b""
        self._reading: Future[bytes] | None = None

    def read(self) -> Iterator[bytes]:
        until = time.monotonic() + 1
        while not self.ended and time.monotonic() < until and (fresh := self._arrived()) is not None:
            self.ended, content = not fresh, self._rest + fresh
            whole = len(content) if self.ended or len(content) > MAX_LINE_BYTES else whole_lines(content)
            self._rest = content[whole:]
            yield content[:whole]

    def close(self) -> None:
        """Standard input is not this object's to close."""

    def _arrived(self) -> bytes | None:
        """The next bytes, which are empty at the end, or None if there are none yet."""
        try:
            ready = select.select([sys.stdin], [], [], 0)[0]
        except OSError:  # Windows selects only on sockets
            return self._arrived_in_thread()
        return os.read(sys.stdin.fileno(), BLOCK_BYTES) if ready else None

    def _arrived_in_thread(self) -> bytes | None:
        if not self._reading:
            self._reading = Future()
            # An executor's thread would keep the process from ending while the pipe is silent.
            threading.Thread(target=_read_into, args=(self._reading,), daemon=True).start()
        try:
            fresh = self._reading.result(_THREAD_WAIT)
        except TimeoutError:
            return None
        self._reading = None
        return fresh


def _read_into(result: Future[bytes]) -> None:
    try:
        result.set_result(os.read(sys.stdin.fileno(), BLOCK_BYTES))
    except OSError as error:
        result.set_exception(error)
