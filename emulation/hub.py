"""The hub: the one container with a network outside the lab. Its HAProxy relays two things and nothing else.

Docker gives that network a default route. The hub's routes to the agents come later, with the cabling, and go when an
agent does. So the hub closes itself off before HAProxy starts, at every start, and does not rely on the cabling.
"""

from stoplab.emulation.layout import AGENT_PORT, MANAGEMENT_NETWORK, NODE_KEY
from stoplab.emulation.record import LaunchRecord

HUB_ADDRESS = str(MANAGEMENT_NETWORK[1])

BY_NAME = "resolvers docker resolve-prefer ipv4 init-addr libc,none"
START = f"""set -e
echo "$FIREWALL" | nft -f -
ip route add unreachable {MANAGEMENT_NETWORK}
echo "$HAPROXY" > /run/haproxy.cfg
exec setpriv --bounding-set -net_admin,-net_raw haproxy -db -f /run/haproxy.cfg"""


def relay_address(broker: int) -> str:
    return str(MANAGEMENT_NETWORK[2 + broker])


def firewall(record: LaunchRecord) -> str:
    """The hub opens connections to its agents and its brokers only. `link0` is the attacker's management link."""
    relays = "".join(
        f'iifname "link*" ip daddr {relay_address(index)} tcp dport {broker.port} accept; '
        for index, broker in enumerate(record.brokers)
    )
    brokers = "".join(f"ip daddr {broker.address} tcp dport {broker.port} accept; " for broker in record.brokers)
    return f"""table inet hub {{
  chain forward {{ type filter hook forward priority 0; policy drop; }}
  chain input {{
    type filter hook input priority 0; policy drop;
    iifname "lo" accept
    ct state established,related accept
    iifname != "link*" tcp dport {AGENT_PORT} accept
    iifname "link0" reject with tcp reset
    {relays}
    reject with tcp reset
  }}
  chain output {{
    type filter hook output priority 0; policy drop;
    oifname "lo" accept
    oifname "link*" accept
    ip daddr {MANAGEMENT_NETWORK} drop
    ct direction reply accept
    {brokers}
  }}
}}"""


def haproxy_config(record: LaunchRecord) -> str:
    """gRPC calls go to the agent that they name, and the sensors' connections to the brokers."""
    lines = [
        "global\n  nbthread 1\n  maxconn 2000\n  user haproxy",
        "defaults\n  retries 0\n  timeout connect 2s\n  timeout client 24d\n  timeout server 24d",
        "resolvers docker\n  parse-resolv-conf\n  hold valid 1s\n  hold nx 1s\n  timeout retry 200ms",
        f"frontend calls\n  mode http\n  bind :{AGENT_PORT} proto h2\n  use_backend agent_%[req.hdr({NODE_KEY})]",
    ]
    for name, address in record.agents.items():
        lines.append(f"backend agent_{name}\n  mode http\n  http-reuse always")
        lines.append(f"  server agent {address}:{AGENT_PORT} proto h2")
    for index, broker in enumerate(record.brokers):
        lines.append(f"listen broker{index}\n  bind {relay_address(index)}:{broker.port}")
        if record.on_cluster:  # the bundled broker may get another address when it restarts
            lines.append(f"  server broker {broker.host}:{broker.port} {BY_NAME}")
        else:
            lines.append(f"  server broker {broker.address}:{broker.port}")
    return "\n".join(lines) + "\n"
