from pathlib import Path
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, Overwrite


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
    source: Annotated[str, typer.Option("--from", metavar="LAB", help="The lab to start from.")] = "small",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Start a lab of your own: its topology, an attacker and a rule file."""
    from stoplab.emulation.scaffold import init

    files = init(folder, source, overwrite)
    text = f"Edit them, then run: stoplab up {folder / 'lab.yaml'}"
    output.result(as_json, {"lab": folder / "lab.yaml", "files": files}, *(f"Wrote {file}" for file in files), text)
