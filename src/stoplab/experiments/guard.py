"""A policy on duty in a lab."""

from stoplab.common.errors import StoplabError
from stoplab.defender.evaluation.policy_names import load_policy
from stoplab.defender.problem.model_file import load_model
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Ips, UpperBound
from stoplab.defender.problem.runner import Defender
from stoplab.defender.sources import Row
from stoplab.emulation.running import RunningLab
from stoplab.stream.steps import CHANNELS

IPS_STOPS = ("drop_priority_1", "drop_priority_2")  # the IPS baseline drops what raises a severe alert


class Guard:
    """It passes the counts on, and keeps the true state from every policy but the upper bound."""

    def __init__(self, policy: Policy, running: RunningLab) -> None:
        self._columns = policy.model.columns_in(CHANNELS)
        self._running, self._rule = running, policy.rule
        self.defender = Defender(policy)
        self.defender.filter.update([0] * len(self._columns), 0)  # loads the compiled filter before a row waits for it

    def begin(self, seed: int) -> None:
        """Call it once the lab has been reset."""
        self.defender.reset(seed)
        if isinstance(self._rule, Ips):
            for stop in IPS_STOPS:
                self._running.apply(stop)

    def decide(self, row: Row) -> bool:
        return self.defender.observe(
            row.counts[self._columns],
            intrusion=row.intrusion if isinstance(self._rule, UpperBound) else None,
            dropped=self._running.dropped_packets() if isinstance(self._rule, Ips) else None,
        )


def check_fit(policy: Policy, running: RunningLab) -> None:
    """Counts depend on the step's length and on the IDS, so a model made with others would mislead the filter."""
    for key, what in (("step_seconds", "steps of {} s"), ("ids", "the IDS {}")):
        learnt, here = policy.model.provenance.get(key), running.provenance[key]
        if learnt is not None and learnt != here:
            raise StoplabError(
                f"The policy was identified with {what.format(learnt)}, and the lab runs with {what.format(here)}. "
                "Start a lab like the policy's, identify again on this one, or pass --force to go on."
            )


def named_policy(spec: str, model: str | None) -> Policy:
    """A policy file, or else a baseline or a user's object on the filter of `model`."""
    return load_policy(spec, load_model(model) if model else None)
