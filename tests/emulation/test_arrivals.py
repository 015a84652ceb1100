import itertools
from random import Random

import numpy as np
import pytest

from stoplab import load_lab
from stoplab.emulation.attackers import Attacker
from stoplab.emulation.guest.arrivals import visits
from stoplab.emulation.guest.attacker import round_of
from stoplab.protos.agent_pb2 import Action, Setup

STEPS = 20_000


def sample(load, seed=1, **changes):
    clients = Setup.Clients(**{"arrivals": 2, "stay": 4, "peak": 3, "period": 200, "load": load} | changes)
    return np.array(list(itertools.takewhile(lambda visit: visit[0] < STEPS, visits(clients, Random(seed))))).T


def distance_from_exponential(values, mean):
    """Kolmogorov's statistic, scaled so that 1.95 is its 99.9% point."""
    expected = 1 - np.exp(-np.sort(values) / mean)
    return np.abs(expected - np.linspace(0, 1, len(values))).max() * np.sqrt(len(values))


@pytest.mark.parametrize("seed", range(3))
def test_arrivals_are_poisson_and_stays_exponential(seed):
    times, stays = sample("steady", seed)
    counts = np.bincount(times.astype(int))
    assert distance_from_exponential(np.diff(times), 1 / 2) < 1.95
    assert distance_from_exponential(stays, 4) < 1.95
    assert counts.var() / counts.mean() == pytest.approx(1, abs=0.04)
    assert abs(np.corrcoef(counts[1:], counts[:-1])[0, 1]) < 0.03


def test_a_day_has_its_peak_and_the_same_mean():
    times, _ = sample("daily")
    by_hour = np.histogram(times % 200, bins=20)[0]
    assert len(times) / STEPS == pytest.approx(2, rel=0.02)
    assert by_hour.max() / by_hour.min() == pytest.approx(3, rel=0.12)


def test_bursts_last_and_keep_the_mean():
    times, _ = sample("bursty")
    counts = np.bincount(times.astype(int))
    assert counts.mean() == pytest.approx(2, rel=0.1)
    assert np.corrcoef(counts[10:], counts[:-10])[0, 1] > 0.2


def test_no_arrivals_means_no_visits():
    assert sample("steady", arrivals=0).size == 0


def test_an_attacker_pauses_and_shuffles_as_told():
    shuffled = {"do": "any_order", "actions": ["ping_scan", "port_scan"]}
    script = Attacker(name="a", pause=0.5, actions=[shuffled, "guess"]).script(load_lab(), 0, 0, repeats=False)
    random = Random(0)
    rounds = [[Action.Kind.Name(action.kind) for action in round_of(script, random)] for _ in range(2000)]
    orders = {tuple(name for name in each if name != "wait") for each in rounds}
    assert orders == {("ping_scan", "port_scan", "guess"), ("port_scan", "ping_scan", "guess")}
    assert np.mean([each.count("wait") for each in rounds]) == pytest.approx(3, rel=0.07)
