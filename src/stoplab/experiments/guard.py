"""A policy on duty in a lab."""

from stoplab.defender.problem.fit import check_fit
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Ips, UpperBound
from stoplab.defender.problem.runner import Defender
from stoplab.defender.sources import Row
from stoplab.emulation.running import RunningLab
from stoplab.stream.steps import CHANNELS

IPS_STOPS = ("drop_priority_1", "drop_priority_2")  # the IPS baseline drops what raises a severe alert


class Guard:
    """It passes the counts on, and keeps the true state from every policy but the upper bound."""

    def __init__(self, policy: Policy, running: RunningLab, force: bool = False) -> None:
        check_fit(policy.model, running.provenance, force)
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
