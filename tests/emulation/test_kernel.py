"""`doctor`'s list of the kernel's features, against the rules that a lab really loads."""

import re

from stoplab.emulation import hub, kernel, wiring
from stoplab.emulation.doctor import kernel_check
from stoplab.emulation.record import Broker, LaunchRecord
from stoplab.emulation.topology import load_lab

# What nftables and tc can ask of a kernel beyond their core, by the word that asks for it.
WORDS = "fib|ct|notrack|reject|numgen|queue|limit rate|log|dnat|snat|masquerade|redirect|netdev|inet|netem|tbf|iptables"
OPTIONAL = rf"\b({WORDS})\b"


def test_doctor_tries_every_optional_feature_that_the_cabling_uses():
    fields = {"name": "", "launch": "", "secret": "", "image": "", "rules": "", "origin_us": 0, "step_us": 1, "seed": 0}
    broker = Broker(host="203.0.113.1", port=9092, address="203.0.113.1")
    record = LaunchRecord(lab=load_lab("paper"), ids="snort", pipeline="kafka", brokers=[broker], **fields)
    script = wiring.script(record, dict.fromkeys([*record.agents, "hub", "switch", "ids"], 1)) + hub.firewall(record)
    assert set(re.findall(OPTIONAL, script)) == set(re.findall(OPTIONAL, kernel.TRIALS))


def test_a_missing_feature_fails_the_check_only_if_every_lab_needs_it():
    assert kernel_check([]).ok and kernel_check(["netem", "dnat"]).ok
    assert not kernel_check(["netem", "tbf"]).ok
    check = kernel_check(["reject"])
    assert not check.ok and "lacks reject (nft_reject_ipv4 nft_reject_inet)" in check.detail
