"""The wiring script on a kernel that has NetEm: User-mode Linux, booted on this machine's own files."""

import re
import subprocess

import pytest

from stoplab.emulation import wiring
from stoplab.emulation.record import LaunchRecord
from stoplab.emulation.topology import Lab

LINKS = {
    "far": {"delay_ms": 30, "jitter_ms": 10},
    "slow": {"rate_mbit": 0.2},
    "lossy": {"loss": 0.1},
    "bursty": {"bursts": {"loss": 1, "share": 0.1, "packets": 10}},
}
PINGS = {"far": "-C40 -p80", "slow": "-C10 -p150 -b1222", "lossy": "-C1500 -p2 -i1", "bursty": "-C1500 -p2 -i1"}

BOOT = """#!/bin/sh
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc; mount -t tmpfs run /run
mkdir -p /run/lib; ln -s /usr/lib/uml/modules /run/lib/modules
modprobe -d /run -a sch_netem veth bridge
# This kernel lacks part of nftables, and the firewalls and the IDS are tested in real labs.
mkdir /run/bin; for tool in nft ethtool touch; do ln -s /bin/true /run/bin/$tool; done
cp {folder}/wiring.sh /run/wiring.sh
for node in {nodes}; do
  unshare -n sleep 1000 &
  while [ "$(readlink /proc/$!/ns/net)" = "$(readlink /proc/1/ns/net)" ]; do :; done
  sed -i "s/<$node>/$!/g" /run/wiring.sh; eval "pid_$node=$!"
done
echo "shaping: $(PATH=/run/bin:$PATH sh /run/wiring.sh 2>&1)"
{pings}
echo o >/proc/sysrq-trigger; poweroff -f; halt -f
"""


@pytest.fixture(scope="module")
def round_trips(tmp_path_factory):
    """For each kind of link, the milliseconds of pings across it and back, with None for a lost one."""
    folder = tmp_path_factory.mktemp("uml")
    lab = Lab(
        name="links",
        segments={"net": {"reached_from": ["outside"]}},
        hosts={"base": {"segment": "net"}} | {name: {"segment": "net", "link": name} for name in LINKS},
        links=LINKS,
        clients={"populations": {"all": {"habits": {"ping": 1}}}},
    )
    fields = {"name": "", "launch": "", "secret": "", "image": "", "rules": ""}
    record = LaunchRecord(lab=lab, ids="suricata", pipeline="embedded", origin_us=0, step_us=1, seed=0, **fields)
    nodes = [*record.agents, "hub", "switch", "ids"]
    (folder / "wiring.sh").write_text(wiring.script(record, {node: f"<{node}>" for node in nodes}))
    ping = "nsenter -t $pid_base -n fping -q -t1000"
    pings = [
        f'{ping} -r9 {lab.address(name)}; echo "{name}: $({ping} {options} {lab.address(name)} 2>&1)"'
        for name, options in PINGS.items()
    ]
    boot = folder / "boot"
    boot.write_text(BOOT.format(folder=folder, nodes=" ".join(nodes), pings="\n".join(pings)))
    boot.chmod(0o755)
    command = [
        "linux.uml",
        "mem=256M",
        "rootfstype=hostfs",
        "ro",
        f"init={boot}",
        "con=null",
        "con0=null,fd:1",
        "quiet",
    ]
    # The kernel ends by signalling its whole process group.
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, start_new_session=True)
    assert "shaping: netem" in done.stdout, done.stdout
    found = dict(re.findall(r"^(\w+): [\d.]+ : (.*)$", done.stdout, re.MULTILINE))
    assert found.keys() == LINKS.keys(), done.stdout
    return {name: [None if each == "-" else float(each) for each in times.split()] for name, times in found.items()}


def test_delay_and_jitter(round_trips):
    times = sorted(filter(None, round_trips["far"]))
    assert len(times) == 40
    assert times[0] >= 2 * (30 - 10)
    assert times[0] < 60 < times[-1]


def test_rate(round_trips):
    one_way = 1250 * 8 / 200  # ms for the packet at 200 kbit/s
    assert 2 * one_way <= min(filter(None, round_trips["slow"])) < 3 * one_way


def test_loss(round_trips):
    assert round_trips["lossy"].count(None) / 1500 == pytest.approx(1 - 0.9**2, abs=0.045)


def test_loss_comes_in_bursts(round_trips):
    lost = "".join("x" if time is None else "." for time in round_trips["bursty"])
    bursts = re.findall("x+", lost)
    assert 0.05 < lost.count("x") / len(lost) < 0.4
    assert lost.count("x") / len(bursts) > 4
