"""``stoplab identify``"""

import time
from pathlib import Path
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, Overwrite
from stoplab.files import refuse_overwrite


def command(
    traces: Annotated[list[Path], typer.Argument(metavar="TRACE...")],
    out: Annotated[Path, typer.Option(help="Write the model to this file.")],
    stops: int = 1,
    kind: str = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a model to traces."""
    from stoplab.defender.identification.fitting import identify
    from stoplab.defender.model_file import save_model
    from stoplab.stream.trace import read_trace

    refuse_overwrite(out, overwrite)
    began = time.perf_counter()
    model = identify([read_trace(path) for path in traces], stops, kind=kind)
    save_model(model, out)
    values = model.provenance["identification"] | {"model": out, "seconds": time.perf_counter() - began}
    output.result(as_json, values, f"Wrote {out}.")
