"""The whole loop in one call: launch, collect, identify, solve, defend live, report."""

import os
from pathlib import Path
from typing import Any

from stoplab.common import engine
from stoplab.common.files import check_outputs
from stoplab.defender.evaluation.replay import replay
from stoplab.defender.identification.fitting import identify
from stoplab.defender.problem.model import upper_bound
from stoplab.defender.problem.model_file import save_model
from stoplab.defender.problem.policy_file import save_policy
from stoplab.defender.solver.dynamic_programming import Solution, solve
from stoplab.emulation.launch import launch
from stoplab.emulation.running import RunningLab
from stoplab.experiments.collect import collect
from stoplab.experiments.evaluate import evaluate, evaluation_files
from stoplab.experiments.evaluation_report import episode_section
from stoplab.experiments.journal import EpisodeResult
from stoplab.experiments.live import Progress
from stoplab.experiments.study import recorded_trace, split
from stoplab.reports.episode import episode_figure
from stoplab.reports.page import Facts, Plot, Section, Table, report_files, write_report
from stoplab.reports.replay import describe_replay
from stoplab.stream.recorder import trace_files
from stoplab.traces.events import events_path
from stoplab.traces.files import write_trace
from stoplab.traces.trace import Trace

ATTACKER = "experienced"
STOPS = 3
START = 30  # the live intrusion's first row: a third of the model's mean, to keep the demo short
AFTERMATH = 4  # actions that the attacker tries against the stops

Shown = tuple[dict[str, Any], str, list[Section]]  # the numbers, a verdict in words, and the report


def demo(
    folder: Path,
    steps: int = 260,
    recorded: bool = False,
    figures: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    say: engine.Say = engine.quiet,
    progress: Progress = lambda done, total: None,
    name: str | None = None,
    **launch_options: Any,
) -> tuple[dict[str, Any], str]:
    """Fill the folder, on a lab of its own or from the shipped recording. Returns the numbers and a verdict."""
    files = [*trace_files(folder / "trace.csv"), folder / "model.yaml", folder / "policy.yaml"]
    files += [*report_files(folder / "report.html", figures), *([] if recorded else evaluation_files(folder / "live"))]
    check_outputs(files, overwrite=overwrite)
    if recorded:
        facts, verdict, sections = _recorded(folder, seed)
    else:
        with launch("small", name=name or f"demo{os.getpid()}", seed=seed, say=say, **launch_options) as running:
            facts, verdict, sections = _live(running, folder, steps, seed, say, progress)
            say("Removing the lab")
    title = "a policy on recorded intrusions" if recorded else "one intrusion, stopped live"
    write_report(folder / "report.html", f"Stoplab: {title}", sections, figures)
    return facts | {"report": (folder / "report.html").resolve()}, verdict


def _live(running: RunningLab, folder: Path, steps: int, seed: int, say: engine.Say, progress: Progress) -> Shown:
    say(f"Recording {steps} steps, half of them under attack")
    out = folder / "trace.csv"
    trace = collect(running, ATTACKER, steps, out=out, stops=STOPS, seed=seed, overwrite=True, progress=progress)
    say("Identifying a model and solving it")
    solution = _solve_and_save(trace, folder, seed)
    say(f"  stop when the belief reaches {', '.join(f'{each:.3f}' for each in reversed(solution.thresholds))}")
    say(f"Defending live. The attacker begins in step {START}, which the defender is not told")
    out = folder / "live"
    evaluation = evaluate(running, solution.policy, ATTACKER, starts=[START], out=out, seed=seed, overwrite=True)
    for stop in evaluation.episodes[0].stops:
        say(f"  step {stop.row}: {stop.action}, in force after {stop.milliseconds:.0f} ms")
    say("Letting the attacker try again, with the stops in force")
    with running.attack(ATTACKER, seed=seed) as campaign:
        while len(campaign.outcomes()) < AFTERMATH and not campaign.finished(0.05):
            pass
        aftermath = campaign.outcomes()
    [episode], facts = evaluation.episodes, evaluation.facts()
    shut_out = not episode.footholds and not any(each.succeeded for each in aftermath)
    effect = "is cut off: every way in that it tried afterwards failed" if shut_out else "is NOT cut off"
    verdict = f"{_timing(episode)} The attacker {effect}."
    tries = [[each.action, " ".join(each.hosts), each.succeeded, each.detail] for each in aftermath]
    numbers = {"Reward": facts["reward"], "Simulated": facts["simulated_reward"], "Upper bound": facts["upper_bound"]}
    about = [
        f"The model was identified from {steps} recorded steps. Over all start times its optimal policy is worth "
        f"{solution.value:.1f}, and a defender who sees the intrusion earns {upper_bound(solution.policy.model):.1f}.",
        "Beside this report are trace.csv, model.yaml and policy.yaml. To step through the episode, run: "
        "stoplab dashboard live/trace.csv --policy policy.yaml",
    ]
    sections = [
        Section("Result", [verdict, Facts(numbers | {"Slowest stop, ms": facts["stop_max_ms"]})]),
        episode_section(evaluation, 0),
        Section("After the stops", [Table(["action", "hosts", "worked", "what happened"], tries)]),
        Section("The policy", about),
    ]
    return facts | {"attacker_cut_off": shut_out, "thresholds": solution.thresholds}, verdict, sections


def _recorded(folder: Path, seed: int) -> Shown:
    """Identify, solve and replay on the shipped recording of the expert."""
    training, held_out = split(recorded_trace("expert"))
    solution = _solve_and_save(training, folder, seed)
    write_trace(held_out, folder / "trace.csv")
    events_path(folder / "trace.csv").unlink(missing_ok=True)  # those of a trace that this one replaced
    replayed = replay(held_out, solution.policy, seed)
    found = describe_replay(held_out, replayed, folder / "trace.csv")
    facts = {"episodes": len(replayed), "found": found["found"], "delay": found["mean_delay"]}
    facts |= {"false_stops": found["false_stops"], "value": solution.value}
    first, rows = replayed[0], next(held_out.episodes())
    stops = [stop.row for stop in first.stops]
    drawn = episode_figure(
        rows.channels, rows.counts, first.beliefs, thresholds=solution.thresholds, intrusion=rows.intrusion, stops=stops
    )
    text = (
        f"The paper's plain model was identified from {len(training):,} steps of the expert attacker on the 31-host "
        f"lab, and its optimal policy replayed over {len(held_out):,} others. The delay is in steps."
    )
    sections = [
        Section("Result", [text, Facts({key.replace("_", " ").capitalize(): value for key, value in facts.items()})]),
        Section("The first episode", [Plot("episode", drawn, "A replay cannot act: the recording goes on.")]),
    ]
    verdict = "Found {found} of {episodes} intrusions. Mean delay: {delay:.1f} steps. False stops: {false_stops}."
    return facts, verdict.format(**facts), sections


def _solve_and_save(trace: Trace, folder: Path, seed: int) -> Solution:
    model = identify(trace, trace.provenance["stops"], kind="plain")
    solution = solve(model, seed=seed)
    save_model(model, folder / "model.yaml")
    save_policy(solution.policy, folder / "policy.yaml")
    return solution


def _timing(episode: EpisodeResult) -> str:
    if episode.cut_off:
        return "The last stop did not come."
    if not episode.metrics.interrupted:
        return "The last stop came before the intrusion began: more --steps would give a better model."
    timing = f"The last stop came {episode.stops[-1].row - episode.start} steps after the intrusion began."
    if early := sum(stop.row < episode.start for stop in episode.stops):
        timing += f" {early} of the {STOPS} came before it began, which more --steps would make rarer."
    return timing
