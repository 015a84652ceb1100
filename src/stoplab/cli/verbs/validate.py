from typing import Annotated

import typer

import stoplab
from stoplab.cli import output
from stoplab.cli.options import Json


def command(
    file: Annotated[str, typer.Argument(help="A lab, attacker, model, policy, MDP or trace.")],
    as_json: Json = False,
) -> None:
    """Check a file without running anything."""
    kind, summary = stoplab.validate(file)
    output.result(as_json, {"ok": True, "kind": kind, "summary": summary}, f"{file} is a valid {kind}: {summary}.")
