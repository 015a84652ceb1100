"""Syslog in its many forms, `journalctl` text and vsftpd's own log. They hold logins, and alerts that an IDS sent."""

import re
from datetime import UTC, datetime
from itertools import compress, count
from typing import Any

import numpy as np

from stoplab.sensors.alerts import CLASSES, RULE, endpoint, make_label
from stoplab.sensors.dates import Day
from stoplab.sensors.formats import Scanned, reread
from stoplab.sensors.formats.torn import IDS, MAX_TEXT_LINE, unglue
from stoplab.sensors.logins import AFTER_NAME, ATTEMPT, HOST, ORIGIN, REPEATED, SSHD, STAMP, parse_login
from stoplab.sensors.records import LOGINS, OTHER, LogRecord, alert_kind, clock_micros, coded, from_columns, login_kind

FORMAT = "syslog"
# What follows the time on a line: an ordinary sshd login's repeats, outcome and source, or else the rest of the line.
_AFTER_TIME = (
    rf"(?: [^\s\[]++(?<!:) sshd(?:-session|)\[\d++\]: (?:{REPEATED}|){ATTEMPT}\S*+{ORIGIN} ssh2"
    r"(?:: \S++ SHA256:\S{43}|)(?(3)\])\n|([ \t].*+)\n)"
)
_STAMP = re.compile(rf"^{STAMP}(?=[ \t])", re.ASCII | re.MULTILINE)
_KINDS = {None: OTHER, "Failed": login_kind("ssh", False), "Accepted": login_kind("ssh", True)}
_ALERT = re.compile(
    rf"{HOST}[\w./-]*{IDS}[\w.-]*{AFTER_NAME}(?:\[\w+\] )?{RULE} (.*?){CLASSES}:?"
    r"(?: <\S+>)? \{([^{}]*)\} (\S*) -> ?\S*",
    re.ASCII | re.IGNORECASE,
)
_TORN = re.compile(rf"{HOST}(?:{SSHD}(?:message repeated .*)?(?:Failed|Accepted) \S+ for |\[pid .* LOGIN: )", re.ASCII)
_INNER_TIME = re.compile(r':\d\d:\d\d|\{ ?"')
_OF_LOGINS = re.compile(
    rf"^{STAMP}{HOST}(?:(?:/\S*/)?sshd\b|vsftpd\b|systemd-logind\b|\[pid |\S+: pam_unix\()", re.ASCII | re.MULTILINE
)
_UNIX_TIME = re.compile(r"^(\d{10})(\.\d{6})(?= \S+ \S+: )", re.ASCII | re.MULTILINE)
_REPEAT = re.compile(rf"({STAMP}{HOST})(?:syslogd?: |--- )?last message repeated (?P<times>\d{{1,9}}) times?(?: ---)?")
_MESSAGE = re.compile(rf"{STAMP}{HOST}(?P<tag>[\w./-]+{AFTER_NAME})(?P<message>.*)")


def scan(text: str) -> Scanned:
    if not (first := _STAMP.search(text)):
        return [], text.split("\n")
    # A log's times all have one shape, and a pattern for just that shape is twice as quick. Other lines go one by one.
    start, (clock, after) = first.start(), first.span(2)
    fraction = rf"[.,]\d{{{after - clock - 9}}}" if after - clock > 8 else ""
    ending = text[after : first.end()]
    pattern = rf"(.{{{clock - start}}})(\d\d:\d\d:\d\d{fraction}){re.escape(ending)}{_AFTER_TIME}|.*+\n"
    groups: list[Any] = re.split(pattern, text, flags=re.ASCII)  # quicker than findall, which makes a tuple a line
    days, clocks, repeats, outcomes, sources, rests = (groups[number::7] for number in range(1, 7))
    (day_texts, day), (outcome_texts, outcome) = coded(days), coded(outcomes)
    dates = [_day(_STAMP.match(f"{each}00:00:00{ending} ")) for each in day_texts]
    counts = np.ones(len(day), np.int32)
    counts[list(compress(count(), repeats))] = list(map(int, filter(None, repeats)))
    feeds = [LOGINS] if _OF_LOGINS.search(text) else []
    kinds = [_KINDS[each] for each in outcome_texts]
    records = from_columns(FORMAT, feeds, (dates, day), clock_micros(clocks), (kinds, outcome), coded(sources), counts)

    ordinary = np.array([bool(each.text) for each in dates])[day]
    ordinary[_may_count(rests)] = False
    return reread(text, records, ordinary, _read_line)


def _day(stamp: re.Match[str] | None) -> Day:
    return Day(stamp[1] + stamp[4], stamp[3].strip()) if stamp else Day("")


def _may_count(rests: list[str | None]) -> list[int]:
    """Which lines may hold a login or an alert. Looking for one letter first is several times quicker."""
    return [
        index
        for index, rest in enumerate(rests)
        if rest
        and ("F" in rest or "A" in rest or "L" in rest or "{" in rest)
        and ("Failed " in rest or "Accepted " in rest or " LOGIN: " in rest or "{" in rest)
    ]


def _read_line(line: str) -> LogRecord | None:
    if len(line) > MAX_TEXT_LINE or not (stamp := _STAMP.match(line)):
        return None
    if _INNER_TIME.search(line, stamp.end()) and unglue(line) != [line]:
        return None
    return read_message(_day(stamp), stamp[2], line, line[stamp.end() :])


def read_message(day: Day, clock: str, line: str, rest: str) -> LogRecord | None:
    """What a line records, where `rest` follows its time. None if it is torn."""
    if login := parse_login(line):
        return LogRecord(day, clock, login_kind(login.service, login.accepted), login.source, login.attempts)
    if alert := _ALERT.fullmatch(rest.rstrip()):
        *fields, protocol, source = alert.groups()
        return LogRecord(day, clock, alert_kind(make_label(*fields)), endpoint(source, protocol)[0])
    return None if _TORN.match(rest) else LogRecord(day, clock)


def spell_out_unix_times(text: str) -> str:
    """Rewrite the times of `journalctl -o short-unix` in ISO 8601."""
    if not _UNIX_TIME.search(text, 0, 1000):
        return text
    return _UNIX_TIME.sub(lambda match: f"{datetime.fromtimestamp(int(match[1]), UTC):%FT%T}{match[2]}Z", text)


def spell_out_repeats(text: str, before: str) -> str:
    """Rewrite BSD's "last message repeated N times" in rsyslog's form, which holds the message itself."""
    if "last message repeated" not in text:
        return text
    lines = (before + text).split("\n")
    previous = ""
    for index, line in enumerate(lines):
        if not (repeat := _REPEAT.fullmatch(line)):
            previous = line
        elif last := _MESSAGE.match(previous):
            lines[index] = f"{repeat[1]}{last['tag']}message repeated {repeat['times']} times: [ {last['message']}]"
    return "\n".join(lines[before.count("\n") :])
