"""The third lab, taken from docs/labs.md as it stands, and what its links and limits really do."""

import re
from pathlib import Path

import pytest

import stoplab
from stoplab.common import engine
from stoplab.emulation.images import lab_image
from stoplab.traces.events import read_events

pytestmark = pytest.mark.docker
PAGE = (Path(__file__).parents[2] / "docs/labs.md").read_text()
# An image as a user might have it: nothing of Stoplab's runs in it. It only borrows the daemons, to spare a download.
DOCKERFILE = """FROM {base}
RUN rm -rf /opt/stoplab /etc/lab && ssh-keygen -A && useradd -m clerk && echo clerk:sunshine | chpasswd
CMD nginx && exec /usr/sbin/sshd -D -o PerSourcePenalties=no
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("own") / "shop"
    cli.json("init", folder)
    image = engine.build_image("stoplab-test-shop", {"Dockerfile": DOCKERFILE.format(base=lab_image()).encode()})
    for name, text in re.findall(r"```\w*\n# shop/([\w.]+)\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).write_text(text.replace("my-shop:1.0", image))
    yield folder
    engine.client().api.remove_image(image)


@pytest.fixture(scope="module")
def shop(folder):
    with stoplab.launch(folder, name="shop") as running:
        yield running


def test_own_image_rules_and_attacker_work_together(shop, folder, cli, tmp_path):
    assert cli.json("attack", folder / "attacker.yaml", "--name", "shop")["compromised"] == ["store"]
    # On this image a wrong password costs up to 3 s, or 12 steps.
    trace = stoplab.collect(shop, folder / "attacker.yaml", 60, out=tmp_path / "trace.csv")
    events = list(read_events(tmp_path / "trace.csv", dict))
    assert any(each["signature"] == "WEB backup file" and each["channel"] == "severe" for each in events)
    assert {each["signature"] for each in events if each.get("user") == "clerk"} == {"accepted login", "failed login"}
    assert trace.counts[trace.intrusion == 1, 2].sum() > 0


def test_revoking_works_on_an_own_image_which_has_no_management_link(shop, folder, inside):
    stoplab.attack(shop, folder / "attacker.yaml")
    assert shop.footholds() == ("store",)
    shop.apply("revoke")
    assert shop.footholds() == ()
    assert stoplab.attack(shop, folder / "attacker.yaml")[-1].compromised == ("store",)
    assert inside(shop).run("store", "ls /sys/class/net | grep -E 'eth|mgmt'").stdout.split() == ["eth0"]


def test_a_link_has_its_rate(shop, inside):
    """What comes out of a flooded link, over the time for which it comes out."""
    receive = """
import socket, subprocess, time
listener = socket.create_server(("", 5999))
print("listening", flush=True)
connection, _ = listener.accept()
began, size = time.monotonic(), 0
while chunk := connection.recv(1 << 20):
    size += len(chunk)
print(8 * size / (time.monotonic() - began) / 1e6)
"""
    shell = inside(shop)
    shell.run("till", f"python3 -c '{receive}' > /tmp/rate 2>&1 & until [ -s /tmp/rate ]; do sleep 0.05; done")
    shell.python("store", "import socket; socket.create_connection(('till', 5999)).sendall(bytes(1_500_000))")
    mbit = float(
        shell.run("till", "while pgrep -f 'port[ ]socket' >/dev/null; do sleep 0.1; done; tail -1 /tmp/rate").stdout
    )
    assert 2 < mbit <= 5.1


def test_a_link_has_its_loss_and_its_bursts(shop, inside):
    assert inside(shop).works("store", "fping -r20 -B1 kiosk")  # a lost ARP request would hold up a second of pings
    times = inside(shop).run("store", "fping -q -C3000 -p1 -i1 -t500 kiosk 2>&1").stdout.split(" : ")[-1].split()
    lost = "".join("x" if time == "-" else "." for time in times)
    each_way = 0.95 * 0.02 + 0.05 * 0.9
    assert lost.count("x") / 3000 == pytest.approx(1 - (1 - each_way) ** 2, abs=0.075)
    assert "xxxxx" in lost  # by chance alone, in fewer than one run in ten


def test_a_host_has_its_limits(shop, inside):
    spin = "import time\nend = time.monotonic() + 2\nwhile time.monotonic() < end: pass\nprint(time.process_time() / 2)"
    assert float(inside(shop).python("kiosk", spin).stdout) < 0.62
    assert inside(shop).python("kiosk", "b'x' * (40 << 20)").returncode == 0
    assert inside(shop).python("kiosk", "b'x' * (2000 << 20)").returncode == 137
