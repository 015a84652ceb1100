import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import stoplab
from stoplab.cli import output
from stoplab.cli.options import Json, Policies, Seed


def command(
    traces: Annotated[list[Path] | None, typer.Argument(metavar="[TRACE]...", help="Traces to examine.")] = None,
    policy: Policies = None,
    model: Annotated[str | None, typer.Option(help="A model file or a bundled name. [default: the policy's]")] = None,
    name: Annotated[str | None, typer.Option(help="Open on this running lab.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port on 127.0.0.1; 0 takes a free one.")] = 0,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Examine a policy step by step in the browser.

    Prints an address and serves it until Ctrl-C. The page shows the simulator, the traces given and the running labs,
    which it only observes.
    """
    dashboard = stoplab.serve_dashboard(
        traces or (), model=model, policies=policy or (), lab=name, port=port, seed=seed
    )
    with dashboard as url, suppress(KeyboardInterrupt):
        output.result(as_json, {"url": url}, url)
        output.say("Open that address in a browser, and keep it to yourself. Ctrl-C ends the dashboard.")
        while True:
            time.sleep(3600)  # on Windows, Ctrl-C ends a sleep, but not a wait for a lock
