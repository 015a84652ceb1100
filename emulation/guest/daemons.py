"""The daemons of a host on the lab's image, and the weaknesses that are planted in it."""

import shutil
import subprocess
from pathlib import Path

from stoplab.emulation.layout import ADMIN_PROOF, CARELESS_PORT, CARELESS_WEAKNESSES, FORGOTTEN_BACKUP, PORTS
from stoplab.protos.agent_pb2 import Setup

PLUGINS = Path("/home/app/plugins")
POSTGRES = "setpriv --reuid postgres --regid postgres --init-groups /usr/lib/postgresql/*/bin/postgres"
COMMANDS = {
    "ssh": "ssh-keygen -q -t ed25519 -N '' -f /run/host_key && exec /usr/sbin/sshd -D -f /etc/lab/sshd.conf",
    "http": "exec nginx -c /etc/lab/nginx.conf",
    "dns": "exec dnsmasq --keep-in-foreground --no-resolv --conf-file=/dev/null",
    "ftp": "exec vsftpd /etc/lab/vsftpd.conf",
    "telnet": "exec inetutils-inetd --foreground --rate=1000000 /etc/lab/inetd.conf",
    "smtp": "exec smtpd -F -f /etc/lab/smtpd.conf",
    "ntp": "exec chronyd -n -x -f /etc/lab/chrony.conf",
    "snmp": "MIBS= exec snmpd -f -LS 0-3 d -C -c /etc/lab/snmpd.conf -I system_mib,vacm_conf udp:161",
    "irc": "exec ngircd --nodaemon --config /etc/lab/ngircd.conf >/dev/null",
    "postgresql": f"exec {POSTGRES} -D /srv/postgresql",
}


def start(setup: Setup) -> set[int]:
    """Returns the daemons' process ids."""
    host = setup.hosts[0]
    admin_proof = Path(ADMIN_PROOF)
    admin_proof.touch(0o400)
    admin_proof.write_text(setup.admin_proof)
    shutil.chown(admin_proof, "deploy")
    if "privilege_escalation" in host.weaknesses:
        Path(FORGOTTEN_BACKUP).write_text(f"deploy:{setup.accounts['deploy'].password}\n")
    path = {"PATH": "/usr/sbin:/usr/bin"}
    started = [subprocess.Popen(["sh", "-c", COMMANDS[service]], env=path) for service in host.services]
    if flaws := CARELESS_WEAKNESSES.intersection(host.weaknesses):
        secret = {"DBA_PASSWORD": setup.accounts["dba"].password} if "sql_injection" in flaws else {}
        started.append(
            subprocess.Popen(
                ["python3", "-m", "stoplab.emulation.guest.careless", *flaws],
                user="app",
                group="users",
                extra_groups=[],
                cwd="/home/app",
                env=path | secret | {"HOME": "/home/app", "PYTHONPATH": "/opt"},
            )
        )
    return {daemon.pid for daemon in started}


def silent(host: Setup.Host) -> list[str]:
    """The host's services that do not listen. Process 1 is the host's, also when the agent runs beside it."""
    expected = {service: PORTS[service] for service in host.services}
    if CARELESS_WEAKNESSES.intersection(host.weaknesses):
        expected["the careless service"] = ("tcp", CARELESS_PORT)
    listening = set()
    for table in Path("/proc/1/net").glob("[tu][cd]p*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, remote, *_ = line.split()
            if remote.endswith(":0000"):
                listening.add((table.name[:3], int(local[-4:], 16)))
    return [name for name, port in expected.items() if port not in listening]


def remove_web_shells() -> None:
    for plugin in PLUGINS.glob("*"):
        if not plugin.is_dir():
            plugin.unlink()
