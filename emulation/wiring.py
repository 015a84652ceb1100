"""The script that cables a lab.

Containers start with no network. One short-lived helper runs this script, which joins their namespaces with veth pairs
and sets addresses, routes, shaping and firewalls, so that nothing touches the machine's own network and no host needs
the right to change its own.

    attacker --+                        +-- host        Each of these also has a management link to the hub,
               +-- gateway -- switch ---+               which forwards no packet: it relays gRPC inwards and
    clients  --+   and IDS              +-- host        Kafka outwards.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from stoplab.emulation import shaping
from stoplab.emulation.guest.layout import AGENT_PORT, ATTACKER_NETWORK, CLIENT_NETWORKS, LAB_NETWORK
from stoplab.emulation.hub import HUB_ADDRESS, relay_address
from stoplab.emulation.record import Record
from stoplab.emulation.topology import Lab, Link

NO_NETEM = 42  # the script's exit status when the lab asks for delay that the kernel cannot give


@dataclass
class _Namespace:
    ip: list[str] = field(default_factory=list)
    nft: list[str] = field(default_factory=list)
    links: dict[str, Link] = field(default_factory=dict)


@dataclass
class _Plan:
    pids: Mapping[str, int]
    pairs: list[str] = field(default_factory=list)
    nodes: defaultdict[str, _Namespace] = field(default_factory=lambda: defaultdict(_Namespace))

    def cable(self, one: tuple[str, str], other: tuple[str, str], link: Link | None = None) -> None:
        """Join two (node, device) ends."""
        ends = [f"name {device} netns {self.pids[node]}" for node, device in (one, other)]
        self.pairs.append(f"link add {ends[0]} type veth peer {ends[1]}")
        for node, device in (one, other):
            # Loss must fall on packets, not on the large segments that the kernel would pass whole.
            self.nodes[node].ip.append(f"link set {device} up{' gso_max_segs 1' * bool(link and shaping.lossy(link))}")
            if link:
                self.nodes[node].links[device] = link


def script(record: Record, pids: Mapping[str, int]) -> str:
    plan = _Plan(pids)
    _inside(plan, record.lab)
    _outside(plan, record.lab)
    _management(plan, record)
    plan.nodes["gateway"].nft.append(_gateway_firewall(record.lab))
    delays = any(link.delay_ms for node in plan.nodes.values() for link in node.links.values())
    lines = [
        "set -e",
        f"if nsenter -t {pids['switch']} -n tc qdisc add dev lo root netem 2>/dev/null",
        f"then shaping=netem; else {f'exit {NO_NETEM}' if delays else 'shaping=tbf'}; fi",
        _feed("ip -batch -", plan.pairs),
    ]
    for name, node in plan.nodes.items():
        enter = f"nsenter -t {pids[name]} -n"
        links = node.links.items()
        lines += [
            "(",
            "if [ $shaping = netem ]; then :",
            _feed(f"{enter} tc -batch -", [shaping.netem(link, device) for device, link in links]),
            "else :",
            _feed(f"{enter} tc -batch -", [shaping.token_bucket(link, device) for device, link in links]),
            _feed(f"{enter} nft -f -", [shaping.losses(link, device) for device, link in links]),
            "fi",
            _feed(f"{enter} nft -f -", node.nft),
            # Ahead of the firewall, so that the IDS also sees what the blacklist drops. With no IDS, nothing passes.
            f"{enter} iptables -t mangle -A FORWARD -j NFQUEUE" if name == "gateway" else "",
            f"{enter} iptables -t mangle -A OUTPUT -o lo -p udp -j NFQUEUE" if name == "gateway" else "",
            _feed(f"{enter} ip -batch -", node.ip),  # last: no link is up before its firewall
            ') & jobs="$jobs $!"',
        ]
    return "\n".join([*filter(None, lines), "for job in $jobs; do wait $job; done", "echo $shaping", ""])


def _feed(command: str, lines: list[str]) -> str:
    return "\n".join([f"{command} <<'END'", *filter(None, lines), "END"]) if any(lines) else ""


def _inside(plan: _Plan, lab: Lab) -> None:
    switch = plan.nodes["switch"].ip
    for index, segment in enumerate(lab.segments):
        plan.cable(("gateway", f"segment{index}"), ("switch", f"uplink{index}"))
        plan.nodes["gateway"].ip.append(f"address add {lab.router(segment)}/24 dev segment{index}")
        switch += [f"link add bridge{index} up type bridge", f"link set uplink{index} master bridge{index}"]
    for index, (name, host) in enumerate(lab.hosts.items()):
        plan.cable((name, "eth0"), ("switch", f"port{index}"), lab.link(host.link))
        switch.append(f"link set port{index} master bridge{list(lab.segments).index(host.segment)}")
        plan.nodes[name].ip += [
            f"address add {lab.address(name)}/24 dev eth0",
            f"route add {LAB_NETWORK} via {lab.router(host.segment)}",
        ]


def _outside(plan: _Plan, lab: Lab) -> None:
    """The attacker and the clients each own whole networks, which the gateway routes to them."""
    owned = {"attacker": [ATTACKER_NETWORK], "clients": list(CLIENT_NETWORKS.values())}
    for index, (name, networks) in enumerate(owned.items()):
        near, far = f"10.71.0.{4 * index + 1}", f"10.71.0.{4 * index + 2}"
        plan.cable(("gateway", name), (name, "eth0"), lab.link("external"))
        plan.nodes["gateway"].ip += [
            f"address add {near}/30 dev {name}",
            *(f"route add {network} via {far}" for network in networks),
        ]
        plan.nodes[name].ip += [
            f"address add {far}/30 dev eth0",
            *(f"address add {network[1]}/24 dev lo" for network in networks),
            f"route add {LAB_NETWORK} via {near} src {networks[0][1]}",
        ]


def _management(plan: _Plan, record: Record) -> None:
    hub = plan.nodes["hub"]
    relays = {relay_address(index): broker for index, broker in enumerate(record.brokers)}
    hub.ip += [f"address add {address}/32 dev lo" for address in (HUB_ADDRESS, *relays)]
    to_broker = "".join(f"ip daddr {address} accept; " for address in relays)
    hub.nft.append(f"""table ip hub {{
  chain forward {{ type filter hook forward priority 0; policy drop; }}
  chain input {{ type filter hook input priority 0; iifname "link*" jump lab; }}
  chain lab {{ ct state established accept; iifname "link0" reject; tcp dport {AGENT_PORT} reject; {to_broker}reject; }}
}}""")
    for index, (name, address) in enumerate(record.agents.items()):
        node = record.agent_node(name)
        plan.cable(("hub", f"link{index}"), (node, "mgmt"))  # link0 is the attacker's
        hub.ip.append(f"route add {address}/32 dev link{index} src {HUB_ADDRESS}")
        plan.nodes[node].ip += [f"address add {address}/32 dev mgmt", f"route add {HUB_ADDRESS}/32 dev mgmt"]
        # A foothold is never root, and the agent is.
        plan.nodes[node].nft.append(f"""table ip guard {{
  chain input {{ type filter hook input priority 0; iifname != "mgmt" ip daddr {address} reject; }}
  chain output {{ type filter hook output priority 0; oifname "mgmt" meta skuid != 0 reject; }}
}}""")
        for relay, broker in relays.items() if name != "attacker" else ():
            plan.nodes[node].ip.append(f"route add {relay}/32 dev mgmt")
            if broker.numeric:  # a name is sent to the relay by /etc/hosts
                plan.nodes[node].ip.append(f"route replace {broker.host}/32 dev mgmt")
                plan.nodes[node].nft.append(f"""table ip broker {{ chain output {{ type nat hook output priority -100;
  ip daddr {broker.host} tcp dport {broker.port} dnat to {relay}; }}; }}""")


def _gateway_firewall(lab: Lab) -> str:
    """Who may open connections to whom, and the two chains that the stops fill."""
    devices = {segment: f"segment{index}" for index, segment in enumerate(lab.segments)}
    sources = {segment: f'iifname "{device}"' for segment, device in devices.items()}
    sources["outside"] = f"ip saddr {{ {ATTACKER_NETWORK}, {CLIENT_NETWORKS['outside']} }}"
    sources["vpn"] = f"ip saddr {CLIENT_NETWORKS['vpn']}"
    allowed = "\n".join(
        f'    {sources[source]} oifname "{devices[name]}" accept'
        for name, segment in lab.segments.items()
        for source in segment.reached_from
    )
    return f"""table ip gateway {{
  set blacklist {{ type ipv4_addr; }}
  counter offered {{ }}
  counter passed {{ }}
  chain refuse {{ meta l4proto tcp reject with tcp reset; drop; }}
  chain block {{ }}
  chain spoofed {{ type filter hook prerouting priority -300; iifname != "lo" fib saddr . iif oif missing drop; }}
  chain input {{ type filter hook input priority 0; iifname != {{ "lo", "mgmt" }} goto refuse; }}
  chain before_ids {{ type filter hook forward priority -200; counter name offered; }}
  chain forward {{
    type filter hook forward priority 0; policy drop;
    counter name passed
    jump block
    ip saddr @blacklist goto refuse
    ip daddr @blacklist goto refuse
    oifname "mgmt" drop
    ct state established,related accept
{allowed}
    goto refuse
  }}
}}"""
