"""One JSON object a line: Suricata's eve.json, Snort 3's alert_json and `journalctl -o json`."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from stoplab.sensors.alerts import CLOCK, DAY, Label, endpoint
from stoplab.sensors.dates import SECOND, Day
from stoplab.sensors.formats import Scanned, syslog
from stoplab.sensors.formats.fast import ids_day
from stoplab.sensors.logins import STAMP
from stoplab.sensors.records import (
    ALERTS,
    HEARTBEAT,
    LOGINS,
    OTHER,
    Kind,
    LogRecord,
    Records,
    alert_kind,
    coded,
    from_columns,
    from_rows,
)

_BAD_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")  # a lone one in a payload would make its alert unreadable
_SNORT_TIME = re.compile(rf"({DAY})-({CLOCK})", re.ASCII)
_ISO_TIME = re.compile(STAMP, re.ASCII)


class _EveAlert(msgspec.Struct, frozen=True, gc=False):
    signature_id: int = 0
    signature: str | None = None
    category: str | None = None
    severity: int | None = None
    gid: int = 1


class _Eve(msgspec.Struct, gc=False):
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)]
    event_type: str
    src_ip: str = ""
    alert: _EveAlert | None = None


class _Other(msgspec.Struct, gc=False):
    """The fields of Snort's and the journal's objects, and of an eve.json that names no zone."""

    timestamp: str = ""
    event_type: str = ""
    src_ip: str | None = None
    alert: _EveAlert | None = None
    seconds: int | None = None
    rule: str = ""
    gid: int = 1
    sid: int = 0
    msg: str = ""
    category: str = msgspec.field(default="", name="class")
    priority: int | None = None
    proto: str = ""
    src_addr: str = ""
    src_ap: str = ""
    journal_micros: int | None = msgspec.field(default=None, name="__REALTIME_TIMESTAMP")
    program: str = msgspec.field(default="", name="SYSLOG_IDENTIFIER")
    command: str = msgspec.field(default="", name="_COMM")
    message: str | list[int] | None = msgspec.field(default=None, name="MESSAGE")


_EVE = msgspec.json.Decoder(_Eve, strict=False)
_OTHER = msgspec.json.Decoder(_Other, strict=False)


def scan_eve(block: bytes) -> Records | None:
    """The records of a block that is all eve.json and whole, without the cost of making text of it."""
    try:
        return _eve_records(events) if (events := _EVE.decode_lines(block)) else None
    except _BAD_JSON:
        return None


def scan(text: str) -> Scanned:
    events, left = [], []
    rows: dict[str, list[LogRecord]] = {"eve": [], "json": [], syslog.FORMAT: []}
    of_logins = False
    for line in text.split("\n")[:-1]:
        if '"event_type"' in line and (event := _decoded(_EVE, line)):
            events.append(event)
        elif (other := _decoded(_OTHER, line)) and (row := _record(other)):
            rows["eve" if other.event_type else syslog.FORMAT if other.journal_micros else "json"].append(row)
            of_logins |= (other.program or other.command).startswith(("sshd", "vsftpd"))
        else:
            left.append(line)
    feeds = {"eve": [ALERTS], "json": [], syslog.FORMAT: [LOGINS] if of_logins else []}
    records = [each for format in rows for each in from_rows(format, rows[format], feeds[format])]
    return [*records, _eve_records(events)] if events else records, left


def _decoded(decoder: msgspec.json.Decoder[Any], line: str) -> Any:
    try:
        return decoder.decode(_SURROGATE.sub(r"\\uFF", line.rstrip(", "))) if line.lstrip().startswith("{") else None
    except _BAD_JSON:
        return None


@lru_cache(maxsize=16_384)
def _eve_kind(event_type: str, alert: _EveAlert | None) -> Kind:
    if event_type.strip().lower() != "alert":  # a "drop" event repeats its alert
        return HEARTBEAT if event_type == "stats" else OTHER
    alert = alert or _EveAlert()
    return alert_kind(
        Label(alert.signature_id, 0, alert.signature or "", alert.category or "", alert.severity, alert.gid)
    )


def _eve_records(events: list[_Eve]) -> Records:
    first = events[0].timestamp  # its zone serves for all
    seconds = np.array([event.timestamp.timestamp() for event in events])
    micros = np.rint((seconds - datetime(1970, 1, 1, tzinfo=first.tzinfo).timestamp()) * SECOND).astype(np.int64)
    number_of, micros = np.divmod(micros, 86_400 * SECOND)
    numbers, day = np.unique(number_of, return_inverse=True)
    days = [Day(str(number), f"{first:%z}") for number in numbers.astype("datetime64[D]")]
    types, type_of = coded([event.event_type for event in events])
    alerts, alert_of = coded([event.alert for event in events])
    pairs, kind = np.unique(alert_of.astype(np.int64) * len(types) + type_of, return_inverse=True)
    kinds = [_eve_kind(types[pair % len(types)], alerts[pair // len(types)]) for pair in pairs.tolist()]
    sources = coded([event.src_ip for event in events])
    return from_columns("eve", [ALERTS], (days, day.astype(np.int32)), micros, (kinds, kind.astype(np.int32)), sources)


def stamp(text: str) -> tuple[Day, str] | None:
    """The day and clock of a field that holds a time: Snort's form, ISO 8601, or Unix seconds."""
    if match := _SNORT_TIME.fullmatch(text):
        return ids_day(match[1]), match[2]
    if match := _ISO_TIME.fullmatch(text):
        return Day(match[1], match[3].strip()), match[2]
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text, re.ASCII):
        moment = datetime.fromtimestamp(float(text), UTC)
        return Day(f"{moment:%F}", "Z"), f"{moment:%T.%f}"
    return None


def _record(entry: _Other) -> LogRecord | None:
    if entry.journal_micros:
        return _journal_record(entry)
    fraction = "".join(entry.timestamp.rpartition(".")[1:]) if "." in entry.timestamp else ""
    if not (when := stamp(entry.timestamp if entry.seconds is None else f"{entry.seconds}{fraction}")):
        return None
    if entry.event_type:
        return LogRecord(*when, _eve_kind(entry.event_type, entry.alert), entry.src_ip or "")
    rule = re.fullmatch(r"(\d{1,10}):(\d{1,10}):\d+", entry.rule)
    if not (rule or entry.sid or (entry.priority is not None and (entry.proto or entry.msg))):
        return None
    generator, sid = map(int, rule.groups()) if rule else (entry.gid, entry.sid)
    label = Label(sid, 0, entry.msg, entry.category.removeprefix("none"), entry.priority, generator)
    return LogRecord(*when, alert_kind(label), entry.src_addr or endpoint(entry.src_ap, entry.proto)[0])


def _journal_record(entry: _Other) -> LogRecord | None:
    if not (when := stamp(f"{(entry.journal_micros or 0) / SECOND:.6f}")):
        return None
    message = entry.message or ""
    if not isinstance(message, str):  # the journal gives bytes for a message that is not plain text
        message = bytes(each & 255 for each in message).decode(errors="replace")
    line = f"{entry.program or entry.command}: {' '.join(message.splitlines())}"
    return syslog.read_message(*when, line, f" {line}")
