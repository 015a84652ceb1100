"""Defending a running lab, and setting the result beside what simulation promised."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs, write_text
from stoplab.defender.evaluation.baselines import baseline
from stoplab.defender.identification.splicing import stratified_starts
from stoplab.defender.problem.observations import Floats
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Ips
from stoplab.defender.simulator.metrics import Metrics, estimate, score
from stoplab.defender.simulator.simulation import means_by_start
from stoplab.emulation.attackers import Attacker, load_attacker
from stoplab.emulation.running import RunningLab
from stoplab.emulation.stops import stop_sequence
from stoplab.experiments.journal import JOURNAL, EpisodeResult, Journal
from stoplab.experiments.live import LiveDefender, LiveEpisode, Progress
from stoplab.stream.recorder import Recorder, recording_files
from stoplab.traces.csv_file import csv_line
from stoplab.traces.trace import Trace

MAX_STEPS = 10**7  # that an evaluation may be expected to take: a month at four a second
REPLICATES = 2000  # simulated episodes for each live one


@dataclass(frozen=True, eq=False)
class Evaluation:
    policy: Policy
    episodes: tuple[EpisodeResult, ...]
    simulated: Metrics[Floats] | None  # the means for each episode's start; the IPS cannot be simulated
    upper_bounds: Floats  # for each episode's start
    trace: Trace

    @property
    def live(self) -> Metrics[Floats]:
        return Metrics(*np.array([episode.metrics for episode in self.episodes]).T)

    @property
    def reward(self) -> float:
        return float(self.live.reward.mean())

    def facts(self) -> dict[str, Any]:
        """As plain values, for JSON. A difference is live minus simulated, episode by episode."""
        metrics: dict[str, dict[str, Any]] = {}
        for at, name in enumerate(Metrics._fields):
            samples = {"live": self.live[at]}
            if self.simulated:
                samples |= {"simulated": self.simulated[at], "difference": self.live[at] - self.simulated[at]}
            estimates = {kind: estimate(values) for kind, values in samples.items()}
            metrics[name] = {kind: {"mean": each.mean, "interval": each.interval} for kind, each in estimates.items()}
        stops = [stop for episode in self.episodes for stop in episode.stops]
        times = [stop.milliseconds for stop in stops]
        requests = sum(episode.requests for episode in self.episodes)
        return {
            "reward": self.reward,
            "simulated_reward": float(self.simulated.reward.mean()) if self.simulated else None,
            "upper_bound": float(self.upper_bounds.mean()),
            "stop_p95_ms": float(np.percentile(times, 95)) if times else None,
            "stop_max_ms": max(times, default=None),
            "stop_p95_ms_by_action": {
                action: float(np.percentile([stop.milliseconds for stop in stops if stop.action == action], 95))
                for action in dict.fromkeys(stop.action for stop in stops)
            },
            "episodes": len(self.episodes),
            "cut_off": sum(episode.cut_off for episode in self.episodes),
            "shut_out": sum(not episode.footholds for episode in self.episodes),
            "late_steps": sum(episode.late_steps for episode in self.episodes),
            "clients_served": sum(episode.served for episode in self.episodes) / requests if requests else None,
            "metrics": metrics,
        }


def evaluate(
    running: RunningLab,
    policy: Policy,
    attacker: str | Path | Attacker = "novice",
    episodes: int = 10,
    *,
    out: str | Path | None = None,
    starts: Sequence[int] | None = None,
    stop_actions: Sequence[str] | None = None,
    patience: int = 200,
    seed: int = 0,
    force: bool = False,
    overwrite: bool = False,
    progress: Progress = lambda done, total: None,
    say: engine.Say = engine.quiet,
) -> Evaluation:
    """Play live episodes. One is cut off when its intrusion has lasted `patience` steps.

    The intrusions' first rows are `starts`, or else a stratified sample. The folder `out` gets trace.csv and
    results.csv, both as the episodes go. The same call goes on with an evaluation that was left unfinished there.
    """
    attacker, model = load_attacker(attacker), policy.model
    if not 1 <= episodes <= MAX_STEPS * model.intrusion_probability and starts is None:
        raise StoplabError(f"Ask for at least 1 episode, and for no more than would take {MAX_STEPS:,} steps.")
    random = np.random.default_rng(seed)
    rows = stratified_starts(model.intrusion_probability, episodes, random) if starts is None else np.array(starts)
    actions = stop_sequence(running.lab, model.stops, stop_actions)
    attacker.script(running.lab, 0, seed, repeats=True)  # refuses unknown hosts before a file is touched
    live = LiveDefender(policy, running, force)
    upper_bounds = means_by_start(model, baseline("upper-bound", model), rows, 1, seed).reward
    replicates = 20 if policy.is_code else REPLICATES
    simulated = None if isinstance(policy.rule, Ips) else means_by_start(model, policy, rows, replicates, seed)
    provenance = running.provenance | {"attacker": attacker.name, "stop_actions": list(actions), "stops": model.stops}
    provenance |= {"policy": policy.name, "intrusion_probability": model.intrusion_probability, "seed": seed}
    plan = list(zip(rows.tolist(), random.integers(2**63, size=len(rows)).tolist(), strict=True))
    with running.exclusively(), ExitStack() as held:
        folder = Path(out or held.enter_context(TemporaryDirectory()))
        journal = Journal(folder, policy, [provenance, attacker.model_dump(), plan, patience])
        if continued := not overwrite and journal.resume():
            say(f"Going on after the {len(journal.played)} finished episodes in {folder}")
        check_outputs(evaluation_files(folder), overwrite=overwrite or continued)
        steps = held.enter_context(running.steps())
        recorder = held.enter_context(Recorder(folder / "trace.csv", provenance, continued))
        journal.save()
        try:
            for start, episode_seed in plan[len(journal.played) :]:
                episode = LiveEpisode(running, steps, attacker, actions, start, episode_seed, recorder)
                journal.played.append(_defend(running, episode, live, episode_seed, patience))
                write_text(folder / "results.csv", _results(journal.played, simulated, upper_bounds))
                journal.save()
                progress(len(journal.played), len(rows))
        except StoplabError as error:
            if overwrite or not (out and journal.played and journal.resumable):
                raise
            kept = f"With --out {out}, the same command goes on after the {len(journal.played)} finished episodes."
            raise StoplabError(f"{error} {kept}") from error
        trace = recorder.finish()
        journal.finish()
        return Evaluation(policy, tuple(journal.played), simulated, upper_bounds, trace)


def evaluation_files(folder: Path) -> list[Path]:
    return [*recording_files(folder / "trace.csv"), folder / "results.csv", folder / JOURNAL]


def _defend(running: RunningLab, episode: LiveEpisode, live: LiveDefender, seed: int, patience: int) -> EpisodeResult:
    defender, beliefs, start = live.defender, [], int(episode.start or 0)
    with episode:
        live.begin(seed)
        while defender.stops_left and episode.rows < start + patience:
            if live.decide(episode.observe()):
                episode.stop()
            beliefs.append(defender.belief)
        compromised = episode.compromised
    state = running.state()
    stop_rows = [stop.row for stop in episode.stops]
    metrics = score(defender.policy.model, start, stop_rows, max([episode.rows, *(row + 1 for row in stop_rows)]))
    return EpisodeResult(
        episode.number,
        start,
        tuple(episode.stops),
        tuple(beliefs),
        metrics,
        defender.stops_left > 0,
        episode.late_rows,
        compromised,
        running.footholds(),
        state.requests,
        state.served,
    )


def _results(episodes: Sequence[EpisodeResult], simulated: Metrics[Floats] | None, upper_bounds: Floats) -> str:
    rows = [
        {"episode": episode.number, "start": episode.start}
        | {"stop_rows": " ".join(str(stop.row) for stop in episode.stops)}
        | {name: round(value, 4) for name, value in episode.metrics._asdict().items()}
        | {"simulated_reward": simulated and round(float(simulated.reward[at]), 4)}
        | {"upper_bound": round(float(upper_bounds[at]), 4), "cut_off": episode.cut_off}
        | {"late_steps": episode.late_steps, "requests": episode.requests, "served": episode.served}
        | {"compromised": " ".join(episode.compromised), "footholds": " ".join(episode.footholds)}
        for at, episode in enumerate(episodes)
    ]
    return csv_line(list(rows[0])) + "".join(csv_line(list(row.values())) for row in rows)
