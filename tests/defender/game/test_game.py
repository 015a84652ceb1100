import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from stoplab import Game, StoplabError, best_response, exploitability, fictitious_play, simulate_game, solve_game
from stoplab.defender.evaluation.policy_names import load_policy
from stoplab.defender.game import probing
from stoplab.defender.game.equilibrium import game_of
from stoplab.defender.game.play import Duel
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.model_file import load_model
from stoplab.defender.problem.observations import Channel, Observations
from stoplab.defender.problem.policy import Policy, threshold_policy
from stoplab.defender.problem.policy_file import save_policy
from stoplab.defender.problem.rules import Custom, Cusum, MovingSum, Thresholds, UpperBound
from stoplab.defender.problem.runner import Defender
from stoplab.defender.simulator.simulation import simulate

QUIET, ACTIVE = [0.55, 0.25, 0.12, 0.06, 0.02], [0.1, 0.15, 0.2, 0.25, 0.3]
MODEL = Model(Observations.plain({"severe": (QUIET, ACTIVE)}), stops=2)
GAME = Game(MODEL, stops=2)


@pytest.fixture(scope="module")
def solution():
    return solve_game(GAME, history=True)


def within(simulated, value, slack=0.003):
    return abs(simulated.mean - value) <= 2 * simulated.margin + slack


def sequence_form_value(game, quiet, active, rows):
    """The value of the first rows of the game, by one linear programme over the defender's whole game tree.

    Its variables at each history are the defender's probabilities of playing into it and then continuing or stopping,
    and the reward still to come in each state, which no move of the attacker may undercut.
    """
    numbers, equal, below = itertools.count(), [], []

    def history(left, row, parent):
        plays, values = [next(numbers), next(numbers)], [next(numbers), next(numbers)]
        equal.append({plays[0]: 1, plays[1]: 1} | ({} if parent is None else {parent: -1}))
        realized.extend(plays)
        children = [
            (count, history(left - stop, row + 1, plays[stop]))
            for stop in (0, 1)
            for count in range(len(quiet))
            if row + 1 < rows and left > stop
        ]
        below.append({values[1]: 1})  # abandon
        paid = [(0, game.false_stop_reward / left), (game.intrusion_reward, game.stop_reward / left)]
        for state, following, lasts in ((0, 0, 1), (0, 1, 1), (1, 1, 1 - game.prevention / left)):
            chances = (quiet, active)[following]
            later = {child[following]: -game.discount * lasts * chances[count] for count, child in children}
            below.append({values[state]: 1, plays[0]: -paid[state][0], plays[1]: -paid[state][1]} | later)
        return values

    realized = []
    root = history(game.stops, 0, None)[0]
    size = next(numbers)

    def matrix(constraints):
        table = np.zeros((len(constraints), size))
        for row, terms in zip(table, constraints, strict=True):
            row[list(terms)] = list(terms.values())
        return table

    limits = [(0 if index in set(realized) else None, None) for index in range(size)]
    ones = np.eye(len(equal))[0]
    return -linprog(-matrix([{root: 1}])[0], matrix(below), np.zeros(len(below)), matrix(equal), ones, limits).fun


@pytest.mark.parametrize(("stops", "rows", "discount"), [(1, 8, 0.3), (2, 6, 0.2)])
def test_the_value_is_that_of_a_linear_programme_over_the_game_tree(stops, rows, discount):
    quiet, active = [0.8, 0.2], [0.3, 0.7]
    game = Game(Model(Observations.plain({"x": (quiet, active)})), stops, discount, stop_reward=3, false_stop_reward=-1)
    value = sequence_form_value(game, quiet, active, rows)
    assert value < -0.02
    assert solve_game(game, tolerance=1e-4).value == pytest.approx(value, abs=2e-4)


def test_a_defender_who_sees_the_state_deters_every_intrusion():
    assert solve_game(Game(Model(Observations.plain({"x": ([1, 0], [0, 1])})), 2)).value == pytest.approx(0, abs=1e-6)
    assert best_response(GAME, Policy(MODEL, UpperBound())).worst_case == 0


