"""Suricata's fast.log and Snort's alert_fast."""

import re
from functools import lru_cache
from itertools import compress

import numpy as np

from stoplab.sensors.alerts import DAY, endpoint, parse_alert, parse_label
from stoplab.sensors.dates import Day
from stoplab.sensors.formats import Scanned, group_columns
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
# An ordinary line gives its day, clock, label, and IPv4 source or IPv6 flow; any other line gives no group. The pattern
# is as loose as speed asks, and each different day and label is checked afterwards.
_LINES = re.compile(
    r"(?:([\d/]{5,10}+)-(\d\d:\d\d:\d\d[.\d]*+) ++(?:\[\w++\] |)\[\*\*\] ([^{]{1,999}+)\{"
    r"(?:[\w-]++\} ([\d.]++):?+\d*+|([\w-]++\} [\da-f:]++)) -> [\da-f.:]++ *+|.*+)\n",
    re.ASCII,
)


def ids_day(text: str) -> Day:
    """Only Suricata writes a long year. A short one is first in Snort 3 and last in Snort 2."""
    return Day(text, usual_order="mdy" if len(text) == 10 else "")


@lru_cache(maxsize=16_384)
def _kind(text: str | None) -> Kind:
    label = parse_label(text) if text and text.count("[**]") == 1 and "\n" not in text else None
    return alert_kind(label) if label else OTHER


def scan(text: str) -> Scanned:
    days, clocks, labels, sources, ipv6_flows = group_columns(_LINES, text)
    if any(ipv6_flows):
        sources = [_source(flow) if flow else ipv4 for ipv4, flow in zip(sources, ipv6_flows, strict=True)]
    (day_texts, day), (label_texts, label) = coded(days), coded(labels)
    dates, kinds = [ids_day(each or "") for each in day_texts], list(map(_kind, label_texts))
    records = from_columns(FORMAT, [ALERTS], (dates, day), clock_micros(clocks), (kinds, label), sources)
    ordinary = np.array([kind is not OTHER for kind in kinds])[label]
    ordinary &= np.array([bool(re.fullmatch(DAY, each.text)) for each in dates])[day]
    if ordinary.all():
        return [records], []
    lines = text.split("\n")[:-1]
    if len(lines) != len(records):  # the label of a torn line ran on into the next
        lines = [match[0] for match in _LINES.finditer(text)]
    rows, left = [], []
    for line in "\n".join(compress(lines, ~ordinary)).split("\n"):
        if len(line) <= MAX_TEXT_LINE and (alert := parse_alert(line)) and unglue(line) == [line]:
            rows.append(Record(ids_day(alert.day), alert.clock, alert_kind(alert), alert.source))
        else:
            left.append(line)
    return [records.only(ordinary), *from_rows(FORMAT, rows)], left


def _source(flow: str) -> str:
    protocol, _, text = flow.partition("} ")
    return endpoint(text, protocol)[0]
