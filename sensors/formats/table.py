"""Alerts as CSV: with a header, in pfSense's layout, or in columns that the user names."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from stoplab.common.errors import StoplabError
from stoplab.sensors.alerts import CLOCK, DAY, endpoint, make_label
from stoplab.sensors.dates import Day
from stoplab.sensors.formats import Scanned
from stoplab.sensors.formats.json_lines import stamp
from stoplab.sensors.formats.torn import MAX_TEXT_LINE, unglue
from stoplab.sensors.records import LogRecord, alert_kind, from_rows

FORMAT = "csv"
_NAMES = {
    "time": ("timestamp", "time", "seconds", "datetime", "date_time", "date", "ts"),
    "priority": ("priority", "severity", "pri", "prio"),
    "generator": ("sig_generator", "gid"),
    "sid": ("sig_id", "sid", "signature_id"),
    "rule": ("rule",),
    "message": ("msg", "message", "signature", "description"),
    "category": ("class", "classification", "category"),
    "protocol": ("proto", "protocol"),
    "address": ("src", "src_addr", "src_ip", "source", "source_ip"),
    "endpoint": ("src_ap",),
}
_FIELDS = {name: field for field, names in _NAMES.items() for name in names}
_SPREADSHEET_TIME = re.compile(
    r"(\d\d?[/.]\d\d?[/.]\d\d(?:\d\d)?) (\d\d?:\d\d)(:\d\d(?:\.\d+)?)?(?: ([AP])M)?", re.ASCII
)
_SNORT_ROW = re.compile(rf'"?{DAY}-{CLOCK} ?"?[,;\t]', re.ASCII)


@dataclass(frozen=True)
class Layout:
    fields: tuple[str, ...]  # "" for a column that is not used
    delimiter: str = ","
    usual_order: str = ""


def _layout(names: Sequence[str], delimiter: str = ",", usual_order: str = "") -> Layout:
    plain = (re.sub(r"[ -]", "_", name.strip().lower().rpartition(".")[2].lstrip("@_")) for name in names)
    return Layout(tuple(_FIELDS.get(name, "") for name in plain), delimiter, usual_order)


_PFSENSE = "timestamp,gid,sid,rev,msg,proto,src,srcport,dst,dstport,id,class,priority,action,disposition,"
# The layouts that have no header, by their number of cells. The last two are Snort's own, with no priority.
_KNOWN = {
    **{cells: _PFSENSE.split(",")[:cells] for cells in (13, 14, 15, 16)},
    27: ["timestamp", "gid", "sid", "rev", "msg", "proto", "src", *[""] * 20],
    10: ["timestamp", "pkt_num", "proto", "pkt_gen", "pkt_len", "dir", "src_ap", "dst_ap", "rule", "action"],
}


def named_layout(names: str) -> Layout:
    """The layout of a list such as "timestamp,priority,msg", or of Snort 3's `fields`, which has spaces."""
    layout = _layout(names.split("," if "," in names else None))
    if not {"time", "priority"} <= set(layout.fields):
        raise StoplabError("--columns must name every column in order, among them timestamp and priority.")
    return layout


def header_layout(text: str) -> Layout | None:
    """The layout that a header among a file's first lines gives."""
    for line in text[:MAX_TEXT_LINE].split("\n")[:20]:
        for delimiter in ",;\t":
            layout = _layout(_cells(line, delimiter), delimiter)
            if "time" in layout.fields and {"priority", "sid", "rule"} & set(layout.fields):
                return layout
    return None


def is_snort_row(line: str) -> bool:
    return bool(_SNORT_ROW.match(line))


def scan(text: str, layout: Layout | None) -> Scanned:
    rows, left = [], []
    for line in text.split("\n")[:-1]:
        start = _SNORT_ROW.match(line)
        if not (layout or start) or len(line) > MAX_TEXT_LINE:
            left.append(line)
            continue
        delimiter = layout.delimiter if layout else line[start.end() - 1]  # type: ignore[union-attr]
        cells = _cells(line, delimiter)
        row = _record(cells, layout or _HEADERLESS.get(len(cells)))
        if row and (line.count(":") < 4 or unglue(line) == [line]):
            rows.append(row)
        elif any(cells) and _layout(cells, delimiter) != layout:
            left.append(line)
    return from_rows(FORMAT, rows), left


_HEADERLESS = {cells: _layout(names, usual_order="" if cells == 10 else "mdy") for cells, names in _KNOWN.items()}


def _cells(line: str, delimiter: str) -> list[str]:
    """Each line is parsed alone, so that a torn quote cannot swallow the next."""
    reader = csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _record(cells: list[str], layout: Layout | None) -> LogRecord | None:
    if not layout or len(cells) != len(layout.fields):
        return None
    row = dict(zip(layout.fields[::-1], cells[::-1], strict=True))  # the first of two such columns wins
    when = _when(" ".join(cell for field, cell in zip(layout.fields, cells, strict=True) if field == "time")) or _when(
        row["time"]
    )
    generator, sid = (
        row["rule"].split(":")[:2] if ":" in row.get("rule", "") else (row.get("generator"), row.get("sid"))
    )
    generator, sid, priority = (
        each.removesuffix(".0") for each in (generator or "1", sid or "0", row.get("priority", ""))
    )
    if not when or not re.fullmatch(r"\d{1,10}:\d{1,10}:\d{0,9}", f"{generator}:{sid}:{priority}", re.ASCII):
        return None
    if layout in _HEADERLESS.values() and (sid == "0" or ("priority" in row and not priority)):
        return None
    label = make_label(generator, sid, "0", row.get("message", ""), row.get("category"), priority)
    source = row.get("address") or endpoint(row.get("endpoint", ""), row.get("protocol", ""))[0]
    day, clock = when
    return LogRecord(day._replace(usual_order=layout.usual_order or day.usual_order), clock, alert_kind(label), source)


def _when(text: str) -> tuple[Day, str] | None:
    if not (match := _SPREADSHEET_TIME.fullmatch(text)):
        return stamp(text)
    hour, minute = map(int, match[2].split(":"))
    hour = hour % 12 + 12 * (match[4] == "P") if match[4] else hour
    return Day(match[1], usual_order="dmy" if "." in match[1] else ""), f"{hour:02}:{minute:02}{match[3] or ':00'}"
