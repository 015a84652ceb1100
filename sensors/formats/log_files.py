"""Opening a log, compressed or not, and cutting it into blocks of whole lines."""

import bz2
import lzma
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from isal import igzip
from isal.igzip_lib import IsalError

from stoplab.common.errors import StoplabError
from stoplab.sensors.formats.scanning import CONTEXT_BYTES, ScanOptions, as_text
from stoplab.sensors.formats.table import Layout, header_layout

STDIN = "-"
BLOCK_BYTES = 2 * 2**20
MAX_LINE_BYTES = 16 * 2**20
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": igzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_NOT_READ = {
    (b"\x28\xb5\x2f\xfd",): "is compressed with zstd. Pipe it in: zstdcat FILE | stoplab ingest -",
    (b"PK\x03\x04",): "is a zip archive or a workbook. Unpack it, or save it as CSV",
    (b"LPKSHHRH",): "is a binary journal. Pipe it in: journalctl --file FILE -o short-iso | stoplab ingest -",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8",
}


def shown(path: str) -> str:
    return "standard input" if path == STDIN else path


@contextmanager
def opened(path: str | Path) -> Iterator[BinaryIO]:
    """The log's plain bytes. A failure to read them, also inside the `with` block, is a StoplabError."""
    name = shown(str(path))
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(Path(path).open("rb"))
            magic = file.peek(8)
            for starts, reason in _NOT_READ.items():
                if magic.startswith(starts):
                    raise StoplabError(f"{name} {reason}.")
            decompress = next((each for start, each in _DECOMPRESSORS.items() if magic.startswith(start)), None)
            yield stack.enter_context(decompress(file)) if decompress else file
    except IsADirectoryError:
        raise StoplabError(f"{name} is a folder. Name the logs in it, as in {Path(path) / 'auth.log*'}.") from None
    except (EOFError, IsalError, lzma.LZMAError, igzip.BadGzipFile) as error:  # type: ignore[misc]
        raise StoplabError(f"{name} is damaged: {error}. Unpack what is left of it, and read that.") from None
    except OSError as error:
        raise StoplabError(f"Cannot read {name}: {error.strerror or error}.") from None


def whole_lines(content: bytes) -> int:
    """How many of the bytes are lines that have ended."""
    return content.rfind(b"\n") + 1 or max(content.rfind(b"\r"), content.rfind(b"\0")) + 1


def context(before: bytes, content: bytes) -> bytes:
    """The last few whole lines of the two."""
    end = before + content[-CONTEXT_BYTES - 1 :]
    return end if len(end) <= CONTEXT_BYTES else end[-CONTEXT_BYTES:].partition(b"\n")[2]


def blocks(path: str, layout: Layout | None = None) -> Iterator[tuple[bytes, ScanOptions]]:
    bytes(15 * BLOCK_BYTES)  # once glibc has freed this much at once, it stops handing back each block's pages
    with opened(path) as file:
        rest = before = b""
        position = 0
        while content := b"".join([rest, fresh := file.read(BLOCK_BYTES), file.readline(BLOCK_BYTES)]):
            if len(content) > MAX_LINE_BYTES and not whole_lines(content[: MAX_LINE_BYTES + 1]):
                raise StoplabError(
                    f"{shown(path)} has a line over the limit of {MAX_LINE_BYTES >> 20} MiB, at byte {position:,}. "
                    "Is it a log? If so, remove that line."
                )
            end = whole_lines(content) if len(fresh) == BLOCK_BYTES else len(content)
            content, rest = content[:end], content[end:]
            if content:
                if not position:
                    layout = layout or header_layout(as_text(content[:65_536]))
                yield content, ScanOptions(before, layout)
                before, position = context(before, content), position + end
