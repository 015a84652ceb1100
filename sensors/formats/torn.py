"""Telling a torn record with the next one glued on from a record that only quotes another.

A crash can leave half a line, and the next record then starts in the middle of it. But a client can also choose a user
name that looks like a record. Where the two cannot be told apart, the line stays whole, so nothing is forged.
"""

import re

from stoplab.sensors.alerts import CLOCK, DAY, OPENING, RULE, parse_alert
from stoplab.sensors.logins import AFTER_NAME, FTP_DIALOGUE, HOST, STAMP, parse_login

MAX_TEXT_LINE = 65_536  # no syslog daemon or IDS writes a longer line of text
IDS = r"(?i:snort|suricata|barnyard|SFIMS)"
_LONGEST_USER = 100  # sshd cuts a name there

_HEADER = re.compile(rf"{STAMP}{HOST}(?:(?P<program>[\w./()-]++){AFTER_NAME}|(?=\[pid ))", re.ASCII)
_JSON = r'\{ ?"(?:timestamp|seconds|__CURSOR|__REALTIME_TIMESTAMP)" ?:'
_START = re.compile(rf"{DAY}-{CLOCK}(?:{OPENING}{RULE}| ?,)|{_HEADER.pattern}|{_JSON}", re.ASCII)
# These programs put words of their own after a client's text, except in the messages that follow.
_CLOSES_ITS_LINES = re.compile(rf"sshd|vsftpd|cron|systemd|su|login|user|group|passwd|polkit|{IDS}", re.I)
_ENDS_IN_CLIENT_TEXT = re.compile(
    r"COMMAND=|Received disconnect from .*\d: |about user | user=|(?:exceeded|Postponed \S+|Partial \S+) for i|"
    r'sshd.*"|, anon password "'
)
_FORWARDS = re.compile(rf"{IDS}|^(?:eve|ids|fast|alert)")  # the tags under which syslog carries an IDS's own log
_WHOLE_ENDING = re.compile(r'(?: ssh2(?:: \S+ \S+:\S+)? ?\]?|"\]?|-> [\da-f.:]+)$')
_UNKNOWN_USER = re.compile(r" for (?:invalid|illegal) user |LOGIN: ")


def unglue(line: str) -> list[str]:
    """The records and fragments on a line."""
    if line.startswith("{"):
        return _json_pieces(line)
    if len(line) > MAX_TEXT_LINE or not (starts := [match.start() for match in _START.finditer(line) if match.start()]):
        return [line]
    if header := _HEADER.match(line):
        message = line[header.end() :]
        if _FORWARDS.search(header["program"] or "") and (starts[0] == header.end() or message.startswith("{")):
            return unglue(message)
        return _syslog_pieces(line, header["program"] or "vsftpd", starts)
    pieces = _cut(line, starts)
    if _HEADER.match(pieces[1]) and not _START.match(line):
        return [pieces[0], *unglue(line[starts[0] :])] if not _quoted(pieces[0]) else [line]
    inside_a_message = pieces[-1].count("[**]") > 2 or pieces[-1].count('"') % 2 or _HEADER.match(pieces[-1])
    apart = pieces[0].endswith(" ") and parse_alert(pieces[0])
    whole_before = parse_alert(pieces[0]) and not apart and not parse_alert(line)
    return [line] if (inside_a_message or apart) and not whole_before else pieces


def _quoted(before: str) -> bool:
    """Whether text in no known form is more than a torn header or the file name that grep puts first."""
    return len(before.split()) > 7 or '"' in before


def _cut(line: str, starts: list[int]) -> list[str]:
    return [line[start:end] for start, end in zip([0, *starts], [*starts, len(line)], strict=True)]


def _json_pieces(line: str) -> list[str]:
    """Quotes are escaped inside a JSON string, so none can hold the start of a record."""
    first_key = re.match(r'\{ ?"\w+" ?:', line)
    opening = f"{_JSON}|{re.escape(first_key[0])}" if first_key else _JSON
    starts = [match.start() for match in re.finditer(opening, line) if match.start()]
    if not line.endswith("}"):  # `cat` joins a file that has no final newline to a log of another kind
        starts += [match.start() for match in _START.finditer(line, max(starts, default=0) + 1)][-1:]
    return _cut(line, starts)


def _syslog_pieces(line: str, program: str, starts: list[int]) -> list[str]:
    first, before, last = line[: starts[0]], line[: starts[-1]], line[starts[-1] :]
    whole_first = parse_login(first) and _WHOLE_ENDING.search(first)
    if (login := parse_login(line)) and (login.service == "ftp" or _UNKNOWN_USER.search(first)):
        too_long_for_a_name = login.service == "ssh" and len(login.user) > _LONGEST_USER and "\\" not in login.user
        if (_WHOLE_ENDING.search(line) and not (whole_first and too_long_for_a_name)) or login.service == "ftp":
            return [line]
    if not _CLOSES_ITS_LINES.match(program) or _ENDS_IN_CLIENT_TEXT.search(before) or re.search(FTP_DIALOGUE, line):
        return [line]
    if re.search(IDS, program) and " -> " in last and not (parse_alert(last) or re.search(rf" {IDS}\S*: \[", last)):
        return [line]
    if whole_first or login or _WHOLE_ENDING.search(last):
        return [before, last]
    return [line]
