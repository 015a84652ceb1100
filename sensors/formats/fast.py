"""Suricata's fast.log and Snort's alert_fast."""

import re
from functools import lru_cache

import numpy as np

from stoplab.sensors.alerts import CLOCK, DAY, OPENING, endpoint, parse_alert, parse_label
from stoplab.sensors.dates import Day
from stoplab.sensors.formats import Scanned, reread
from stoplab.sensors.formats.bulk import Lines
from stoplab.sensors.formats.torn import MAX_TEXT_LINE, unglue
from stoplab.sensors.records import ALERTS, OTHER, Kind, LogRecord, alert_kind, clock_micros, from_columns

FORMAT = "fast"
_STAMP = re.compile(rf"{DAY}-{CLOCK}", re.ASCII)
_LABEL = re.compile(rf"{OPENING}(.*) ")
_FLOW = re.compile(r"\{([\w:-]+)\} ([\da-f.:]+) -> [\da-f.:]+ *", re.ASCII)


def ids_day(text: str) -> Day:
    """Only Suricata writes a long year. A short one is first in Snort 3 and last in Snort 2."""
    return Day(text, usual_order="mdy" if len(text) == 10 else "")


@lru_cache(maxsize=16_384)
def _kind(text: str) -> Kind:
    label = (match := _LABEL.fullmatch(text)) and text.count("[**]") == 2 and parse_label(match[1])
    return alert_kind(label) if label else OTHER


@lru_cache(maxsize=16_384)
def _source_span(flow: str) -> tuple[int, int]:
    """Where the source's address is in a flow of this shape. It ends before it starts if this is no flow."""
    if not (match := _FLOW.fullmatch(flow)):
        return 1, 0
    return match.start(2), match.start(2) + len(endpoint(match[2], match[1])[0])


def scan(text: str) -> Scanned:
    """Ordinary lines are cut into time, label and flow all at once. The others are parsed one by one."""
    if "[**]" not in text:
        return [], text.split("\n")
    lines = Lines(text)
    dash, space, brace = lines.first("-", 11), lines.first(" ", 32), lines.last("{")
    stamps, stamp = lines.coded(lines.starts, space, shapes=True)
    days, day = lines.coded(lines.starts, dash)
    labels, label = lines.coded(space, brace)
    flows, flow = lines.coded(brace, lines.ends, shapes=True)
    start, end = np.array(list(map(_source_span, flows)))[flow].T
    sources, micros = lines.coded(brace + start, brace + end), clock_micros(lines.pieces(dash + 1, space))
    kinds = list(map(_kind, labels))
    records = from_columns(FORMAT, [ALERTS], (list(map(ids_day, days)), day), micros, (kinds, label), sources)

    ordinary = lines.regular & np.array([kind is not OTHER for kind in kinds])[label]
    ordinary &= np.array([bool(_STAMP.fullmatch(shape)) for shape in stamps])[stamp]
    return reread(text, records, ordinary, _read_line)


def _read_line(line: str) -> LogRecord | None:
    if len(line) <= MAX_TEXT_LINE and (alert := parse_alert(line)) and unglue(line) == [line]:
        return LogRecord(ids_day(alert.day), alert.clock, alert_kind(alert), alert.source)
    return None
