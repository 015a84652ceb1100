"""The stopping problem as a Gymnasium environment, over any source of rows."""

from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.problem.belief import Filter
from stoplab.defender.problem.fit import check_fit
from stoplab.defender.problem.model import CONTINUE, STOP, Model, RewardFunction, tabulate
from stoplab.defender.problem.observations import MISSING, Floats, Integers
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.replayer import Replayer, is_gap
from stoplab.defender.problem.rules import Custom, Player
from stoplab.defender.simulator.source import SimulatedSource
from stoplab.defender.simulator.trace_source import TraceSource
from stoplab.defender.sources import Row, Source

View = Literal["belief", "counts"]


def observation_space(model: Model, observation: View) -> Box:
    """The belief or the counts, and then the stops left."""
    if observation not in ("belief", "counts"):
        raise StoplabError(f"There is no observation '{observation}'. {choices(observation, ['belief', 'counts'])}")
    limits = [(0.0, 1.0)] if observation == "belief" else [(MISSING, 2.0**63)] * len(model.channels)
    low, high = np.array([*limits, (0, model.stops)]).T
    return Box(low, high, dtype=np.float64)


def reward_table(model: Model, reward: RewardFunction | None) -> Floats:
    table = model.reward_table if reward is None else tabulate(reward, model.stops)
    if not np.isfinite(table).all():
        raise StoplabError("The reward function must return a finite number for each state, action and stops left.")
    return table


class StoppingEnv(gymnasium.Env):
    """Action 0 continues and action 1 stops. The last stop terminates an episode, and the source's end truncates it.

    `reward(intrusion, stop, stops_left)` replaces the model's rewards. A row of unknown state earns the reward that the
    belief expects. Unless `force`, a lab or a trace with another step length or IDS than the model's is refused.
    """

    def __init__(
        self,
        model: Model,
        source: Source | None = None,
        observation: View = "belief",
        reward: RewardFunction | None = None,
        force: bool = False,
    ) -> None:
        self.model, self.source = model, source or SimulatedSource(model)
        check_fit(model, getattr(source, "conditions", {}), force)
        self.recorded = isinstance(source, TraceSource)  # and so under the rules of `replayer`
        self.opens_quiet = getattr(source, "from_lab", True)
        self.observation_space, self.action_space = observation_space(model, observation), Discrete(2)
        self._columns = None if self.source.channels == model.channels else model.columns_in(self.source.channels)
        self._sees_belief = observation == "belief"
        self._rewards = reward_table(model, reward).T.tolist()
        self._filter = Filter(model)
        self._running = False
        self._counts: Integers
        self._in_force: int

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.source.begin(seed)
        self._filter.reset()
        self._stops_left = self.model.stops
        if (row := self.source.observe()) is None:
            raise StoplabError("The source began an episode with no rows.")
        self._take(row, counts_in_full=not self.opens_quiet)
        self._running = True
        return self._view()

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        if action != CONTINUE and action != STOP:
            raise StoplabError(f"An action is 0 (continue) or 1 (stop), not {action!r}.")
        quiet, intrusion = self._rewards[self._stops_left - 1][STOP if action else CONTINUE]
        share = self._filter.belief if self._intrusion is None else self._intrusion
        reward = (1 - share) * quiet + share * intrusion
        if action:
            self.source.stop()
            self._stops_left -= 1
        terminated = not self._stops_left
        row = None if terminated else self.source.observe()
        if row is None:
            self._running, self._counts = False, self._counts.copy()
        else:
            self._take(row)
        observation, info = self._view()
        return observation, reward, terminated, row is None and not terminated, info

    def close(self) -> None:
        self.source.close()

    def _take(self, row: Row, counts_in_full: bool = True) -> None:
        counts, self._intrusion, in_force = row
        self._counts = counts if self._columns is None else counts[self._columns]
        self._in_force = self.model.stops - self._stops_left if in_force is None else in_force
        if counts_in_full and not (self.recorded and is_gap(self._counts)):
            self._filter.update(self._counts, self._in_force)

    def _view(self) -> tuple[Floats, dict[str, Any]]:
        belief = self._filter.belief
        seen = (belief, self._stops_left) if self._sees_belief else (*self._counts.tolist(), self._stops_left)
        info = {
            "counts": self._counts,
            "belief": belief,
            "intrusion": self._intrusion,
            "stops_in_force": self._in_force,
        }
        return np.array(seen, float), info


class Outcome(NamedTuple):
    reward: float  # discounted
    stop_rows: list[int]
    rows: int


def run_episode(env: gymnasium.Env, policy: Policy | Player, seed: int = 0) -> Outcome:
    """Let a policy, or an object of your own, play one episode of a `StoppingEnv` with any source and wrappers."""
    model: Model = env.get_wrapper_attr("model")
    policy = policy if isinstance(policy, Policy) else Policy(model, Custom(agent=policy))
    columns, defender = policy.columns_for(model), Replayer(policy)
    defender.begin(seed, env.get_wrapper_attr("opens_quiet"))
    recorded = env.get_wrapper_attr("recorded")
    _, info = env.reset(seed=seed)
    total, stop_rows, row, over = 0.0, [], 0, False
    while not over:
        counts, in_force, state = info["counts"][columns], info["stops_in_force"], info["intrusion"]
        if recorded:
            stop = defender.take(counts, in_force, state)
        else:
            stop = defender.observe(counts, stops_in_force=in_force, intrusion=state)
        if stop:
            stop_rows.append(row)
        _, reward, terminated, truncated, info = env.step(int(stop))
        total += model.discount**row * float(reward)
        row, over = row + 1, terminated or truncated
    return Outcome(total, stop_rows, row)
