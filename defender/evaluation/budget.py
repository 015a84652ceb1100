"""The policy that keeps to a budget of false stops, by what its thresholds did on held-out quiet days.

A threshold that made `k` false stops in `T` days is taken to make `(k + 1) / T` a day. The extra one allows for picking
the lowest threshold that happened to pass, and means that the logs must cover the budget's period at least once.
That is right on average, so the policy's threshold is set a margin higher, to be right most of the time.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from stoplab.common.errors import StoplabError
from stoplab.common.units import duration
from stoplab.defender.identification.quiet_days import DAY, QuietDays, ThresholdCurve
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.policy import Policy, threshold_policy

MARGIN = 3  # thresholds, which is at least 1.5 in log-odds
PERIODS = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": 30.0, "year": 365.0}  # days


@dataclass(frozen=True)
class BudgetedRule:
    """A rule at its lowest level within the budget. The lists follow `QuietDays.attacks`."""

    level: float
    false_stops: int
    minutes: list[float]  # the mean delay, counting an attack that is never found at its full length
    found: list[float]


@dataclass(frozen=True)
class Budgeted:
    policy: Policy
    a_day: float  # false stops
    record: QuietDays
    belief: BudgetedRule
    count: BudgetedRule  # a threshold on the sum of a step's counts, tuned to the same budget

    def facts(self) -> dict[str, Any]:
        """As plain values, for JSON."""

        def describe(rule: BudgetedRule) -> dict[str, Any]:
            results = zip(self.record.attacks, rule.minutes, rule.found, strict=True)
            keys = ("channel", "alerts_a_minute", "delay_minutes", "found")
            attacks = [dict(zip(keys, (*attack, *result), strict=True)) for attack, *result in results]
            return {"level": rule.level, "false_stops": rule.false_stops, "added_attacks": attacks}

        rules = {"policy": describe(self.belief), "count_threshold": describe(self.count)}
        return {"a_day": self.a_day, "held_out_days": self.record.days, **rules, "assumptions": self.assumptions}

    @property
    def assumptions(self) -> list[str]:
        provenance = self.policy.model.provenance
        unlabelled = provenance.get("identification", {}).get("unlabelled_taken_as_quiet")
        minutes = self.record.attack_steps * provenance["step_seconds"] / 60
        return [
            "The logs had no labels, and are taken to hold no intrusion."
            if unlabelled
            else "The steps labelled quiet hold no intrusion.",
            f"The days to come are like these {self.record.days:.1f}. Each was judged by a model fitted to the others.",
            f"An added attack raises alerts on one channel, at random at a steady rate, for {minutes:.3g} minutes. "
            "One that is not found by then counts at that length. Real attacks may come in bursts, or raise none.",
            "After a false stop the belief starts afresh at once.",
        ]


def false_stops_a_day(budget: str) -> float:
    """The rate in ``1/week``, ``3 per day``, ``1/12h`` and the like."""
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?|\.\d+)\s*(?:/|per |an? )\s*(\d{0,6})\s*([a-z]+)\s*", budget.lower())
    if match and float(match[1]) > 0 and (times := int(match[2] or 1)):
        if days := PERIODS.get(match[3].removesuffix("s")):
            return float(match[1]) / (times * days)
        if match[3] in ("h", "d", "w"):
            return float(match[1]) * DAY / duration(f"{times}{match[3]}")
    raise StoplabError(
        f"'{budget}' is not a budget of false stops. Write a number above 0 and a period, such as 1/week or 2/day. "
        f"The periods are {', '.join(PERIODS)}."
    )


def solve_for_budget(model: Model, false_stops: str) -> Budgeted:
    """The policy with the lowest threshold that keeps to a budget such as ``1/week``, the same for each stop."""
    a_day, record = false_stops_a_day(false_stops), _record(model)
    # A day's logs are often a step or two short of it.
    allowed = math.floor(a_day * record.days * 1.005) - 1
    if allowed < 0:
        raise StoplabError(
            f"The logs are too short to tell: a budget of {false_stops} needs at least {1 / a_day:.3g} quiet days, and "
            f"they have {record.days:.3g}. Add logs, or allow {math.ceil(100 / record.days) / 100:g}/day or more."
        )
    minutes = model.provenance["step_seconds"] / 60
    belief, count = _lowest(record.belief, allowed, minutes, MARGIN), _lowest(record.count, allowed, minutes)
    if belief is None or count is None:
        raise StoplabError(
            f"No threshold keeps to {false_stops} on the held-out days: something in them looks like an attack. "
            "Mark it with `ingest --intrusion`, leave out its signature, or allow more false stops."
        )
    provenance = {"method": "budget", "false_stops": false_stops, "held_out_days": record.days}
    policy = threshold_policy(model, [belief.level] * model.stops, "budget", **provenance)
    return Budgeted(policy, a_day, record, belief, count)


def _record(model: Model) -> QuietDays:
    if "step_seconds" not in model.provenance:
        raise StoplabError(
            "A budget needs the length of a step, and this model has none. "
            "Identify it from quiet logs, with --step if the trace has no times."
        )
    try:
        return QuietDays.model_validate(model.provenance.get("quiet_days"))
    except ValidationError:
        raise StoplabError(
            "A budget is calibrated on held-out quiet days, and this model has none: its traces were too short, "
            "or from a lab. Identify it from a trace of your own quiet logs."
        ) from None


def _lowest(curve: ThresholdCurve, allowed: int, minutes: float, margin: int = 0) -> BudgetedRule | None:
    """The lowest level that, like every higher one, is within the budget, raised by `margin` levels."""
    at = max((level + 1 for level, stops in enumerate(curve.false_stops) if stops > allowed), default=0)
    if at == len(curve.levels):
        return None
    at = min(at + margin, len(curve.levels) - 1)
    delays, found = [each[at] * minutes for each in curve.delays], [each[at] for each in curve.found]
    return BudgetedRule(curve.levels[at], curve.false_stops[at], delays, found)
