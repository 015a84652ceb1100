"""One small, real exchange with each service. All block, and raise OSError or an error of their library on failure."""

import ftplib
import http.client
import smtplib
import socket
import struct
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

from stoplab.emulation.layout import PORTS

PATIENCE = 1.5  # seconds: long enough to send a lost SYN again
FAILURES = (OSError, EOFError, ftplib.Error, http.client.HTTPException)

_DNS_QUERY = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + b"\x09localhost\x00\x00\x01\x00\x01"
_NTP_QUERY = b"\x23" + bytes(47)
# SNMPv2c, community "public": get sysDescr.0
_SNMP_QUERY = bytes.fromhex("302602010104067075626c6963a019020101020100020100300e300c06082b060102010101000500")
_POSTGRES_LOGIN = b"\x00\x03\x00\x00user\x00staff\x00database\x00postgres\x00\x00"


def web(source: str, target: str, path: str, agent: str = "Mozilla/5.0") -> None:
    with closing(http.client.HTTPConnection(target, timeout=PATIENCE, source_address=(source, 0))) as connection:
        connection.request("GET", path, headers={"User-Agent": agent})
        connection.getresponse().read()


def ftp(source: str, target: str, passwords: Iterable[str]) -> str:
    """Returns the password that worked."""
    with closing(ftplib.FTP(target, timeout=PATIENCE, source_address=(source, 0))) as connection:
        for password in passwords:
            with suppress(ftplib.error_perm):
                connection.login("staff", password)
                connection.pwd()
                connection.quit()
                return password
    raise PermissionError("no password worked")


def smtp(source: str, target: str) -> None:
    with smtplib.SMTP(target, local_hostname="client.lab", timeout=PATIENCE, source_address=(source, 0)) as connection:
        connection.ehlo()
        connection.mail("staff@client.lab")
        connection.rset()


def ping(source: str, targets: list[str]) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP) as connection:
        connection.settimeout(PATIENCE)
        connection.bind((source, 0))
        for target in targets:
            connection.sendto(b"\x08" + bytes(63), (target, 0))
        for _ in targets:
            connection.recv(128)


def knock(source: str, target: str, port: int) -> None:
    """Try a port on which nothing listens, as a client with an old setting does."""
    with suppress(ConnectionRefusedError):
        socket.create_connection((target, port), PATIENCE, (source, 0)).close()


def _exchange(service: str, question: bytes, answer: bytes, farewell: bytes = b"") -> Callable[[str, str], None]:
    protocol, port = PORTS[service]

    def exchange(source: str, target: str) -> None:
        with socket.socket(type=socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM) as connection:
            connection.settimeout(PATIENCE)
            connection.bind((source, 0))
            connection.connect((target, port))
            connection.sendall(question)
            received = b""
            while answer not in received:
                if not (more := connection.recv(4096)):
                    raise EOFError
                received += more
            if farewell:
                connection.sendall(farewell)

    return exchange


SIMPLE: dict[str, Callable[[str, str], None]] = {
    "smtp": smtp,
    "dns": _exchange("dns", _DNS_QUERY, b"localhost"),
    "ntp": _exchange("ntp", _NTP_QUERY, b"\x24"),
    "snmp": _exchange("snmp", _SNMP_QUERY, b"Linux"),
    "telnet": _exchange("telnet", b"", b"\xff"),
    "irc": _exchange("irc", b"NICK staff\r\nUSER staff 0 * :staff\r\n", b"staff", b"QUIT\r\n"),
    "postgresql": _exchange(
        "postgresql",
        struct.pack("!I", len(_POSTGRES_LOGIN) + 4) + _POSTGRES_LOGIN + b"Q\x00\x00\x00\x0dSELECT 1\x00",
        b"SELECT 1",
        b"X\x00\x00\x00\x04",
    ),
}
