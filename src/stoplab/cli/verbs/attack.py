from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import ATTACKER_HELP, Json, Name, Seed


def command(
    attacker: Annotated[str, typer.Argument(help=ATTACKER_HELP)],
    name: Name = "default",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run an attacker's list of actions once, undefended."""
    from dataclasses import asdict

    from stoplab.emulation.attackers import load_attacker
    from stoplab.emulation.running import attach
    from stoplab.experiments.attack import attack

    described = load_attacker(attacker)
    with attach(name) as running:
        outcomes = attack(running, described, seed=seed, say=output.say)
    last = outcomes[-1]
    text = f"Compromised: {', '.join(last.compromised) or 'nothing'}."
    text += f" Administrator on: {', '.join(last.administered)}." if last.administered else ""
    values = {"attacker": described.name, "actions": [asdict(outcome) for outcome in outcomes]}
    output.result(as_json, values | {"compromised": last.compromised, "administered": last.administered}, text)