def test_the_worst_cases_of_never_and_always_stopping_have_closed_forms():
    game = Game(MODEL)
    never = Policy(game.defenders_model, MovingSum(channels=("severe",), levels=(9,) * 7))
    always = threshold_policy(game.defenders_model, [0] * 7)
    assert best_response(game, never).worst_case == pytest.approx(-0.99 / (1 - 0.99 * 13 / 14))
    assert best_response(game, always).worst_case == pytest.approx(sum(-2 * 0.99**k / (7 - k) for k in range(7)))


def test_the_equilibrium_is_nearly_unexploitable_and_earns_its_value(solution):
    assert solution.exact
    assert solution.exploitability < 0.01 < 1 < solution.history[0].exploitability
    assert within(simulate_game(solution.policy, solution.attacker), solution.value, slack=0.01)
    assert exploitability(GAME, solution.policy) < 0.01


@pytest.mark.parametrize(
    "rule",
    [
        Thresholds(thresholds=(0.8, 0.3)),
        Thresholds(thresholds=(0.2, 0.1), sharpness=3),
        Cusum(levels=(4.0, 2.5)),
        MovingSum(channels=("severe",), levels=(4, 3)),
    ],
    ids=["thresholds", "smooth", "cusum", "count"],
)
def test_a_best_response_earns_what_it_promises_and_beats_the_equilibrium_attacker(rule, solution):
    policy, episodes = Policy(MODEL, rule), None if isinstance(rule, Thresholds) else 800
    response = best_response(GAME, policy)
    assert response.exact
    assert within(simulate_game(policy, response.attacker, episodes), response.worst_case, slack=0.01)
    against = simulate_game(policy, solution.attacker, episodes)
    assert response.worst_case - 2 * against.margin < against.mean < solution.value + 2 * against.margin + 0.01


def test_a_policy_made_for_other_observations_is_exploited_on_the_games():
    wide = Channel("severe", [[[0.7, 0.3], [0.2, 0.8]]], edges=[0, 2])
    policy = threshold_policy(Model(Observations((wide,)), stops=2), [0.5, 0.3])
    response = best_response(GAME, policy)
    assert within(simulate_game(policy, response.attacker), response.worst_case, slack=0.01)


@settings(max_examples=3)
@given(st.integers(0, 2**32))
@example(47)  # more knots alone leave this game's exploitability at 0.018
def test_random_games_with_two_channels_that_change_with_the_stops(seed):
    random = np.random.default_rng(seed)
    channels = tuple(Channel(name, random.dirichlet(np.ones(4), (2, 2))) for name in "xy")
    solved = solve_game(Game(Model(Observations(channels)), 2, 0.95, random.uniform(5, 30), -random.uniform(1, 5)))
    assert solved.exploitability < 0.01
    # The pair's reward and the value both lie between the two best responses, which are the exploitability apart.
    assert within(simulate_game(solved.policy, solved.attacker), solved.value, slack=solved.exploitability)


def test_the_compiled_loop_and_the_stepwise_players_play_the_same_episodes():
    policy = threshold_policy(MODEL, [0.6, 0.4])
    attacker = best_response(GAME, policy).attacker
    duel = Duel(policy, attacker)
    stepwise = np.mean([duel.reward(5, episode) for episode in range(100)])
    assert simulate_game(policy, attacker, 100, seed=5).mean == pytest.approx(stepwise)


def test_the_stepwise_players_abandon_and_follow_bayes_rule(solution):
    duel = Duel(solution.policy, solution.attacker)
    turns = [list(duel.turns(0, episode)) for episode in range(300)]
    assert {each[-1].move for each in turns} >= {"abandon", "wait"}
    plan, defender, belief = solution.policy.rule.plan, Defender(solution.policy), 0.0
    defender.observe([0])
    for count in (1, 4, 4, 0):
        prior = np.interp(belief, plan.knots, plan.priors[1])
        belief = prior * ACTIVE[count] / (prior * ACTIVE[count] + (1 - prior) * QUIET[count])
        assert defender.filter.update([count]) == pytest.approx(belief, rel=1e-4)


class Opaque:
    def reset(self, seed):
        pass

    def act(self, counts, belief, stops_left):
        return belief >= 0.5


