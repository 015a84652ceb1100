"""A policy and a reward of your own, unchanged in the simulator, over a trace and in a live lab.

python own_policy.py                 # the simulator
python own_policy.py --trace t.csv   # a recorded trace
python own_policy.py --lab default   # a running lab
stoplab simulate three-channels --policy py:own_policy:TwoInARow
"""

import argparse
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import gymnasium

import stoplab


class TwoInARow:
    """Stop on the second step in a row with a high belief and at least one severe alert."""

    def reset(self, seed: int) -> None:
        self.streak = 0

    def act(self, counts: Mapping[str, int | None], belief: float, stops_left: int) -> bool:
        self.streak = self.streak + 1 if belief > 0.8 and counts["severe"] else 0
        return self.streak >= 2


def reward(intrusion: bool, stop: bool, stops_left: int) -> float:
    """A false stop costs 20, and each step of an intrusion 5."""
    if stop:
        return 10 if intrusion else -20
    return -5 if intrusion else 1


def play(model: stoplab.Model, **source: Any) -> stoplab.Outcome:
    with gymnasium.make("stoplab.gym:Stopping-v0", model=model, reward=reward, **source) as env:
        return stoplab.run_episode(env, TwoInARow(), seed=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="three-channels", help="the model whose filter gives the belief")
    parser.add_argument("--trace")
    parser.add_argument("--lab")
    options = parser.parse_args()
    with stoplab.attach(options.lab) if options.lab else nullcontext() as lab:
        print(play(stoplab.load_model(options.model), trace=options.trace, lab=lab, attacker="expert"))


if __name__ == "__main__":
    main()
