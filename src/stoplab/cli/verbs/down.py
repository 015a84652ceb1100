import time
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, Name


def command(
    name: Name = "default",
    everything: Annotated[bool, typer.Option("--all", help="Remove all your labs, and Kafka and Spark.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a lab, however far it had started."""
    from stoplab.emulation.teardown import down

    began = time.perf_counter()
    removed = down(None if everything else name)
    nothing = "No lab is running." if everything else f"No lab named '{name}' is running."
    text = f"Removed: {', '.join(removed)}." if removed else nothing
    output.result(as_json, {"removed": removed, "seconds": time.perf_counter() - began}, text)