class Dice:
    def reset(self, seed):
        self.random = np.random.default_rng(seed)

    def act(self, counts, belief, stops_left):
        return self.random.random() < 0.2


def test_a_users_policy_is_exploited_nearly_as_well_as_its_known_twin(monkeypatch):
    monkeypatch.setattr(probing, "ROWS", 30_000)
    found = best_response(GAME, Policy(MODEL, Custom(agent=Opaque())))
    assert not found.exact
    assert found.worst_case == pytest.approx(
        best_response(GAME, threshold_policy(MODEL, [0.5] * 2)).worst_case, abs=0.2
    )


def test_the_attacker_does_not_see_a_users_dice(monkeypatch):
    monkeypatch.setattr(probing, "ROWS", 10_000)
    _, view = probing.probe(GAME, policy := Policy(MODEL, Custom(agent=Dice())), 0)
    defenders = [Defender(policy, seed) for seed in range(30)]
    assert {defender.observe([0]) for defender in defenders} == {False, True}
    assert len(set(map(view, defenders))) == 1


def test_the_games_filter_resumes_from_a_saved_state_and_explains_itself(solution):
    model = replace(load_model("bursty"), stops=2)
    policy = Policy(model, solution.policy.rule)
    rows = np.random.default_rng(0).integers(-1, 6, (40, len(model.channels)))
    first, resumed, batch = (Defender(policy).filter for _ in range(3))
    first.run(rows[:20])
    first.expect(1)
    resumed.state = first.state
    assert resumed.run(rows[20:]) == pytest.approx(first.run(rows[20:]))
    assert batch.explain(rows).beliefs == pytest.approx(Defender(policy).filter.run(rows))


def test_fictitious_play_closes_in_on_the_value(solution):
    played = fictitious_play(GAME, 16, history=True)
    assert played.exploitability < played.history[0].exploitability
    assert played.history[-1].worst_case <= solution.value <= played.history[-1].best_case


def test_the_equilibrium_is_a_policy_like_any_other(solution, tmp_path):
    save_policy(solution.policy, tmp_path / "policy.yaml")
    loaded = load_policy(tmp_path / "policy.yaml")
    assert game_of(loaded).parameters == GAME.parameters
    assert simulate(MODEL, loaded, 30).reward == simulate(MODEL, solution.policy, 30).reward
    assert loaded.rule == solution.policy.rule
    shorter = load_policy(tmp_path / "policy.yaml", replace(MODEL, stops=1))
    assert exploitability(game_of(shorter), shorter) < 0.01


def test_a_version_1_mixed_policy_opens():
    defender = Defender(load_policy(Path(__file__).parents[1] / "data" / "mixed-v1.yaml"))
    defender.observe([0])
    defender.observe([1])
    assert (defender.belief, defender.stop_probability) == pytest.approx((0.28, 0.28))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0, 0.5, 0.99]", "[0, 0.99, 0.5]", "must rise"),
        ("[[0, 0.5, 1]]", "[[0, 1]]", "3 entries"),
        ("0.1, 0, 0", "0.1, 0.9, 0", "at most"),
    ],
)
def test_a_damaged_mixed_policy_is_refused(tmp_path, old, new, message):
    (tmp_path / "p.yaml").write_text(
        (Path(__file__).parents[1] / "data" / "mixed-v1.yaml").read_text().replace(old, new)
    )
    with pytest.raises(StoplabError, match=message):
        load_policy(tmp_path / "p.yaml")


def test_a_recorded_episode_is_scored_by_the_games_rules():
    assert GAME.score(None, [0], 3) == -1
    assert GAME.score(1, [2, 3], 4) == pytest.approx(-0.99 + 0.99**2 * 0.75 * 10 + 0.99**3 * 0.75**2 * 20)
    assert GAME.score(1, [2], 3, abandoned=True) == -0.99


@pytest.mark.parametrize(
    "mistake", [{"stops": 0}, {"discount": 1}, {"prevention": float("nan")}, {"intrusion_reward": 1}]
)
def test_a_senseless_game_is_refused(mistake):
    with pytest.raises(StoplabError, match="The game needs"):
        Game(MODEL, **mistake)
