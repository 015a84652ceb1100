"""Suricata's fast.log and Snort's alert_fast."""

import re
from functools import lru_cache

import numpy as np

from stoplab.sensors.alerts import CLOCK, DAY, OPENING, endpoint, parse_alert, parse_label
from stoplab.sensors.dates import Day
from stoplab.sensors.formats import Scanned
from stoplab.sensors.formats.torn import MAX_TEXT_LINE, unglue
from stoplab.sensors.records import (
    ALERTS,
    OTHER,
    Kind,
    Record,
    alert_kind,
    clock_micros,
    coded,
    from_columns,
    from_rows,
)

FORMAT = "fast"
# One match a line. An ordinary line gives its day, clock, label and source; any other gives empty groups.
_LINES = re.compile(
    rf"(?:({DAY})-({CLOCK}){OPENING}(.*) \{{(?:\w++\}} ([\d.]++)(?::\d++)?|(\w++\}} [\da-f:]++)) -> [\da-f.:]++ *+|.*+)\n",
    re.ASCII,
)


def ids_day(text: str) -> Day:
    """Only Suricata writes a long year. A short one is first in Snort 3 and last in Snort 2."""
    return Day(text, usual_order="mdy" if len(text) == 10 else "")


@lru_cache(maxsize=16_384)
def _kind(text: str) -> Kind:
    label = parse_label(text) if text.count("[**]") == 1 and len(text) < MAX_TEXT_LINE else None
    return alert_kind(label) if label else OTHER


def scan(text: str) -> Scanned:
    days, clocks, labels, sources, ipv6_flows = zip(*_LINES.findall(text), strict=True)
    if any(ipv6_flows):
        sources = tuple(ipv4 or _source(flow) for ipv4, flow in zip(sources, ipv6_flows, strict=True))
    (day_texts, day), (label_texts, label) = coded(days), coded(labels)
    kinds = list(map(_kind, label_texts))
    records = from_columns(
        FORMAT, [ALERTS], (list(map(ids_day, day_texts)), day), clock_micros(clocks), (kinds, label), sources
    )
    if OTHER not in kinds:
        return [records], []
    ordinary = np.array([kind is not OTHER for kind in kinds])[label]
    lines = text.split("\n")
    rows, left = [], []
    for line in map(lines.__getitem__, np.flatnonzero(~ordinary).tolist()):
        if len(line) <= MAX_TEXT_LINE and (alert := parse_alert(line)) and unglue(line) == [line]:
            rows.append(Record(ids_day(alert.day), alert.clock, alert_kind(alert), alert.source))
        else:
            left.append(line)
    return [records.only(ordinary), *from_rows(FORMAT, rows)], left


def _source(flow: str) -> str:
    protocol, _, text = flow.partition("} ")
    return endpoint(text, protocol)[0]
