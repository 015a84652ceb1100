import numpy as np
import pytest

from stoplab import Game, duel
from stoplab.defender.game.attacker import GameAttacker
from stoplab.defender.problem.model_file import load_model
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import MovingSum
from stoplab.traces.files import read_trace

pytestmark = pytest.mark.docker


def test_the_attacker_starts_a_scenario_and_abandons_it_when_the_alerts_come(lab, tmp_path):
    game = Game(load_model("three-channels"), stops=3)
    never = Policy(
        game.defenders_model, MovingSum(channels=("severe", "warning", "logins"), window=50, levels=(1e9,) * 3)
    )
    moves = np.ones((2, 3, 2))
    moves[1, :, 0] = 0
    attacker = GameAttacker(game, np.array([39.0, 40.0]), moves)  # starts at once, and abandons at a moving sum of 40

    (episode,) = duel(lab, never, attacker, "novice", 1, trace=tmp_path / "duel.csv", max_rows=80)

    trace = read_trace(tmp_path / "duel.csv")
    assert (episode.ending, episode.stop_rows) == ("abandoned", ())
    assert episode.start >= 1
    assert trace.intrusion.tolist() == [row >= episode.start for row in range(episode.rows)]
    assert trace.counts.clip(0).sum() >= 40
    assert episode.reward == game.score(episode.start, [], episode.rows, abandoned=True)
