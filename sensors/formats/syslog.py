"""Syslog in its many forms, `journalctl` text and vsftpd's own log. They hold logins, and alerts that an IDS sent."""

import re

import numpy as np

from stoplab.sensors.alerts import CLASSES, RULE, endpoint, make_label
from stoplab.sensors.dates import Day
from stoplab.sensors.formats import Scanned
from stoplab.sensors.formats.torn import MAX_TEXT_LINE, unglue
from stoplab.sensors.logins import AFTER_NAME, ATTEMPT, HOST, ORIGIN, SSHD, STAMP, parse_login
from stoplab.sensors.records import (
    LOGINS,
    OTHER,
    Record,
    alert_kind,
    clock_micros,
    coded,
    from_columns,
    from_rows,
    login_kind,
)

FORMAT = "syslog"
# One match a line: its time, and then either an ordinary sshd login's outcome and source, or the rest of the line.
_LINES = re.compile(
    rf"(?:{STAMP}(?: [^\s\[]++(?<!:) sshd(?:-session)?\[\d++\]: {ATTEMPT}\S*+{ORIGIN} ssh2|([ \t].*+))|.*+)\n", re.ASCII
)
_KINDS = {"": OTHER, "Failed": login_kind("ssh", False), "Accepted": login_kind("ssh", True)}
_ALERT = re.compile(
    rf"{HOST}[\w./-]*(?:snort|suricata|barnyard|SFIMS)[\w.-]*{AFTER_NAME}(?:\[\w+\] )?{RULE} (.*?){CLASSES}:?"
    r"(?: <\S+>)? \{([^{}]*)\} (\S*) -> ?\S*",
    re.ASCII | re.IGNORECASE,
)
_TORN = re.compile(rf"{HOST}(?:{SSHD}(?:message repeated .*)?(?:Failed|Accepted) \S+ for |\[pid .* LOGIN: )", re.ASCII)
_INNER_TIME = re.compile(r':\d\d:\d\d|\{ ?"')
_OF_LOGINS = re.compile(r" sshd[\[: -]|/sshd\[|vsftpd[\[: ]|pam_unix\(|systemd-logind\[| \[pid +\d+\] ")
_REPEAT = re.compile(rf"({STAMP}{HOST})(?:syslogd?: |--- )?last message repeated (?P<times>\d{{1,9}}) times?(?: ---)?")
_MESSAGE = re.compile(rf"{STAMP}{HOST}(?P<tag>[\w./-]+{AFTER_NAME})(?P<message>.*)")


def scan(text: str) -> Scanned:
    days, clocks, zones, years, outcomes, sources, rests = zip(*_LINES.findall(text), strict=True)
    if len(set(zones)) == len(set(years)) == 1:
        texts, day = coded(days)
        stamps = [(each, zones[0], years[0]) for each in texts]
    else:
        stamps, day = coded(list(zip(days, zones, years, strict=True)))
    dates = [Day(each + year, zone.strip()) for each, zone, year in stamps]
    outcome_texts, outcome = coded(outcomes)
    feeds = [LOGINS] if _OF_LOGINS.search(text) else []
    kinds = [_KINDS[each] for each in outcome_texts]
    records = from_columns(FORMAT, feeds, (dates, day), clock_micros(clocks), (kinds, outcome), sources)

    ordinary = np.array([bool(each.text) for each in dates])[day]
    ordinary[[index for index, rest in enumerate(rests) if rest and _may_count(rest)]] = False
    if ordinary.all():
        return [records], []
    lines = text.split("\n")
    rows, left = [], []
    for index in np.flatnonzero(~ordinary).tolist():
        line, rest = lines[index], rests[index]
        single = rest and len(line) <= MAX_TEXT_LINE and (not _INNER_TIME.search(rest) or unglue(line) == [line])
        if single and (row := read_message(dates[day[index]], clocks[index], line, rest)):
            rows.append(row)
        else:
            left.append(line)
    return [records.only(ordinary), *from_rows(FORMAT, rows, feeds)], left


def _may_count(rest: str) -> bool:
    return "Failed " in rest or "Accepted " in rest or " LOGIN: " in rest or "{" in rest


def read_message(day: Day, clock: str, line: str, rest: str) -> Record | None:
    """What a line records, where `rest` follows its time. None if it is torn."""
    if login := parse_login(line):
        return Record(day, clock, login_kind(login.service, login.accepted), login.source, login.attempts)
    if alert := _ALERT.fullmatch(rest.rstrip()):
        *fields, protocol, source = alert.groups()
        return Record(day, clock, alert_kind(make_label(*fields)), endpoint(source, protocol)[0])
    return None if _TORN.match(rest) else Record(day, clock)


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
