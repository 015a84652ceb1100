"""One line of Suricata's fast.log or Snort's alert_fast. Standard library only: it runs inside the lab's hosts.

A line is a time, a *label* (rule, message, classification, priority) and a *flow* (protocol and endpoints). The message
is free text, so everything that follows it is read from the line's end, where the message cannot imitate it.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from stoplab.common.priorities import SEVERE_PRIORITIES

DAY = r"\d\d/\d\d(?:/\d\d(?:\d\d)?)?"
CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
OPENING = r" +(?:\[[\w ]+\] +)?\[\*\*\] "  # with the action, such as [Drop], that an inline IDS puts first
RULE = r"\[(\d{1,10}):(\d{1,10}):(\d{1,10})\]"
CLASSES = r"(?: *\[Classification: ([^\]]*)\])?(?: *\[Priority: (\d{1,9})\])?(?: *\[AppID: [^\]]*\])?"

_LINE = re.compile(rf"\s*({DAY})-({CLOCK}){OPENING}(.*)", re.ASCII)
_LABEL = re.compile(rf"{RULE} (.*?) ?\[\*\*\]{CLASSES}", re.ASCII)
_FLOW = re.compile(r"(.*) \{([^{}]*)\} (\S*) -> ?(\S*)")
# Alerts on packets with no IP header: Suricata dumps the bytes, and Snort's decoders end after the label.
_NO_FLOW = re.compile(r"(.*) \[\*\*\] \[Raw pkt: [0-9A-F ]*\](?: \[pcap file packet: \d+\])?|(\[(?!1:).*\])")


class Label(NamedTuple):
    sid: int
    revision: int
    signature: str
    category: str
    priority: int | None
    generator: int


@dataclass(frozen=True)
class Alert:
    sid: int
    revision: int
    signature: str
    category: str
    priority: int | None
    generator: int
    source: str
    source_port: int | None
    destination: str
    destination_port: int | None
    day: str  # as written
    clock: str

    @property
    def severe(self) -> bool:
        return self.priority in SEVERE_PRIORITIES


def parse_alert(line: str) -> Alert | None:
    """The alert on a line, or None if the line is not one whole alert."""
    if not (match := _LINE.match(line)):
        return None
    rest = match[3].rstrip()
    if flow := _FLOW.fullmatch(rest):
        text, protocol, source, destination = flow.groups()
    elif bare := _NO_FLOW.fullmatch(rest):
        text, protocol, source, destination = bare[1] or bare[2], "", "", ""
    else:
        return None
    if not (label := parse_label(text)):
        return None
    return Alert(*label, *endpoint(source, protocol), *endpoint(destination, protocol), match[1], match[2])


@lru_cache(maxsize=4096)
def parse_label(text: str) -> Label | None:
    match = _LABEL.fullmatch(text.rstrip())
    return make_label(*match.groups()) if match else None


def make_label(
    generator: str, sid: str, revision: str, message: str, category: str | None, priority: str | None
) -> Label:
    """A label from the fields as they are written."""
    message = message.strip()
    if len(message) > 1 and message[0] == message[-1] == '"':  # Snort 3 quotes it
        message = message[1:-1]
    return Label(int(sid), int(revision), message, category or "", int(priority) if priority else None, int(generator))


def endpoint(text: str, protocol: str) -> tuple[str, int | None]:
    """Split an address from its port. Neither IDS brackets IPv6, so a shortened one goes by the protocol."""
    address, _, port = text.rpartition(":")
    shortened = "::" in address and protocol.upper() in ("TCP", "UDP", "SCTP")
    if (text.count(":") in (1, 8) or shortened or address.endswith("]")) and port.isdecimal() and len(port) <= 5:
        return address.strip("[]"), int(port)
    return text, None
