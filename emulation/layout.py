"""Addresses, ports and paths on which both sides of a lab agree.

Every lab uses the same addresses, since no packet of one can reach another.
"""

from collections.abc import Container
from ipaddress import IPv4Network

LAB_NETWORK = IPv4Network("10.70.0.0/15")  # segment n is 10.70.n.0/24
ATTACKER_NETWORK = IPv4Network("10.71.1.0/24")
CLIENT_NETWORKS = {"outside": IPv4Network("10.71.2.0/24"), "vpn": IPv4Network("10.71.3.0/24")}
MANAGEMENT_NETWORK = IPv4Network("10.79.0.0/16")

# Packets enter the IDS on its first link and leave on its second. The gateway's probes take the same way.
IDS_LINKS = ("inbound", "outbound")
PROBE_SOURCE, PROBE_TARGET = "10.71.0.253", "10.71.0.254"

AGENT_PORT = 7000
RELOAD_SECONDS = 120  # that the IDS may take over a large set of rules
NO_ALERT = "an alert from the IDS"  # what the gateway waits for
SECRET_KEY = "stoplab-secret"
NODE_KEY = "stoplab-node"

PORTS = {
    "ssh": ("tcp", 22),
    "http": ("tcp", 80),
    "dns": ("udp", 53),
    "ftp": ("tcp", 21),
    "telnet": ("tcp", 23),
    "smtp": ("tcp", 25),
    "ntp": ("udp", 123),
    "snmp": ("udp", 161),
    "irc": ("tcp", 6667),
    "postgresql": ("tcp", 5432),
}
CARELESS_PORT = 8080
CARELESS_WEAKNESSES = frozenset({"command_injection", "header_injection", "sql_injection"})

# What a client may do in a step, and the service that this needs. Every host answers a ping.
HABITS: dict[str, str | None] = {
    **{service: service for service in PORTS},
    "dead_link": "http",
    "odd_search": "http",
    "admin_page": "http",
    "ping": None,
    "ping_sweep": None,
    "wrong_port": None,
}

# The lab makes its weak password from these, and they are the attacker's dictionary.
WEAK_PASSWORDS = tuple(word + tail for word in ("winter", "welcome", "changeme", "letmein") for tail in ("", "1", "99"))

# /dev is writable even in a read-only image.
PROOF = "/dev/.proof"
ADMIN_PROOF = "/dev/.proof-admin"
FORGOTTEN_BACKUP = "/var/backups/deploy.conf"
IDS_FOLDER = "/ids"
KAFKA_CA_FILE = "/etc/lab/kafka-ca.pem"


def can_serve(habit: str, services: Container[str], own_image: bool) -> bool:
    """Whether clients practise a habit on a host. They have no account on a user's own image."""
    service = HABITS[habit]
    return service is None or (service in services and not (own_image and service in ("ssh", "ftp", "postgresql")))
