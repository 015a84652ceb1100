"""T-SPSA: thresholds learned from simulated episodes by simultaneous perturbation.

The threshold with `l` stops left is σ(θ_l). Iteration n draws Δ from {-1, 1}^L, simulates the smooth policy at
θ ± c_n Δ, and moves θ by a_n (J+ - J-) / (2 c_n Δ), with a_n = a / (n + A)^0.602 and c_n = c / n^γ.

An episode's reward varies far more with the intrusion's start than with the thresholds. The defaults remove that noise:
both sides play the same episodes, and each step is scored by its regret, what it gives up against seeing the state.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.special import expit, logit

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.grid import SUREST
from stoplab.defender.problem.model import Model, regrets, upper_bound
from stoplab.defender.problem.observations import Floats
from stoplab.defender.problem.policy import Policy, threshold_policy
from stoplab.defender.problem.rules import Thresholds
from stoplab.defender.simulator.compiled_simulator import CompiledSimulator, affordable
from stoplab.defender.simulator.metrics import Estimate, estimate

MAX_WORK = 10**12  # steps of a plain model


@dataclass(frozen=True)
class Spsa:
    iterations: int = 300
    batch: int | None = None  # episodes for each estimate; by default as many as `effort` pays for
    a: float = 3.0
    c: float = 4.0
    narrowing: float = 0.6  # γ: wide perturbations cross plateaus at first, and narrow ones leave little bias
    stability: float = 20.0  # A
    sharpness: float = 100.0  # of the smooth policy; the softer it is, the earlier it stops beside the final, hard one
    common_numbers: bool = True  # both sides play the same episodes
    regret: bool = True  # score steps by their regret, and not by their reward
    normalize: bool = True  # divide the gradient by its recent size, so that the rewards' scale does not matter
    sort: bool = True  # keep the thresholds in order at first, which leaves no plateau to stall on
    average: bool = True  # return the mean of the later iterates

    def __post_init__(self) -> None:
        batch = 1 if self.batch is None else self.batch
        sizes = self.iterations, batch, self.a, self.c, self.narrowing, self.sharpness
        if not all(0 < size <= 1e7 for size in sizes) or not 0 <= self.stability <= 1e7:
            raise StoplabError("The iterations, batch, gains and sharpness of T-SPSA must be above 0 and at most 1e7.")


DEFAULT = Spsa()
PAPER = Spsa(
    iterations=10_000,
    batch=1,
    a=1,
    c=1,
    narrowing=0.101,
    stability=100,
    sharpness=20,
    common_numbers=False,
    regret=False,
    normalize=False,
    sort=False,
    average=False,
)


@dataclass(frozen=True, eq=False)
class Learning:
    policy: Policy
    history: Floats  # [iteration, stops left - 1]: the thresholds it would have returned, from before the first one
    episodes: int  # simulated in all

    @property
    def thresholds(self) -> tuple[float, ...]:
        return tuple(self.history[-1].tolist())


def learn(
    model: Model,
    seed: int = 0,
    settings: Spsa = DEFAULT,
    *,
    worlds: Sequence[Model] = (),
    start: Sequence[float] | None = None,
    effort: float = 1.0,
    progress: Callable[[int, int], None] | None = None,
) -> Learning:
    """Learn thresholds for the filter of `model`, from random ones or from `start`.

    With `worlds`, the episodes come evenly from those models, and the thresholds do best on average over them.
    """
    random = np.random.default_rng(seed)
    smooth = Policy(model, Thresholds(thresholds=(0.5,) * model.stops, sharpness=settings.sharpness))
    simulators = [CompiledSimulator(world, smooth) for world in worlds or [model]]
    tables = [regrets(each.model) if settings.regret else -each.model.reward_table for each in simulators]
    batch = settings.batch or affordable(model, effort * (3 if worlds else 1) * 1.5e7 / settings.iterations, least=2)
    if 2 * settings.iterations * batch / model.intrusion_probability > MAX_WORK:
        raise StoplabError(f"That would simulate over {MAX_WORK:.0e} steps. Ask for fewer iterations or episodes.")
    # The episodes are not those that `simulate` plays with the same seed, so that a later score is a fair one.
    stream = int(random.integers(2**63))

    def cost(theta: Floats, first: int) -> float:
        turns = first // (2 * batch) * batch + np.arange(batch)
        shares = np.bincount(turns % len(simulators), minlength=len(simulators))
        total = 0.0
        for simulator, table, count in zip(simulators, tables, shares.tolist(), strict=True):
            total += simulator.costs(np.exp(theta), table, stream, first, count).sum() if count else 0
            first += count
        return total / batch

    theta = random.uniform(-1, 1, model.stops) if start is None else np.clip(logit(start), -SUREST, SUREST)
    history = spsa(cost, theta, batch, settings, random, progress)
    thresholds = expit(history)
    provenance = {"method": "T-SPSA", "seed": seed, "settings": asdict(replace(settings, batch=batch))}
    policy = threshold_policy(model, thresholds[-1], "t-spsa", **provenance)
    return Learning(policy, thresholds, 2 * settings.iterations * batch)


def spsa(
    cost: Callable[[Floats, int], float],
    theta: Floats,
    batch: int,
    settings: Spsa,
    random: np.random.Generator,
    progress: Callable[[int, int], None] | None = None,
) -> Floats:
    """The answer after each iteration. `cost` simulates θ on the batch that begins with the given episode."""
    history = np.empty((settings.iterations + 1, len(theta)))
    history[0], size = theta, 0.0
    for n in range(1, settings.iterations + 1):
        perturbation = min(settings.c / n**settings.narrowing, SUREST) * (2.0 * random.integers(2, size=len(theta)) - 1)
        first = 2 * n * batch
        other = first if settings.common_numbers else first + batch
        gain = cost(theta - perturbation, other) - cost(theta + perturbation, first)
        gradient = gain / (2 * perturbation)
        if settings.normalize:
            size += (float(gradient @ gradient) - size) * max(1 / n, 0.1)
            gradient /= np.sqrt(size) or 1
        theta = np.clip(theta + settings.a / (n + settings.stability) ** 0.602 * gradient, -SUREST, SUREST)
        if settings.sort and 2 * n <= settings.iterations:
            theta = np.sort(theta)[::-1].copy()
        history[n] = theta
        if progress:
            progress(n, settings.iterations)
    return _recent_means(history) if settings.average else history


def _recent_means(rows: Floats) -> Floats:
    """For each row, the mean of the last two fifths of the rows up to it."""
    sums = np.vstack([np.zeros(rows.shape[1]), np.cumsum(rows, axis=0)])
    ends = np.arange(1, len(rows) + 1)
    begins = 3 * ends // 5
    return (sums[ends] - sums[begins]) / (ends - begins)[:, None]


def warm_up(model: Model) -> None:
    """Load the compiled code that learning needs, so that a timing leaves it out. The first time compiles it."""
    learn(replace(model, intrusion_probability=0.5), settings=Spsa(iterations=1, batch=1))


def estimate_value(policy: Policy, episodes: int, seed: int = 0) -> Estimate:
    """A built-in policy's value on its own model, with far less noise than the mean reward has."""
    model = policy.model
    regret = estimate(CompiledSimulator(model, policy).costs(None, regrets(model), seed, 0, episodes))
    return Estimate(upper_bound(model) - regret.mean, regret.margin)


def refine(model: Model, thresholds: Sequence[float], seed: int, effort: float) -> tuple[tuple[float, ...], Estimate]:
    """Improve thresholds that are roughly right, and estimate their value on other episodes."""
    settings = Spsa(iterations=int(np.clip(100 * effort, 20, 200)), a=1.5, c=0.8, narrowing=0.25, sort=False)
    better = learn(model, seed, settings, start=thresholds, effort=effort)
    return better.thresholds, estimate_value(better.policy, affordable(model, effort * 2e7, least=50), seed)
