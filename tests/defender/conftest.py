"""Traces whose generating process is known, and is none of the models that identification fits."""

import numpy as np
import pytest

from stoplab import Trace

CHANNELS = ("severe", "warning", "logins")
ACTIONS = {"scan": (3, 12, 0), "guess": (1, 2, 8), "ping": (0, 2, 0), "exploit": (2, 0, 0), "login": (0, 0, 1)}
SCRIPTS = {
    "loud": ["scan", "guess", "guess", "login", "rest", "exploit", "login"],
    "stealthy": ["ping", "exploit", "login", "rest"],
}


def busy_spells(random, steps, begin, end):
    lengths = random.geometric([begin, end], (steps, 2)).ravel()
    lengths = lengths[: np.searchsorted(lengths.cumsum(), steps) + 1]
    return np.repeat(np.arange(len(lengths)) % 2, lengths)[:steps]


def lab_trace(episodes, attacker="loud", seed=0, load=1.0, bursty=False, blocking=1.0):
    """30 quiet steps and 30 of intrusion an episode. Half have a stop, which multiplies the load by `blocking`."""
    random = np.random.default_rng(seed)
    episode, step = np.divmod(np.arange(60 * episodes), 60)
    stopped = step >= np.where(random.random(episodes) < 0.5, random.integers(60, size=episodes), 60)[episode]
    busy = busy_spells(random, len(step), 0.03, 0.1) * bursty
    counts = random.poisson(np.outer(load * (1 + 3 * busy) * np.where(stopped, blocking, 1), [0.15, 0.8, 1.5]))
    actions = np.array([""] * 30 + (SCRIPTS[attacker] * 30)[:30], object)[step]
    counts += random.binomial([ACTIONS.get(action, (0, 0, 0)) for action in actions], 0.9)
    provenance = {"lab": "small", "ids": "suricata", "step_seconds": 0.25, "intrusion_probability": 0.02}
    columns = {
        "stops_taken": stopped * 1,
        "attacker_action": actions,
        "provenance": provenance | {"attacker": attacker},
    }
    return Trace(episode, step, (step >= 30) * 1, CHANNELS, counts, **columns)


def log_trace(days, seed=0, attack=(0, 0), level=1.0):
    """One row a minute, calm but for bursty spells of heavy-tailed counts. `attack` is added to the last hour."""
    random, steps = np.random.default_rng(seed), round(days * 1440)
    rate = level * np.where(busy_spells(random, steps, 0.005, 0.02), 8, 0.1) * random.gamma(0.7, 1 / 0.7, steps)
    intrusion = (np.arange(steps) >= steps - 60) * int(any(attack))
    counts = random.poisson(np.outer(rate, [0.3, 1]) + np.outer(intrusion, attack))
    return Trace(
        np.zeros(steps, int), np.arange(steps), intrusion, CHANNELS[:2], counts, provenance={"step_seconds": 60}
    )


@pytest.fixture(scope="session")
def recorded():
    return lab_trace


@pytest.fixture(scope="session")
def logged():
    return log_trace
