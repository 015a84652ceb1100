"""The hub: the one container with a network outside the lab. Its HAProxy relays two things and nothing else."""

from stoplab.emulation.guest.layout import AGENT_PORT, MANAGEMENT_NETWORK, NODE_KEY
from stoplab.emulation.record import Record

HUB_ADDRESS = str(MANAGEMENT_NETWORK[1])


def relay_address(broker: int) -> str:
    return str(MANAGEMENT_NETWORK[2 + broker])


def haproxy_config(record: Record) -> str:
    """gRPC calls go to the agent that they name, and the sensors' connections to the brokers."""
    lines = [
        "global\n  nbthread 1\n  maxconn 2000\n  user haproxy",
        "defaults\n  retries 0\n  timeout connect 2s\n  timeout client 24d\n  timeout server 24d",
        "resolvers system\n  parse-resolv-conf\n  hold valid 1s\n  hold nx 1s\n  timeout retry 200ms",
        f"frontend calls\n  mode http\n  bind :{AGENT_PORT} proto h2\n  use_backend agent_%[req.hdr({NODE_KEY})]",
    ]
    for name, address in record.agents.items():
        lines.append(f"backend agent_{name}\n  mode http\n  http-reuse always")
        lines.append(f"  server agent {address}:{AGENT_PORT} proto h2")
    for index, broker in enumerate(record.brokers):
        lookup = "" if broker.numeric else " resolvers system resolve-prefer ipv4 init-addr libc,none"
        lines.append(f"listen broker{index}\n  bind {relay_address(index)}:{broker.port}")
        lines.append(f"  server broker {broker.host}:{broker.port}{lookup}")
    return "\n".join(lines) + "\n"
