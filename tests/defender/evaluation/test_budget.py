from dataclasses import replace

import numpy as np
import pytest

from stoplab import Filter, StoplabError, identify, load_model, replay, solve_for_budget, threshold_policy
from stoplab.defender.evaluation.budget import false_stops_a_day
from stoplab.defender.identification.quiet_days import THRESHOLDS, false_stops_by_threshold


@pytest.fixture(scope="module")
def model(logged):
    trace = logged(10)
    return identify(replace(trace, intrusion=np.full(len(trace), -1)))


@pytest.mark.parametrize(
    ("text", "rate"), [("1/week", 1 / 7), (" 3 per Day", 3), ("1/12h", 2), ("0.5/month", 1 / 60), ("2/2 weeks", 1 / 7)]
)
def test_budgets_as_people_write_them(text, rate):
    assert false_stops_a_day(text) == pytest.approx(rate)


@pytest.mark.parametrize("text", ["", "1", "0/week", "-1/day", "1/0d", "1/m", "nan/day", "1/fortnight"])
def test_other_text_is_refused(text):
    with pytest.raises(StoplabError, match="not a budget"):
        false_stops_a_day(text)


def test_a_budget_holds_on_new_days(model, logged):
    for budget, in_sixty_days in (("1/week", 60 / 7), ("1/day", 60)):
        (episode,) = replay(logged(60, seed=1), solve_for_budget(model, budget).policy)
        assert episode.false_stops <= in_sixty_days


def test_a_weak_attack_is_found_well_before_the_count_threshold_finds_it(model):
    budgeted = solve_for_budget(model, "1/week")
    weak = budgeted.record.attacks.index(("severe", 5))
    assert budgeted.belief.minutes[weak] < budgeted.count.minutes[weak] / 4
    assert budgeted.belief.minutes[budgeted.record.attacks.index(("severe", 100))] <= 1
    assert "no labels" in budgeted.assumptions[0]


def test_false_stops_are_counted_as_replay_counts_them(model, logged):
    day = logged(3, seed=2, level=6)
    counted = false_stops_by_threshold(Filter(model), day.counts, np.inf)
    assert counted[10] > 3
    for level in (10, 16, 22):
        (episode,) = replay(day, threshold_policy(model, [THRESHOLDS[level]]))
        assert counted[level] == pytest.approx(episode.false_stops, abs=1)


def test_a_budget_that_cannot_be_told_is_refused(model, recorded):
    for refused, cause in [
        (model, "needs at least 30 quiet days, and they have 10"),
        (load_model("one-stop"), "length of a step"),
        (identify(recorded(3), kind="plain"), "held-out quiet days, and this model has none"),
    ]:
        with pytest.raises(StoplabError, match=cause):
            solve_for_budget(refused, "1/month")
