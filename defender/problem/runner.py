"""A policy at work, one row at a time: in a lab, over a trace or on live logs."""

from collections.abc import Sequence

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.belief import Filter
from stoplab.defender.problem.model import CONTINUE, STOP, informed_values
from stoplab.defender.problem.observations import Integers
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Counts, CusumPlayer, Ips, Privileged, UpperBound


def by_name(channels: Sequence[str], counts: Sequence[int] | Integers) -> Counts:
    """A row in the form in which a user's policy gets it."""
    return {name: int(count) if count >= 0 else None for name, count in zip(channels, counts, strict=True)}


class Defender:
    def __init__(self, policy: Policy, seed: int = 0) -> None:
        self.policy = policy
        self.filter = policy.rule.own_filter(policy.model) or Filter(policy.model)
        self._channels = policy.model.channels
        self._player = None if isinstance(policy.rule, Privileged) else policy.rule.player(policy.model)
        self._informed = informed_values(policy.model)
        self.reset(seed)

    def reset(self, seed: int = 0) -> None:
        """Begin an episode. Its first row is known to be quiet, so that row leaves the belief at 0."""
        self.filter.reset()
        self.stops_left = self.policy.model.stops
        self.stop_probability = 0.0
        self._seed, self._opening = seed, True
        if self._player is not None:
            self._player.reset(seed)

    def restart(self) -> None:
        """Start the belief and the stops afresh in a stream that goes on: the next row counts in full."""
        self.reset(self._seed + 1)
        self._opening = False

    @property
    def belief(self) -> float:
        return self.filter.belief

    @property
    def statistic(self) -> float:
        """The number that the rule decides by: a moving sum, a CUSUM or else the belief."""
        return getattr(self._player, "statistic", self.belief)

    def observe(
        self,
        counts: Sequence[int] | Integers,
        *,
        stops_in_force: int | None = None,
        intrusion: bool | None = None,
        dropped: int | None = None,
    ) -> bool:
        """Take in a row, in the model's channel order with -1 for a missing count, and say whether to stop now.

        `stops_in_force` is for rows that this defender's stops did not shape, such as recorded ones. Only the upper
        bound looks at `intrusion`, and only the IPS baseline at `dropped`, the packets dropped in the episode so far.
        """
        if not self.stops_left:
            raise StoplabError("The last stop ended the episode. Call reset() or restart() before the next row.")
        taken = self.policy.model.stops - self.stops_left
        in_force = taken if stops_in_force is None else stops_in_force
        if not self._opening:
            self.filter.update(counts, in_force)
        if isinstance(self._player, CusumPlayer):
            self._player.stops_in_force = in_force
        self._opening = False
        self.filter.expect(self.stops_left)
        if self._player is None:
            stop = self._privileged(taken, intrusion, dropped)
        else:
            stop = bool(self._player.act(by_name(self._channels, counts), self.filter.belief, self.stops_left))
        self.stop_probability = getattr(self._player, "stop_probability", float(stop))
        self.stops_left -= stop
        return stop

    def _privileged(self, taken: int, intrusion: bool | None, dropped: int | None) -> bool:
        rule = self.policy.rule
        if isinstance(rule, UpperBound) and intrusion is not None:
            values = self._informed[int(intrusion), :, self.stops_left - 1]
            return bool(values[STOP] > values[CONTINUE])
        if isinstance(rule, Ips) and dropped is not None:
            return dropped >= rule.packets * (taken + 1)
        if isinstance(rule, Ips):
            raise StoplabError("The ips baseline counts the packets that a lab's IPS drops. Use it with evaluate.")
        raise StoplabError("The upper bound needs the true state of each row. Use it on labelled data.")
