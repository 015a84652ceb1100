"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Seed of the random numbers.")]
Name = Annotated[str, typer.Option(help="Name of the running lab.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or a bundled model's name.")]
PolicyOut = Annotated[Path | None, typer.Option("--out", help="Write the policy to this file.")]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Zone of times that name none: Europe/Stockholm, +02:00, UTC or local."),
]
Columns = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Columns of a CSV log with no header, as in timestamp,priority,msg.")
]
