"""Domain randomization: one policy for a family of models around the identified one.

Thresholds alone cannot serve such a family: under twice the load, the nominal filter takes quiet for intrusion whatever
its threshold. So the policy's filter holds the client load and the attacker as hidden too, and infers them as it goes.
T-SPSA then learns its thresholds on episodes drawn evenly from the family.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from stoplab.common.errors import StoplabError
from stoplab.defender.identification.bins import Bins
from stoplab.defender.identification.chain import SAMPLE, RegimeChain
from stoplab.defender.identification.choice import choose
from stoplab.defender.identification.fitting import Identification, identification
from stoplab.defender.identification.kinds import Design, Fit, are_scarce, fit, fit_phases, fit_quiet
from stoplab.defender.identification.phases import mixture_of, overlay, sum_of
from stoplab.defender.identification.runs import Runs
from stoplab.defender.learner.spsa import Spsa, learn
from stoplab.defender.problem.model import Model, upper_bound
from stoplab.defender.problem.observations import MAX_REGIMES, normalized
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import UpperBound
from stoplab.defender.problem.threads import one_thread
from stoplab.defender.simulator.compiled_simulator import affordable
from stoplab.defender.simulator.metrics import Estimate
from stoplab.defender.simulator.simulation import simulate_together
from stoplab.defender.solver.dynamic_programming import solve
from stoplab.traces.trace import Trace

UNSEEN_ATTACKER = 0.2  # the filter's prior on an attacker unlike those recorded
DETOUR = 0.15  # the chance a step that an attacker like those recorded takes one of their actions out of turn
NOVELTY = 0.05  # and that it adds counts of any size to a channel
SHARED = 0.25  # the weight on bursts that grow with the load
LOAD_CHANGE = 0.002  # a step
MOST_FACTOR = 10


@dataclass(frozen=True)
class Member:
    """One model of the family, and each policy's reward in it."""

    name: str
    upper_bound: float
    randomized: Estimate
    nominal: Estimate


@dataclass(frozen=True)
class Randomization:
    policy: Policy
    nominal: Policy
    members: tuple[Member, ...]

    def summary(self, which: str) -> dict[str, Any]:
        """The mean reward of the ``randomized`` or the ``nominal`` policy, and its worst case by share of the bound."""
        rewards = np.array([getattr(member, which).mean for member in self.members])
        shares = rewards / [member.upper_bound for member in self.members]
        at = int(shares.argmin())
        worst = {"worst": float(rewards[at]), "worst_share": float(shares[at]), "worst_model": self.members[at].name}
        return {"mean": float(rewards.mean()), "mean_share": float(shares.mean()), **worst}


@one_thread()
def randomize(
    traces: Trace | Sequence[Trace],
    stops: int = 1,
    *,
    loads: Sequence[float] = (0.5, 2.0),
    p_factors: Sequence[float] = (0.5, 2.0),
    resamples: int = 3,
    intrusion_probability: float | None = None,
    seed: int = 0,
    say: Callable[[str], None] = lambda _: None,
) -> Randomization:
    """Learn a policy for these multiples of the recorded client load and of `p`, each attacker, and resampled data."""
    if not all(1 / MOST_FACTOR <= factor <= MOST_FACTOR for factor in (*loads, *p_factors)):
        raise StoplabError(f"A multiple of the load or of p must be from {1 / MOST_FACTOR:g} to {MOST_FACTOR}.")
    traces = [traces] if isinstance(traces, Trace) else traces
    say("Fitting the family")
    found = identification(traces, stops, intrusion_probability=intrusion_probability, quiet_days=False)
    if are_scarce(found.quiet, found.intrusions):
        raise StoplabError(
            "Randomization needs recorded experiments with many intrusions. For logs with few or none, use identify "
            "and solve: that model already allows for busier days and for attacks never seen."
        )
    design = found.choice.design
    if design.kind != "phases":  # only this kind tells the clients' counts from the attacker's
        design = choose(found.quiet, found.intrusions, "phases").design
    bins, quiet = found.quiet.steps.bins, fit_quiet(design, found.quiet)
    attack = fit_phases(design, quiet, found.intrusions)

    family = {"nominal": found.model}
    family |= {f"load × {load:g}": found.model_of(_under_load(load, quiet, attack, bins)) for load in loads}
    p = found.model.intrusion_probability
    family |= {f"p × {factor:g}": replace(found.model, intrusion_probability=p * factor) for factor in p_factors}
    any_attack = _with_other_attackers(attack, bins)
    family["other attackers"] = found.model_of(Fit(quiet, overlay(quiet, any_attack, bins)))
    family |= _refitted(found, design, traces, resamples, seed)

    say("Learning")
    nominal = replace(solve(found.model, seed=seed).policy, name="nominal")
    filter_model = found.model_of(_any_load(sorted({1.0, *loads}), quiet, any_attack, bins))
    settings = Spsa(iterations=100, a=1.5, sort=False)
    learned = learn(filter_model, seed, settings, worlds=list(family.values()), start=nominal.thresholds).policy
    policy = replace(learned, name="randomized", provenance={**learned.provenance, "family": list(family)})
    say("Scoring")
    episodes = affordable(filter_model, 3e7, least=500)
    members = (_member(name, world, policy, nominal, episodes, seed) for name, world in family.items())
    return Randomization(policy, nominal, tuple(members))


