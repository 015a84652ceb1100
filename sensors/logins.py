"""One line of sshd's or vsftpd's log. Standard library only: it runs inside the lab's hosts.

A client chooses its user name, so a record is matched from the start of its line, and the source from the end.
"""

import re
from dataclasses import dataclass

from stoplab.sensors.alerts import CLOCK

# A syslog line's time, as four groups: day, clock, zone, and the year that vsftpd and BusyBox put last.
STAMP = (
    r"(?:<\d{1,3}>(?:1 )?)?(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?"
    rf"([A-Za-z]{{3}} {{1,2}}\d\d?(?: \d{{4}})?|\d{{4}}-\d\d-\d\d)[ T]({CLOCK})"
    r"(Z| ?[+-]\d\d:?\d\d| UTC| GMT|)( (?:19|20)\d\d(?= )|)"
)
# Up to three words, such as the host and the facility. None can be a program's tag, which ends in a colon.
HOST = r"[ \t]++(?:[^\s\[]++(?<!:)[ \t]++){0,3}?"
# What follows a program's name: the classic form, Solaris's, and that of RFC 5424.
AFTER_NAME = r"(?:(?:\[\d+\])?: (?:\[ID \d+ [\w.]+\] )?| (?:\d+|-) - (?:-|(?:\[[^\]\n]*\])++) )"
SSHD = rf"(?:/\S*/)?sshd(?:-session|-auth)?{AFTER_NAME}"
REPEATED = r"message repeated (\d{1,9}) times: \[ ?"
ATTEMPT = r"(Failed|Accepted) \S++ for (?:invalid user |illegal user |)"
ORIGIN = r" from (?:::ffff:|)(\S++) port [\w*<>-]++"
# vsftpd ends these lines with the client's own words, a command or a file's name, which may imitate a login.
FTP_DIALOGUE = r'(?:FTP command|FTP response|(?:OK|FAIL) (?!LOGIN)[A-Z]+|DEBUG): Client "[\da-f.:]+", "'

_HEADER = rf"(?:{STAMP}{HOST}|<\d+>)?"
_SSHD_LINE = re.compile(
    rf"{_HEADER}{SSHD}(?:{REPEATED})?{ATTEMPT}(.*){ORIGIN}(?: ssh2?(?:: .*| \[preauth\])?)?(?(5) ?\])", re.ASCII
)
_VSFTPD_LINE = re.compile(
    rf"{_HEADER}(?:vsftpd{AFTER_NAME}|(?=\[pid ))(?:{REPEATED})?(?:\[pid +\d+\] )?+(?!.*\] {FTP_DIALOGUE})"
    r'(?:\[(.*)\] )?(OK|FAIL) LOGIN: Client "(?:::ffff:)?([^"\s]*)"(?:, anon password ".*")?(?(5) ?\])',
    re.ASCII,
)


@dataclass(frozen=True)
class Login:
    attempts: int
    accepted: bool
    user: str
    source: str
    service: str = "ssh"


def parse_login(line: str) -> Login | None:
    """The login attempts on a line or in a syslog datagram, or None if it records none."""
    line = line.strip("\0\r\n\t ")
    if match := _SSHD_LINE.fullmatch(line):
        repeats, outcome, user, source = match.groups()[4:]
        return Login(int(repeats or 1), outcome == "Accepted", user, source)
    if match := _VSFTPD_LINE.fullmatch(line):
        repeats, user, outcome, source = match.groups()[4:]
        return Login(int(repeats or 1), outcome == "OK", user or "", source, "ftp")
    return None
