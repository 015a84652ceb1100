from dataclasses import asdict
from typing import Annotated

import typer

import stoplab
from stoplab.cli import output
from stoplab.cli.options import ATTACKER_HELP, Json, Name, Seed


def command(
    attacker: Annotated[str, typer.Argument(help=ATTACKER_HELP)],
    name: Name = "default",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run an attacker's list of actions once, undefended."""
    described = stoplab.load_attacker(attacker)
    with stoplab.attach(name) as running:
        outcomes = stoplab.attack(running, described, seed=seed, say=output.say)
    last = outcomes[-1]
    text = f"Compromised: {', '.join(last.compromised) or 'nothing'}."
    text += f" Administrator on: {', '.join(last.administered)}." if last.administered else ""
    values = {"attacker": described.name, "actions": [asdict(outcome) for outcome in outcomes]}
    output.result(as_json, values | {"compromised": last.compromised, "administered": last.administered}, text)
