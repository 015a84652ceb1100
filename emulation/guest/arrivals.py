"""When clients come and how long they stay. Time is in steps."""

import math
from collections.abc import Iterator
from random import Random

from stoplab.protos.agent_pb2 import Setup

BURST_SHARE = 0.2  # of the time, under bursty load


def visits(clients: Setup.Clients, random: Random) -> Iterator[tuple[float, float]]:
    """Each visit's arrival and stay: a Poisson process of mean rate `arrivals`, thinned from one at the peak rate."""
    busy = {"steady": 1.0, "daily": 0.5, "bursty": BURST_SHARE}[clients.load]  # the mean of `height` below
    highest = clients.arrivals * clients.peak / (1 + (clients.peak - 1) * busy)
    time, bursting = 0.0, random.random() >= BURST_SHARE
    spell_ends = 0.0
    while highest:
        time += random.expovariate(highest)
        height = 1.0  # of the rate, from 0 at its lowest to 1 at its peak
        if clients.load == "daily":
            height = (1 + math.sin(2 * math.pi * time / clients.period)) / 2
        elif clients.load == "bursty":
            while spell_ends <= time:
                bursting = not bursting
                spell_ends += random.expovariate(1 / (clients.period * (BURST_SHARE if bursting else 1 - BURST_SHARE)))
            height = float(bursting)
        if random.random() * clients.peak < 1 + (clients.peak - 1) * height:
            yield time, random.expovariate(1 / clients.stay)
