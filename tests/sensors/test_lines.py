import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoplab.sensors.alerts import parse_alert
from stoplab.sensors.logins import Login, parse_login

TAIL = "[**] [Classification: Misc Attack] [Priority: 2]"


def test_an_alert_has_all_its_fields():
    alert = parse_alert(
        f"03/01/2026-10:00:00.5  [Drop] [**] [1:42:7] Probe {TAIL} {{TCP}} 192.0.2.1:5 -> 192.0.2.2:80\n"
    )
    assert (alert.sid, alert.revision, alert.signature, alert.category) == (42, 7, "Probe", "Misc Attack")
    assert (alert.source, alert.source_port, alert.destination, alert.destination_port) == (
        "192.0.2.1",
        5,
        "192.0.2.2",
        80,
    )
    assert alert.priority == 2
    assert alert.severe


@pytest.mark.parametrize(
    ("flow", "source", "port"),
    [
        ("{TCP} 2001:db8:0:0:0:0:0:1:443 -> 2001:db8:0:0:0:0:0:2:80", "2001:db8:0:0:0:0:0:1", 443),
        ("{ICMP} 2001:db8:0:0:0:0:0:1 -> 2001:db8:0:0:0:0:0:2", "2001:db8:0:0:0:0:0:1", None),
        ("{UDP} 2001:db8::1:53 -> 2001:db8::2:53", "2001:db8::1", 53),
        ("{ICMP} 2001:db8::1:53 -> 2001:db8::2", "2001:db8::1:53", None),
        ("[AppID: HTTP] {TCP} 192.0.2.1:5 -> 192.0.2.2:80", "192.0.2.1", 5),
        ("{ARP}  -> ", "", None),
        ("[**] [Raw pkt: 00 1A 2B ]", "", None),
    ],
)
def test_sources(flow, source, port):
    alert = parse_alert(f'03/01-10:00:00.000001 [**] [1:42:7] "Probe" {TAIL} {flow}')
    assert (alert.signature, alert.priority, alert.source, alert.source_port) == ("Probe", 2, source, port)


@pytest.mark.parametrize(
    ("line", "login"),
    [
        (
            "<38>Jan  2 10:00:00 sshd-session[7]: Failed password for invalid user  from 10.0.0.9 port 4 ssh2\n",
            Login(1, False, "", "10.0.0.9"),
        ),
        (
            "Jan  2 10:00:00 h sshd[7]: message repeated 5 times: [ Failed password for root from ::1 port 4 ssh2]",
            Login(5, False, "root", "::1"),
        ),
        (
            '<30>Jan  2 10:00:00 vsftpd[9]: [bob] OK LOGIN: Client "::ffff:10.0.0.9"',
            Login(1, True, "bob", "10.0.0.9", "ftp"),
        ),
        ("Jan  2 10:00:00 h sshd[7]: Invalid user bob from 10.0.0.9 port 4", None),
        ("Jan  2 10:00:00 h sudo: sshd[7]: Failed password for root from 10.0.0.9 port 4 ssh2", None),
        ("Jan  2 10:00:00 h notsshd[7]: Failed password for root from 10.0.0.9 port 4 ssh2", None),
    ],
)
def test_logins(line, login):
    assert parse_login(line) == login


WORDS = [
    "a",
    " ",
    " from 9.9.9.9 port 1 ssh2",
    "message repeated 9 times: [ ",
    "]",
    "Accepted password for ",
    " {TCP} ",
]
WORDS += ["[**]", " [Priority: 1]", "1.1.1.1 -> 2.2.2.2", "sshd[1]: ", '] OK LOGIN: Client "9.9.9.9"', "\u2028"]
hostile = st.lists(st.sampled_from(WORDS), max_size=8).map("".join)


@given(hostile)
def test_a_user_name_changes_only_the_user(user):
    ssh = f"Jan  2 10:00:00 h sshd[7]: Failed password for invalid user {user} from 10.0.0.9 port 4 ssh2"
    ftp = f'Fri Jan  2 10:00:00 2026 [pid 9] [{user}] FAIL LOGIN: Client "10.0.0.9"'
    assert parse_login(ssh) == Login(1, False, user, "10.0.0.9")
    assert parse_login(ftp) == Login(1, False, user, "10.0.0.9", "ftp")


@given(hostile)
def test_a_message_changes_only_the_signature(message):
    alert = parse_alert(f"03/01-10:00:00.1 [**] [1:4:1] {message} [**] [Priority: 3] {{UDP}} 10.0.0.9:1 -> 10.0.0.1:2")
    assert (alert.priority, alert.source, alert.signature) == (3, "10.0.0.9", message.strip())


def test_the_parsers_need_no_numpy():
    code = "import sys, stoplab.sensors.logins; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
