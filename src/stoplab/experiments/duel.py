"""The stopping game on a running lab: the attacker decides when to start and to abandon a scripted scenario."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs
from stoplab.defender.game.attacker import Adversary, GameAttacker, Move
from stoplab.defender.problem.policy import Policy
from stoplab.emulation.attackers import load_attacker
from stoplab.emulation.running import RunningLab
from stoplab.emulation.stops import stop_sequence
from stoplab.experiments.live import LiveDefender, LiveEpisode, Progress
from stoplab.stream.recorder import Recorder, recording_files
from stoplab.stream.steps import CHANNELS

_NEGLIGIBLE = 0.01  # the discount at which an episode is cut off


@dataclass(frozen=True)
class GameEpisode:
    """One live episode."""

    reward: float  # the defender's, by the game's rules
    start: int | None  # the intrusion's first row
    stop_rows: tuple[int, ...]
    rows: int
    ending: str  # "abandoned", "last stop" or "cut off"
    late_steps: int
    compromised: tuple[str, ...]


def duel(
    running: RunningLab,
    policy: Policy,
    attacker: GameAttacker,
    scenario: str | Path = "expert",
    episodes: int = 10,
    *,
    trace: str | Path | None = None,
    max_rows: int | None = None,
    seed: int = 0,
    force: bool = False,
    overwrite: bool = False,
    progress: Progress = lambda done, total: None,
) -> list[GameEpisode]:
    """Play live episodes. One is cut off after `max_rows` rows: by default, once the discount has fallen to 1%."""
    game, script = attacker.game, load_attacker(scenario)
    if episodes < 1:
        raise StoplabError("Ask for at least 1 episode.")
    policy.columns_for(game.defenders_model)
    columns, actions = game.model.columns_in(CHANNELS), stop_sequence(running.lab, game.stops)
    script.script(running.lab, 0, seed, repeats=True)  # refuses unknown hosts before a file is touched
    live, adversary = LiveDefender(policy, running, force), Adversary(attacker)
    limit = max_rows or int(np.log(_NEGLIGIBLE) / np.log(game.discount)) + 1

    def play(episode: LiveEpisode, seed: int) -> GameEpisode:
        move, defender = Move.WAIT, live.defender
        with episode:
            live.begin(seed)
            adversary.reset(seed)
            while defender.stops_left and move != Move.ABANDON and episode.rows < limit:
                row = episode.observe()
                stop, move = live.decide(row), adversary.act(row.counts[columns], defender)
                if stop:
                    episode.stop()
                if move == Move.START and defender.stops_left:
                    episode.intrude(episode.rows)
            compromised = episode.compromised
        abandoned, stop_rows = move == Move.ABANDON, tuple(stop.row for stop in episode.stops)
        rows = episode.rows if abandoned else max([episode.rows, *(row + 1 for row in stop_rows)])
        reward = game.score(episode.start, stop_rows, rows, abandoned)
        ending = "abandoned" if abandoned else "cut off" if defender.stops_left else "last stop"
        return GameEpisode(reward, episode.start, stop_rows, rows, ending, episode.late_rows, compromised)

    played: list[GameEpisode] = []
    with running.exclusively(), ExitStack() as held:
        recorder = None
        if trace:
            check_outputs(recording_files(Path(trace)), overwrite=overwrite)
            facts = {"attacker": script.name, "policy": policy.name, "game": game.parameters, "seed": seed}
            recorder = held.enter_context(Recorder(Path(trace), running.provenance | facts))
        steps = held.enter_context(running.steps())
        for each in np.random.default_rng(seed).integers(2**63, size=episodes).tolist():
            played.append(play(LiveEpisode(running, steps, script, actions, None, each, recorder), each))
            progress(len(played), episodes)
        if recorder:
            recorder.finish()
        running.reset()
    return played
