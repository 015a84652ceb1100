"""The report of live episodes."""

from typing import Any

from matplotlib.figure import Figure

from stoplab.experiments.evaluate import Evaluation
from stoplab.reports import style
from stoplab.reports.episode import episode_figure
from stoplab.reports.page import Block, Facts, Note, Plot, Section, Table

DRAWN_EPISODES = 3
KINDS = ("live", "simulated", "difference")


def metric_table(facts: dict[str, Any]) -> Table:
    def cell(found: dict[str, Any] | None) -> str:
        if not found:
            return "–"
        return f"{found['mean']:.2f}" + (f" ± {found['interval'][1] - found['mean']:.2f}" if found["interval"] else "")

    rows = [
        [name.replace("_", " "), *(cell(each.get(kind)) for kind in KINDS)] for name, each in facts["metrics"].items()
    ]
    caption = "Means and 95% intervals. Simulation uses the same start times, so each difference is paired."
    return Table(["metric", *KINDS], rows, caption)


def evaluation_sections(evaluation: Evaluation) -> list[Section]:
    facts, made = evaluation.facts(), evaluation.trace.provenance
    blocks: list[Block] = [
        f"{facts['episodes']} live episodes of the policy '{evaluation.policy.name}' against the attacker "
        f"'{made['attacker']}', on the lab '{made['lab']}' with {made['ids'].title()}, the {made['pipeline']} pipeline "
        f"and steps of {made['step_seconds']:g} s. The stops, in order: {', '.join(made['stop_actions'])}.",
        Facts(
            {
                "Reward, live": facts["reward"],
                "Simulated": facts["simulated_reward"],
                "Upper bound": facts["upper_bound"],
                "Stop in force, p95 ms": facts["stop_p95_ms"],
                "Client requests served": facts["clients_served"] and f"{facts['clients_served']:.1%}",
            }
        ),
        metric_table(facts),
    ]
    if facts["cut_off"] or facts["late_steps"]:
        blocks.append(Note(f"{facts['cut_off']} episodes were cut off, and {facts['late_steps']} steps were late."))
    if facts["episodes"] > 1:
        blocks.append(Plot("rewards", _rewards(evaluation), "How far each episode fell short of the upper bound."))
    drawn = range(min(DRAWN_EPISODES, len(evaluation.episodes)))
    return [Section("Result", blocks), *(episode_section(evaluation, index) for index in drawn)]


def episode_section(evaluation: Evaluation, index: int) -> Section:
    episode = evaluation.episodes[index]
    trace = evaluation.trace[evaluation.trace.episode == episode.number]
    figure = episode_figure(
        trace.channels,
        trace.counts,
        episode.beliefs,
        thresholds=evaluation.policy.thresholds or (),
        intrusion=trace.intrusion,
        stops=[min(stop.row, len(trace) - 1) for stop in episode.stops],
    )
    stops = [[stop.action, stop.row, stop.row - episode.start, round(stop.milliseconds)] for stop in episode.stops]
    return Section(
        f"Episode {episode.number}",
        [
            Plot(f"episode-{episode.number}", figure, f"The intrusion was set to begin in step {episode.start}."),
            Table(["stop", "step", "steps after the intrusion began", "ms until in force"], stops),
            f"The attacker got into {', '.join(episode.compromised) or 'no host'}. At the end it tried every way in "
            f"that it had, and reached {', '.join(episode.footholds) or 'no host'}.",
        ],
    )


def _rewards(evaluation: Evaluation) -> Figure:
    figure, axes = style.figure()
    starts = [episode.start for episode in evaluation.episodes]
    for at, (label, metrics) in enumerate({"live": evaluation.live, "simulated": evaluation.simulated}.items()):
        if metrics:
            look = style.series(at, marker=True) | {"linestyle": "none"}
            axes.plot(starts, evaluation.upper_bounds - metrics.reward, label=label, **look)
    axes.set(xlabel="step in which the intrusion begins", ylabel="shortfall in reward")
    style.legend(axes)
    return figure