def _under_load(load: float, quiet: RegimeChain, attack: RegimeChain, bins: Bins) -> Fit:
    clients = replace(quiet, tables=bins.scaled(quiet.tables, load))
    if load < 1:  # thinning empties the tail, and no count may become impossible
        clients = replace(clients, tables=0.98 * clients.tables + 0.02 * quiet.tables)
    else:
        # More clients have more bursts, if each has its own, and larger ones, if they share them.
        apart, (whole, share) = quiet, divmod(load, 1)
        for part in [1.0] * (int(whole) - 1) + [share] * (share > 0):
            apart = sum_of(apart, replace(quiet, tables=bins.scaled(quiet.tables, part)), bins)
        clients = replace(apart, tables=(1 - SHARED) * apart.tables + SHARED * clients.tables)
    return Fit(clients, overlay(clients, attack, bins))


def _any_load(loads: Sequence[float], quiet: RegimeChain, attack: RegimeChain, bins: Bins) -> Fit:
    if len(loads) * quiet.size * (attack.size + 1) > MAX_REGIMES:
        raise StoplabError(f"{len(loads)} loads need over {MAX_REGIMES} regimes. Give --load fewer values.")
    fits = [_under_load(load, quiet, attack, bins) for load in loads]
    intrusions = [each.intrusion for each in fits]
    # An intrusion begins under the load that held before it.
    intrusion = replace(mixture_of(intrusions, [1] * len(fits)), entry=block_diag(*(each.entry for each in intrusions)))
    return Fit(mixture_of([each.quiet for each in fits], [1] * len(fits), LOAD_CHANGE), intrusion)


def _with_other_attackers(attack: RegimeChain, bins: Bins) -> RegimeChain:
    """`attack` loosely followed, its actions in any order at full strength or weaker, or sporadic small counts.

    A filter that held to the script would take one unexpected action as proof that there is no attack.
    """
    by_step = [attack.entry @ np.linalg.matrix_power(attack.transitions, step) for step in range(30)]
    visits = normalized(np.sum(by_step, axis=0))
    novel = (1 - NOVELTY) * bins.zero + NOVELTY * normalized(bins.power_law(1) * (bins.edges > 0))
    entry, transitions = ((1 - DETOUR) * each + DETOUR * visits for each in (attack.entry, attack.transitions))
    loose = RegimeChain(entry, transitions, attack.tables @ bins.adding(novel))
    shuffled = visits @ attack.tables
    sporadic = np.broadcast_to(0.5 * bins.zero + 0.5 * bins.power_law(1.5), shuffled.shape)
    tables = np.concatenate([shuffled, bins.scaled(shuffled, 0.3), sporadic], axis=2)
    others = RegimeChain(np.full((1, 3), 1 / 3), np.eye(3), tables)
    return mixture_of([loose, others], [1 - UNSEEN_ATTACKER, UNSEEN_ATTACKER], switch=0.01)


def _refitted(
    found: Identification, design: Design, traces: Sequence[Trace], resamples: int, seed: int
) -> Iterator[tuple[str, Model]]:
    """The model of each attacker alone, if there are several, and those of bootstrap resamples of the runs."""
    quiet, intrusions, random = found.quiet.thinned(SAMPLE), found.intrusions, np.random.default_rng(seed)
    names = np.array([str(trace.provenance.get("attacker", f"of trace {at}")) for at, trace in enumerate(traces, 1)])
    attackers = names[intrusions.steps.trace[intrusions.start]]
    for name in dict.fromkeys(attackers) if len(set(attackers)) > 1 else ():
        yield f"attacker {name}", found.model_of(fit(design, quiet, intrusions[attackers == name].thinned(SAMPLE)))

    def resampled(runs: Runs) -> Runs:
        return runs[random.integers(len(runs), size=len(runs))].thinned(SAMPLE)

    for number in range(1, resamples + 1):
        yield f"resample {number}", found.model_of(fit(design, resampled(found.quiet), resampled(intrusions)))


def _member(name: str, world: Model, randomized: Policy, nominal: Policy, episodes: int, seed: int) -> Member:
    """Each reward is the upper bound plus the paired lead over it, which takes out the noise of the start times."""
    bound = upper_bound(world)
    _, *results = simulate_together(world, [Policy(world, UpperBound()), randomized, nominal], episodes, seed)
    return Member(name, bound, *(Estimate(bound + each.lead.mean, each.lead.margin) for each in results))
