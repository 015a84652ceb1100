"""From a block of a log's bytes to its records, whatever their formats."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stoplab.sensors.dates import readings
from stoplab.sensors.formats import Scanned, fast, full, json_lines, syslog, table
from stoplab.sensors.formats.torn import unglue
from stoplab.sensors.records import Records

CONTEXT_BYTES = 4096
EXAMPLES = 3
_SAMPLE = 2048
_JOURNAL_REMARK = re.compile(r"-- (?:Boot \w+|Reboot|No entries|(?:Logs begin|Journal begins) at .*) --")


@dataclass(frozen=True)
class ScanOptions:
    """What a block's own lines do not tell."""

    before: bytes = b""  # the end of the block before, for records that span lines
    layout: table.Layout | None = None


@dataclass(frozen=True)
class Scan:
    records: list[Records]
    lines: int
    unread: int
    examples: list[tuple[int, str]]  # of unread lines, each with its number in the block


def as_text(content: bytes) -> str:
    """Lines that each end in a newline. A run of NULs, which a crash leaves, ends a line too."""
    text = content.decode(errors="replace").replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r\n", "\n") if "\n" in text[:-1] else text.replace("\r", "\n")
    if "\0" in text:
        text = re.sub("\0+", "\n", text)
    return text if text.endswith("\n") or not text else text + "\n"


def scan(content: bytes, setting: ScanOptions) -> Scan:
    """Read whole lines of a log."""
    if content.startswith(b"{") and (eve := json_lines.scan_eve(content)) and _dated(eve).all():
        return Scan([eve], len(eve), 0, [])
    text, before = as_text(content), as_text(setting.before)
    text = full.unfinished(before) + syslog.spell_out_repeats(syslog.spell_out_unix_times(text), before)
    found, left = _through_formats(text.removesuffix(full.unfinished(text)), setting.layout)

    pieces = [piece for line in left for part in line.split("\r") for piece in unglue(part.strip())]
    mended, left = _through_formats("".join(f"{piece}\n" for piece in pieces), setting.layout)
    left = [line for line in left if not _JOURNAL_REMARK.fullmatch(line)]

    records, unread = [], len(left)
    for each in found + mended:
        if not (dated := _dated(each)).all():
            unread += int((~dated).sum())
            left.append(each.days[each.day[dated.argmin()]].text)
            each = each.only(dated)
        if len(each):
            records.append(each)
    examples = [(_line_number(content, line.encode()), line[:120]) for line in left[:EXAMPLES]]
    lines = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))) + (not content.endswith(b"\n"))
    return Scan(records, lines, unread, examples)


def _line_number(content: bytes, piece: bytes) -> int:
    """Where a piece is: best as a line of its own, then as a line's start."""
    places = (
        content.find(each) + each.index(piece) for each in (b"\n%b\n" % piece, b"\n" + piece, piece) if each in content
    )
    return content.count(b"\n", 0, 0 if content.startswith(piece + b"\n") else next(places, 0)) + 1


def _dated(records: Records) -> np.ndarray:
    """Which records have a date and a time that exist."""
    return np.array([bool(readings(day.text)) for day in records.days], bool)[records.day] & (records.micros >= 0)


def _through_formats(text: str, layout: table.Layout | None) -> Scanned:
    scanners: list[Callable[[str], Scanned]] = [full.scan, fast.scan, syslog.scan, json_lines.scan]
    sample = text[: text.find("\n", _SAMPLE) + 1]
    if 0 < len(sample) < len(text) // 8:  # the likeliest first, so that the others have little to look at
        scanners.sort(key=lambda scanner: len(scanner(sample)[1]))
    scanners.insert(0 if layout else len(scanners), partial(table.scan, layout=layout))
    records: list[Records] = []
    left: list[str] = []
    for scanner in scanners:
        if not text:
            break
        found, left = scanner(text)
        records += found
        left = [line for line in left if line.strip()]
        text = "".join(f"{line}\n" for line in left)
    return records, left
