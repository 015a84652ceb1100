"""The report of the paper's experiment."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from stoplab.defender.identification.diagnostics import diagnose
from stoplab.defender.simulator.metrics import Metrics
from stoplab.experiments.study import ASSEMBLED_EPISODES, OURS, Study
from stoplab.reports import style
from stoplab.reports.identification import identification_sections
from stoplab.reports.learning import learning_figure
from stoplab.reports.page import Block, Plot, Section, Table

Live = Mapping[str, Mapping[str, Mapping[str, Any]]]

PAPER_SHARES = {"novice": 0.85, "experienced": 0.68, "expert": 0.60}  # read off the paper's plots


def headline(studies: Mapping[str, Study], live: Live) -> Table:
    rows = []
    for attacker, each in studies.items():
        ours, played = each.assessments[OURS], live.get(attacker, {}).get(OURS)
        on_lab = f"{played['reward']:.1f} / {played['simulated_reward']:.1f}" if played else "not run"
        rewards = (ours.simulated.reward.mean, ours.recorded.reward.mean)
        shares = (ours.share, each.assessments["plain"].share, PAPER_SHARES[attacker])
        rows.append([attacker, *(f"{reward:.1f}" for reward in rewards), *(f"{share:.0%}" for share in shares), on_lab])
    header = ["attacker", "simulated", "recorded", "share", "plain model's", "paper's", "live / simulated"]
    caption = (
        f"Mean reward per episode. Recorded: {ASSEMBLED_EPISODES} episodes put together from the last third of the "
        "recording, which identification never saw. A share is the recorded reward divided by the simulated."
    )
    return Table(header, rows, caption)


def reproduction_sections(studies: Mapping[str, Study], live: Live) -> list[Section]:
    overview = Plot("metrics", _metrics(studies), "The paper's five metrics, with 95% intervals.")
    sections = [Section("Result", [headline(studies, live), overview]), _departures(studies)]
    for attacker, each in studies.items():
        blocks: list[Block] = [
            _policies(each, live.get(attacker, {})),
            Plot(f"{attacker}-learning", learning_figure(each.curve, each.plain), "T-SPSA on the paper's plain model."),
            Plot(f"{attacker}-value", _value(each), "The plain model's value function, and its optimal thresholds."),
        ]
        for section in identification_sections(each.found.model, each.found.choice, diagnose(each.found)):
            blocks += [
                replace(block, name=f"{attacker}-{block.name}") if isinstance(block, Plot) else block
                for block in section.blocks
            ]
        sections.append(Section(f"The {attacker} attacker", blocks))
    return sections


def _policies(study: Study, live: Mapping[str, Mapping[str, Any]]) -> Table:
    rows: list[list[object]] = [
        [name, each.simulated.reward.mean, each.recorded.reward.mean, "{:.1f} ± {:.1f}".format(*each.shortfall), None]
        for name, each in study.assessments.items()
    ]
    rows += [[name, None, None, None, None] for name in live if name not in study.assessments]
    for row in rows:
        if played := live.get(str(row[0])):
            row[-1] = f"{played['reward']:.1f} (bound {played['upper_bound']:.1f}, {played['episodes']} episodes)"
    caption = f"The intervals are over episodes made from {study.assessments[OURS].recordings} recorded intrusions."
    return Table(["policy", "simulated", "recorded", "short of the upper bound", "live"], rows, caption)


def _metrics(studies: Mapping[str, Study]) -> Figure:
    figure, grid = style.figure(
        len(studies), len(Metrics._fields), width=11, height=3 * len(studies), sharey="row", squeeze=False
    )
    for panels, (attacker, study) in zip(grid, studies.items(), strict=True):
        places = np.arange(len(study.assessments))
        for metric, axes in enumerate(panels):
            for shift, kind, colour in ((-0.2, "simulated", style.SKY), (0.2, "recorded", style.BLUE)):
                means, margins = np.array([getattr(each, kind)[metric] for each in study.assessments.values()]).T
                axes.barh(places + shift, means, 0.4, xerr=margins, color=colour, ecolor=style.INK, label=kind)
            axes.set_xlabel(Metrics._fields[metric].replace("_", " "))
        panels[0].set_yticks(places, list(study.assessments))
        panels[0].set_ylabel(attacker)
        panels[0].invert_yaxis()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def _value(study: Study) -> Figure:
    figure, axes = style.figure()
    for left, (values, threshold) in enumerate(zip(study.plain.values, study.plain.thresholds, strict=True)):
        [line] = axes.plot(study.plain.beliefs, values, label=f"{left + 1} left", **style.series(left))
        axes.axvline(threshold, color=line.get_color(), linewidth=0.6)
    axes.set(xlabel="belief", ylabel="value")
    style.legend(axes)
    return figure


def _departures(studies: Mapping[str, Study]) -> Section:
    made = next(iter(studies.values())).trace.provenance
    hosts = sum(host["role"] in ("host", "gateway") for host in made["topology"]["hosts"])
    steps = sum(len(each.trace) for each in studies.values())
    rows = [
        ["Hosts", "31", f"{hosts}, in the lab '{made['lab']}'"],
        ["Step", "30 s", f"{made['step_seconds']:g} s"],
        ["Steps recorded", "21,000", f"{steps:,}, a third of them held out"],
        ["Client arrivals per step", "20", f"{made['clients']['arrivals']:g}, {made['clients']['load']}"],
        ["IDS", "Snort", f"{made['ids'].title()}, with rules written for the lab"],
        ["Weaknesses", "Known flaws of real software", "Weak passwords and careless services, made for the lab"],
        ["Observation model", "A smoothed histogram", "That one (plain), and the kind that held-out episodes favour"],
        ["Policy", "T-SPSA", "T-SPSA, and the solver's thresholds"],
        ["Emulation", "Live episodes", "Episodes from held-out recordings, confirmed by live ones"],
        ["Rivals", "Shiryaev, any alert, IPS, PPO", "Also count threshold, moving sum, CUSUM. PPO with --policy ppo"],
    ]
    return Section("Where this departs from the paper", [Table(["", "the paper", "here"], rows)])
