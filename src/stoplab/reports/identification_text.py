"""What the terminal and the reports both say about a model or a budget. It needs no Matplotlib."""

from stoplab.defender.evaluation.budget import Budgeted, BudgetedRule
from stoplab.defender.identification.choice import Choice
from stoplab.defender.identification.diagnostics import Diagnosis
from stoplab.defender.identification.kinds import KINDS
from stoplab.defender.problem.model import Model

Rows = tuple[list[str], list[list[str]]]


def summary(model: Model, choice: Choice) -> list[str]:
    facts, kind = model.provenance["identification"], choice.design.kind
    lines = [
        f"Fitted to {facts['quiet_steps']:,} quiet steps and {facts['intrusion_steps']:,} of intrusion.",
        f"The kind is {kind} ({KINDS[kind]}), because {choice.reason}.",
        f"p is {model.intrusion_probability:.3g}, from {facts['intrusion_probability_from']}.",
    ]
    if facts.get("unlabelled_taken_as_quiet"):
        lines.append("A trace had no labels, and is taken to hold no intrusion.")
    if not facts["intrusion_steps"]:
        lines.append("No intrusion was seen, so one is assumed to add a steady rate of counts, or a flood of them.")
    if "quiet_days" in model.provenance:
        days = model.provenance["quiet_days"]["days"]
        lines.append(f"`solve --false-stops` can calibrate a budget on {days:.3g} held-out quiet days.")
    return lines


def channel_table(diagnosis: Diagnosis) -> Rows:
    header = ["channel", "KL (nats)", "TP2"]
    rows = [[each.name, f"{each.kl:.3f}", "yes" if each.tp2 else "no"] for each in diagnosis.channels]
    if diagnosis.autocorrelation is not None:
        header += ["autocorrelation", "in the model"]
        for row, pair in zip(rows, diagnosis.autocorrelation[:, :, 0].T, strict=True):
            row += [f"{value:.2f}" for value in pair]
    return header, rows


def budget_summary(budgeted: Budgeted) -> str:
    belief, count = budgeted.belief, budgeted.count
    return (
        f"Stop at a belief of {belief.level:.12g}. False stops in {budgeted.record.days:.1f} held-out quiet days: "
        f"{belief.false_stops}. The count threshold for the same budget is {count.level:g} a step, on the sum of the "
        f"channels. Its false stops: {count.false_stops}."
    )


def delay_table(budgeted: Budgeted) -> Rows:
    def cells(setting: BudgetedRule, attack: int) -> list[str]:
        found = setting.found[attack]
        return [f"{setting.minutes[attack]:.1f}" if found else "never", f"{found:.0%}"]

    rows = [
        [channel, str(rate), *cells(budgeted.belief, attack), *cells(budgeted.count, attack)]
        for attack, (channel, rate) in enumerate(budgeted.record.attacks)
    ]
    return ["attack on", "alerts a minute", "our delay (min)", "found", "threshold's delay (min)", "found"], rows
