"""Commands that give one direction of a link its rate, loss and delay.

NetEm does all of it at the sending end. On a kernel without NetEm, tbf gives the rate there, and nftables loses packets
at the receiving end, where the sender cannot tell. Nothing can then give delay.
"""

from stoplab.emulation.topology import Bursts, Link

RESOLUTION = 2**32  # nftables draws a random number below this for a packet


def netem(link: Link, device: str) -> str:
    """A line for ``tc -batch``."""
    # Room for the packets in flight, at a third of the MTU each, or NetEm would drop them.
    in_flight = link.rate_mbit * 1e6 / 8 * (link.delay_ms + link.jitter_ms) / 1e3 / 500
    line = f"qdisc add dev {device} root netem limit {1000 + round(in_flight)} rate {_bits(link)}"
    if link.delay_ms:
        line += f" delay {link.delay_ms:f}ms {link.jitter_ms:f}ms"
    if link.bursts:
        chances = (*_transitions(link.bursts), link.bursts.loss, link.loss)
        return f"{line} loss gemodel {' '.join(f'{100 * chance:.7f}%' for chance in chances)}"
    return f"{line} loss random {100 * link.loss:.7f}%" if link.loss else line


def token_bucket(link: Link, device: str) -> str:
    """A line for ``tc -batch``."""
    burst = max(round(link.rate_mbit * 1e6 / 8 * 0.002), 4096)  # bytes in 2 ms
    return f"qdisc add dev {device} root tbf rate {_bits(link)} burst {burst} latency 50ms"


def losses(link: Link, device: str) -> str:
    """An nftables table that loses what arrives at `device`. A burst is on while its set holds the packets' type."""
    if not lossy(link):
        return ""
    rules = [f"{_by_chance(link.loss)} drop"] if link.loss else []
    if link.bursts:
        begins, ends = _transitions(link.bursts)
        rules[:0] = [
            "meta protocol @burst goto bursting",
            f"{_by_chance(begins)} add @burst {{ meta protocol }}",
        ]
        bursting = f"{_by_chance(ends)} delete @burst {{ meta protocol }}; {_by_chance(link.bursts.loss)} drop;"
    else:
        bursting = ""
    return f"""table netdev loss_{device} {{
  set burst {{ typeof meta protocol; flags dynamic; size 65535; }}
  chain bursting {{ {bursting} }}
  chain arrive {{ type filter hook ingress device {device} priority 0; {"; ".join(rules)}; }}
}}"""


def lossy(link: Link) -> bool:
    return bool(link.loss or link.bursts)


def _transitions(bursts: Bursts) -> tuple[float, float]:
    """The chances, for each packet, that a burst begins and that it ends."""
    ends = 1 / bursts.packets
    return ends * bursts.share / (1 - bursts.share), ends


def _by_chance(chance: float) -> str:
    return f"meta random <= {max(round(chance * RESOLUTION) - 1, 0)}"


def _bits(link: Link) -> str:
    return f"{round(link.rate_mbit * 1e6)}bit"
