"""Snort's alert_full: a paragraph for each alert."""

import re

from stoplab.sensors.alerts import CLOCK, DAY, endpoint, parse_label
from stoplab.sensors.formats import Scanned
from stoplab.sensors.formats.fast import ids_day
from stoplab.sensors.records import LogRecord, alert_kind, from_rows

FORMAT = "full"
# Whatever comes before the title on its line is the rest of a torn record.
_TITLE = r"^(?P<torn>.*)\[\*\*\] (?P<title>\[\d+:\d+:\d+\] .*\[\*\*\]) *\n"
_CLASSES = r"(?P<classes>(?:\[(?:Classification|Priority|AppID): .*\n){0,3})"
_RECORD = re.compile(
    rf"{_TITLE}{_CLASSES}(?P<day>{DAY})-(?P<clock>{CLOCK})(?: *$| (?:\S+ -> \S+ type:.*\n)?(?P<source>\S+) -> [^\s\[]+)"
    r"(?:\s(?P<protocol>\w+) TTL:[^\[\n]*)?",
    re.ASCII | re.MULTILINE,
)
_UNFINISHED = re.compile(rf"{_TITLE}{_CLASSES}(?:\S+ \S+ -> \S+ type:.*\n)?\Z", re.ASCII | re.MULTILINE)
# The packet's headers and the rule's references. An ICMP error also quotes the packet that caused it.
_DETAIL = re.compile(
    r"(?:\w+(?::\d+)? TTL:|[*12CEUAPRSF]{8} Seq: |(?:TCP|IP) Options |Len: |Type:\d|\[Xref => |Frag Offset: |Seq: |"
    r"\*\* (?:ORIGINAL DATAGRAM|END OF) DUMP|[\da-f.:]+ -> [\da-f.:]+ *$|\(\d+ more bytes|(?:[A-Z]+ ?)*UNREACHABLE)"
)


def unfinished(text: str) -> str:
    """The lines at the end of a block that begin a record whose time is yet to come."""
    last_lines = "\n".join(text[-4096:].split("\n")[-6:])
    match = _UNFINISHED.search(last_lines)
    return last_lines[match.start("title") - len("[**] ") :] if match and not re.search(CLOCK, match["torn"]) else ""


def scan(text: str) -> Scanned:
    rows = []

    def take(match: re.Match[str]) -> str:
        if not (label := parse_label(f"{match['title']} {' '.join(match['classes'].split())}")):
            return match[0]
        source = endpoint(match["source"] or "", match["protocol"] or "")[0]
        rows.append(LogRecord(ids_day(match["day"]), match["clock"], alert_kind(label), source))
        return match["torn"]

    rest = _RECORD.sub(take, text) if "[**]" in text else text
    return from_rows(FORMAT, rows), [line for line in rest.split("\n")[:-1] if line and not _DETAIL.match(line)]
