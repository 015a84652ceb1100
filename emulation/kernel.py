"""The features of the kernel that the cabling uses, and a trial of each."""

from dataclasses import dataclass

from docker.types import LogConfig

from stoplab.common import engine

FILTER = "add table ip t; add chain ip t c { type filter hook input priority 0; }"


@dataclass(frozen=True)
class Feature:
    modules: str  # or the build option, where it cannot be a module
    trial: str  # a shell command
    only_for: str = ""  # the labs that need it, if not all do


FEATURES = {
    "veth": Feature("veth", "ip link add one type veth peer two"),
    "bridge": Feature("bridge", "ip link add three type bridge"),
    "policy routing": Feature("CONFIG_IP_MULTIPLE_TABLES", "ip rule add iif lo lookup 100"),
    "packet sockets": Feature("af_packet", "python3 -c 'from socket import *; socket(AF_PACKET, SOCK_RAW)'"),
    "nftables": Feature("nf_tables", f"nft '{FILTER}; add table inet t'"),
    "ct": Feature("nft_ct", f"nft '{FILTER}; add rule ip t c ct state established notrack'"),
    "reject": Feature(
        "nft_reject_ipv4 nft_reject_inet",
        f"nft '{FILTER}; add rule ip t c reject; {FILTER.replace(' ip ', ' inet ')}; add rule inet t c reject'",
    ),
    "dnat": Feature(
        "nft_nat nft_chain_nat",
        "nft 'add table ip t; add chain ip t n { type nat hook output priority 0; }; "
        "add rule ip t n ip daddr 127.0.0.2 dnat to 127.0.0.3'",
        "a Kafka of your own that advertises a numeric address",
    ),
    "netem": Feature("sch_netem", "tc qdisc replace dev lo root netem", "links with delay"),
    "tbf": Feature(
        "sch_tbf", "tc qdisc replace dev lo root tbf rate 1gbit burst 1m latency 9ms", "links without netem"
    ),
    "netdev tables": Feature(
        "CONFIG_NF_TABLES_NETDEV",
        "nft 'add table netdev t; add chain netdev t c { type filter hook ingress device lo priority 0; }'",
        "lossy links without netem",
    ),
}

# Prints the name of each feature that is missing. It needs a network namespace of its own.
TRIALS = "".join(f"{feature.trial} >/dev/null 2>&1 || echo {name}\n" for name, feature in FEATURES.items())


def missing_features(image: str) -> list[str]:
    """Those that the engine's kernel lacks. That is not this machine's, where the engine runs in a virtual one."""
    with engine.explained("try the kernel's features"):
        printed = engine.client().containers.run(
            image,
            ["sh", "-c", TRIALS],
            remove=True,
            network_disabled=True,
            cap_add=["NET_ADMIN"],
            labels={engine.OWNER_LABEL: engine.owner()},
            log_config=LogConfig(type="json-file"),
        )
    return printed.decode().splitlines()
