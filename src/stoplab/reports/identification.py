"""The reports on an identified model and on a budget of false stops."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stoplab.defender.evaluation.budget import Budgeted
from stoplab.defender.identification.choice import Choice
from stoplab.defender.identification.diagnostics import LAGS, Diagnosis
from stoplab.defender.problem.model import Model
from stoplab.reports import style
from stoplab.reports.episode import MAX_CHANNELS
from stoplab.reports.identification_text import budget_summary, channel_table, delay_table, summary
from stoplab.reports.page import Facts, Note, Plot, Section, Table, write_report


def identification_sections(model: Model, choice: Choice, diagnosis: Diagnosis) -> Iterator[Section]:
    quiet, active = model.observations.regimes.sizes
    facts = {"Kind": choice.design.kind, "Quiet regimes": quiet, "Intrusion regimes": active}
    verdict = Note(diagnosis.verdict) if diagnosis.lacks else diagnosis.verdict
    yield Section("Model", [Facts(facts | {"Enough data": not diagnosis.lacks}), *summary(model, choice), verdict])
    if len(choice.trials) > 1:
        best = max(choice.trials, key=lambda trial: trial.score)
        rows = [(each.design.kind, each.score, best.score - each.score, best.margin(each)) for each in choice.trials]
        caption = "Log-likelihood per held-out step. The first kind whose gap lies within its 95% margin is chosen."
        yield Section("Kinds", [Table(["kind", "log-likelihood", "behind the best", "margin"], rows, caption)])
    yield Section(
        "Distributions",
        [
            Plot("distributions", _distributions(diagnosis), "The counts seen, and the model's over all regimes."),
            Table(
                *channel_table(diagnosis),
                "KL is the mean evidence in one step of an intrusion. TP2 means that a higher count never speaks less "
                "for an intrusion, which guarantees that thresholds are optimal. Autocorrelation is at a lag of 1.",
            ),
        ],
    )
    if diagnosis.autocorrelation is not None:
        caption = "Of log(1 + count) in quiet steps. Where the model's is lower, it takes one burst for many signs."
        yield Section("Over time", [Plot("autocorrelation", _autocorrelation(diagnosis), caption)])
    if diagnosis.calibration:
        caption = "On held-out episodes. Below the diagonal, the belief is too sure of an intrusion."
        table = Table(["mean belief", "share in intrusion", "steps"], diagnosis.calibration)
        yield Section("Calibration of the belief", [Plot("calibration", _calibration(diagnosis), caption), table])


def _distributions(diagnosis: Diagnosis) -> Figure:
    bins, channels = diagnosis.bins, diagnosis.channels[:MAX_CHANNELS]
    figure, panels = style.figure(len(channels), squeeze=False)
    for axes, channel in zip(panels[:, 0], channels, strict=True):
        for state, name in enumerate(("quiet", "intrusion")):
            seen = channel.seen[state] / max(1, channel.seen[state].sum()) / bins.widths
            look = style.series(state, marker=True) | {"linestyle": "none"}
            axes.plot(bins.centres[seen > 0], seen[seen > 0], label=f"{name}, seen", **look)
            axes.plot(bins.centres, channel.fitted[state] / bins.widths, label="model", **style.series(state))
        axes.set_xscale("symlog", linthresh=10)
        axes.set(yscale="log", xlabel=f"{channel.name} per step", ylabel="probability", xlim=(-0.5, None))
    style.legend(panels[0, 0])
    return figure


def _autocorrelation(diagnosis: Diagnosis) -> Figure:
    assert diagnosis.autocorrelation is not None
    channels = diagnosis.channels[:MAX_CHANNELS]
    figure, panels = style.figure(1, len(channels), squeeze=False, sharey=True)
    for at, (axes, channel) in enumerate(zip(panels[0], channels, strict=True)):
        for source, name in enumerate(("data", "model")):
            lags = diagnosis.autocorrelation[source, at]
            axes.plot(np.arange(1, LAGS + 1), lags, label=name, **style.series(source, marker=not source))
        axes.set(xlabel=f"{channel.name}: lag in steps", ylim=(-0.2, 1), xticks=(1, 5, 10, 15, LAGS))
    style.legend(panels[0, 0])
    return figure


def _calibration(diagnosis: Diagnosis) -> Figure:
    figure, axes = style.figure(width=4.5, height=4)
    beliefs, shares, _ = zip(*diagnosis.calibration, strict=True)
    axes.plot([0, 1], [0, 1], color=style.GREY, linestyle=":")
    axes.plot(beliefs, shares, **style.series(0, marker=True))
    axes.set(xlabel="belief", ylabel="share of steps in intrusion")
    return figure


def write_budget_report(path: str | Path, budgeted: Budgeted) -> None:
    record = budgeted.record
    facts = {
        "Budget": budgeted.policy.provenance["false_stops"],
        "Held-out quiet days": record.days,
        "False stops in them": budgeted.belief.false_stops,
    }
    caption = "The mean delay for the weakest added attack on each channel, at each level of the two rules."
    sections = [
        Section("Budget", [Facts(facts), budget_summary(budgeted)]),
        Section("Added attacks", [Table(*delay_table(budgeted)), Plot("trade-off", _trade_off(budgeted), caption)]),
        Section("What is assumed", budgeted.assumptions),
    ]
    write_report(path, "A budget of false stops", sections)


def _trade_off(budgeted: Budgeted) -> Figure:
    record, minutes = budgeted.record, budgeted.policy.model.provenance["step_seconds"] / 60
    weakest = [at for at, (_, rate) in enumerate(record.attacks) if rate == record.attacks[0][1]]
    figure, panels = style.figure(1, len(weakest), squeeze=False, sharey=True)
    for axes, attack in zip(panels[0], weakest, strict=True):
        for at, (name, curve) in enumerate((("ours", record.belief), ("count threshold", record.count))):
            rates, delays = (np.array(curve.false_stops) + 1) / record.days, np.array(curve.delays[attack]) * minutes
            axes.plot(rates, delays, label=name, **style.series(at, marker=True))
        axes.axvline(budgeted.a_day, color=style.GREY, linestyle=":", label="budget")
        axes.set(xscale="log", xlabel="false stops a day\n{}, {} a minute".format(*record.attacks[attack]))
    panels[0, 0].set_ylabel("delay in minutes")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper left", ncols=3, frameon=False)
    return figure
