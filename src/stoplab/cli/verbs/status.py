from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Json


def command(
    name: Annotated[str | None, typer.Option(help="Show only this lab.")] = None,
    as_json: Json = False,
) -> None:
    """Show your labs, and what is wrong with any."""
    from stoplab.emulation.health import lab_status
    from stoplab.emulation.running import lab_names

    labs = [lab_status(each) for each in lab_names() if name in (None, each)]
    lines = []
    for lab in labs:
        lines.append(f"{lab['name']}: {'ready' if lab['ready'] else 'NOT READY'}")
        if "lab" in lab:
            lines.append("  {lab}, {ids}, {pipeline} pipeline, steps of {step_seconds:g} s".format(**lab))
            lines.append(f"  hosts: {', '.join(lab['hosts'])}")
        if "stops" in lab:
            lines.append(f"  stops in force: {', '.join(lab['stops']) or 'none'}")
            lines.append(f"  compromised: {', '.join(lab['compromised']) or 'none'}")
        lines += [f"  {problem}" for problem in lab["problems"]]
    output.result(as_json, {"labs": labs}, "\n".join(lines) or "No lab is running. Start one with 'stoplab up'.")
