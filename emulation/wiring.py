"""The script that cables a lab.

Containers start with no network. One short-lived helper runs this script, which joins their namespaces with veth pairs
and sets addresses, routes, shaping and firewalls, so that nothing touches the machine's own network and no host needs
the right to change its own.

    attacker --+                        +-- host        Each agent also has a management link to the hub,
               +-- gateway -- switch ---+               which forwards no packet: it relays gRPC inwards and
    clients  --+    |   |               +-- host        Kafka outwards.
                     IDS

A packet crosses the gateway twice. The first time it is routed to the IDS, which copies it from one link to the other.
The second time it meets the firewall. So the IDS also sees what the firewall refuses, and with no IDS nothing passes.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from stoplab.emulation import shaping
from stoplab.emulation.hub import HUB_ADDRESS, relay_address
from stoplab.emulation.layout import (
    ATTACKER_NETWORK,
    CLIENT_NETWORKS,
    IDS_FOLDER,
    IDS_LINKS,
    LAB_NETWORK,
    PROBE_SOURCE,
    PROBE_TARGET,
)
from stoplab.emulation.record import LaunchRecord
from stoplab.emulation.topology import Lab, Link

NO_NETEM = 42  # the script's exit status when the lab asks for delay that the kernel cannot give
IDS_TABLE = 100  # the routing table of a packet's first pass
RETURN_MAC = "02:00:00:00:00:01"  # of the gateway's link from the IDS


@dataclass
class _Namespace:
    first: list[str] = field(default_factory=list)  # shell commands
    ip: list[str] = field(default_factory=list)
    nft: list[str] = field(default_factory=list)
    links: dict[str, Link] = field(default_factory=dict)


@dataclass
class _Plan:
    pids: Mapping[str, int]
    pairs: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # the networks behind each of the gateway's links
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


def script(record: LaunchRecord, pids: Mapping[str, int]) -> str:
    plan = _Plan(pids)
    _inside(plan, record.lab)
    _outside(plan, record.lab)
    _inline_ids(plan)
    _management(plan, record)
    plan.nodes["gateway"].nft.append(_gateway_firewall(record.lab, plan.sources))
    delays = any(link.delay_ms for node in plan.nodes.values() for link in node.links.values())
    lines = [
        "set -e",
        f"if nsenter -t {pids['switch']} -n tc qdisc add dev lo root netem 2>/dev/null",
        f"then shaping=netem; else {f'exit {NO_NETEM}' if delays else 'shaping=tbf'}; fi",
        _feed("ip -batch -", plan.pairs),
    ]
    for name, node in sorted(plan.nodes.items(), key=lambda each: each[0] != "ids"):  # the IDS waits for this
        enter = f"nsenter -t {pids[name]} -n"
        links = node.links.items()
        lines += [
            "(",
            *(f"{enter} {command}" for command in node.first),
            "if [ $shaping = netem ]; then :",
            _feed(f"{enter} tc -batch -", [shaping.netem(link, device) for device, link in links]),
            "else :",
            _feed(f"{enter} tc -batch -", [shaping.token_bucket(link, device) for device, link in links]),
            _feed(f"{enter} nft -f -", [shaping.losses(link, device) for device, link in links]),
            "fi",
            _feed(f"{enter} nft -f -", node.nft),
            _feed(f"{enter} ip -batch -", node.ip),  # last: no link is up before its firewall
            f"touch /proc/{pids[name]}/root{IDS_FOLDER}/cabled" if name == "ids" else "",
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
        plan.sources[f"segment{index}"] = lab.subnet(segment)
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
        plan.sources[name] = ", ".join([far, *map(str, networks)])
        plan.nodes["gateway"].ip += [
            f"address add {near}/30 dev {name}",
            *(f"route add {network} via {far}" for network in networks),
        ]
        plan.nodes[name].ip += [
            f"address add {far}/30 dev eth0",
            *(f"address add {network[1]}/24 dev lo" for network in networks),
            f"route add {LAB_NETWORK} via {near} src {networks[0][1]}",
        ]


def _inline_ids(plan: _Plan) -> None:
    for end, link in zip(("toids", "fromids"), IDS_LINKS, strict=True):
        plan.cable(("gateway", end), ("ids", link))
        for node, device in (("gateway", end), ("ids", link)):
            plan.nodes[node].first += [
                # The IDS copies bytes, so each packet must have its checksum and its final size by then.
                f"ethtool -K {device} tx off sg off gso off >/dev/null",
                # No IPv6 chatter for it to see. A kernel without IPv6 refuses the setting.
                f"ip link set {device} addrgenmode none || :",
            ]
    plan.nodes["gateway"].ip += [
        f"link set fromids address {RETURN_MAC}",
        f"address add {PROBE_SOURCE}/30 dev toids",
        f"neighbour add {PROBE_TARGET} lladdr {RETURN_MAC} dev toids",
        f"route add default via {PROBE_TARGET} table {IDS_TABLE}",
        *(f"rule add iif {device} lookup {IDS_TABLE}" for device in plan.sources),
    ]


def _management(plan: _Plan, record: LaunchRecord) -> None:
    hub = plan.nodes["hub"]
    relays = {relay_address(index): broker for index, broker in enumerate(record.brokers)}
    hub.ip += [f"address add {address}/32 dev lo" for address in (HUB_ADDRESS, *relays)]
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
        for relay, broker in relays.items() if name in record.sensors else ():
            plan.nodes[node].ip.append(f"route add {relay}/32 dev mgmt")
            if broker.numeric:  # a name is sent to the relay by /etc/hosts
                plan.nodes[node].ip.append(f"route replace {broker.host}/32 dev mgmt")
                plan.nodes[node].nft.append(f"""table ip broker {{ chain output {{ type nat hook output priority -100;
  ip daddr {broker.host} tcp dport {broker.port} dnat to {relay}; }}; }}""")


def _gateway_firewall(lab: Lab, behind: Mapping[str, str]) -> str:
    """Who may open connections to whom, and the set and the chain that the stops fill.

    On its second pass a packet no longer shows which link it came by. Its source does, which the first pass checked.
    """
    devices = {segment: f"segment{index}" for index, segment in enumerate(lab.segments)}
    sources = {segment: lab.subnet(segment) for segment in lab.segments}
    sources |= {"outside": f"{ATTACKER_NETWORK}, {CLIENT_NETWORKS['outside']}", "vpn": str(CLIENT_NETWORKS["vpn"])}
    genuine = "\n".join(
        f'    iifname "{device}" ip saddr {{ {networks} }} notrack accept' for device, networks in behind.items()
    )
    allowed = "\n".join(
        f'    ip saddr {{ {sources[source]} }} oifname "{devices[name]}" accept'
        for name, segment in lab.segments.items()
        for source in segment.reached_from
    )
    return f"""table ip gateway {{
  set blacklist {{ type ipv4_addr; }}
  counter offered {{ }}
  counter passed {{ }}
  chain refuse {{ meta l4proto tcp reject with tcp reset; drop; }}
  chain block {{ }}
  chain arrive {{
    type filter hook prerouting priority -300; policy drop;
    iifname {{ "lo", "mgmt" }} accept
    ip daddr {PROBE_TARGET} drop
    iifname "fromids" counter name passed accept
{genuine}
  }}
  chain input {{ type filter hook input priority 0; iifname != {{ "lo", "mgmt" }} goto refuse; }}
  chain forward {{
    type filter hook forward priority 0; policy drop;
    oifname "toids" counter name offered accept
    iifname != "fromids" drop
    jump block
    ip saddr @blacklist goto refuse
    ip daddr @blacklist goto refuse
    oifname "mgmt" drop
    ct state established,related accept
{allowed}
    goto refuse
  }}
}}"""
