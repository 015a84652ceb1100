"""The whole loop in one call: launch, collect, identify, solve, defend live, report."""

from collections.abc import Callable
from dataclasses import dataclass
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
from stoplab.emulation.campaign import ActionResult
from stoplab.emulation.running import RunningLab
from stoplab.experiments.collect import collect
from stoplab.experiments.evaluate import Evaluation, evaluate, evaluation_files
from stoplab.experiments.evaluation_report import episode_section
from stoplab.experiments.reproduce import recorded_trace, split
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


@dataclass(frozen=True)
class Demo:
    report: Path
    solution: Solution
    evaluation: Evaluation
    aftermath: list[ActionResult]

    @property
    def shut_out(self) -> bool:
        return not self.evaluation.episodes[0].footholds and not any(each.succeeded for each in self.aftermath)


def check_demo_folder(folder: Path, figures: str | None, overwrite: bool) -> None:
    """Call it before `demo` or `demo_recorded`, which replace what is there."""
    files = [*trace_files(folder / "trace.csv"), folder / "model.yaml", folder / "policy.yaml"]
    files += [*report_files(folder / "report.html", figures), *evaluation_files(folder / "live")]
    check_outputs(files, overwrite=overwrite)


def demo(
    running: RunningLab,
    folder: Path,
    steps: int,
    seed: int = 0,
    figures: str | None = None,
    say: engine.Say = engine.quiet,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Demo:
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
    done = Demo(folder / "report.html", solution, evaluation, aftermath)
    write_report(done.report, "Stoplab: one intrusion, stopped live", _sections(done, steps), figures)
    return done


def demo_recorded(folder: Path, seed: int = 0, figures: str | None = None) -> tuple[Path, dict[str, Any]]:
    """Identify, solve and replay on the shipped recording of the expert. Returns the report's path and its numbers."""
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
    write_report(folder / "report.html", "Stoplab: a policy on recorded intrusions", sections, figures)
    return folder / "report.html", facts


def _solve_and_save(trace: Trace, folder: Path, seed: int) -> Solution:
    model = identify(trace, trace.provenance["stops"], kind="plain")
    solution = solve(model, seed=seed)
    save_model(model, folder / "model.yaml")
    save_policy(solution.policy, folder / "policy.yaml")
    return solution


def verdict(done: Demo) -> str:
    episode = done.evaluation.episodes[0]
    if episode.cut_off:
        timing = "The last stop did not come."
    elif episode.metrics.interrupted:
        timing = f"The last stop came {episode.stops[-1].row - episode.start} steps after the intrusion began."
    else:
        timing = "The last stop came before the intrusion began: more --steps would give a better model."
    if episode.metrics.interrupted and (early := sum(stop.row < episode.start for stop in episode.stops)):
        timing += f" {early} of the {STOPS} came before it began, which more --steps would make rarer."
    effect = "is cut off: every way in that it tried afterwards failed" if done.shut_out else "is NOT cut off"
    return f"{timing} The attacker {effect}."


def _sections(done: Demo, steps: int) -> list[Section]:
    facts, solution = done.evaluation.facts(), done.solution
    tries = [[each.action, " ".join(each.hosts), each.succeeded, each.detail] for each in done.aftermath]
    figures = {"Reward": facts["reward"], "Simulated": facts["simulated_reward"], "Upper bound": facts["upper_bound"]}
    return [
        Section("Result", [verdict(done), Facts(figures | {"Slowest stop, ms": facts["stop_max_ms"]})]),
        episode_section(done.evaluation, 0),
        Section("After the stops", [Table(["action", "hosts", "worked", "what happened"], tries)]),
        Section(
            "The policy",
            [
                f"The model was identified from {steps} recorded steps. Over all start times its optimal policy is "
                f"worth {solution.value:.1f}, and a defender who sees the intrusion earns "
                f"{upper_bound(solution.policy.model):.1f}.",
                "Beside this report are trace.csv, model.yaml and policy.yaml. To step through the episode, run: "
                "stoplab dashboard live/trace.csv --policy policy.yaml",
            ],
        ),
    ]
