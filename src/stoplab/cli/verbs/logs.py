from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import HostName, Json, Name


def command(
    host: HostName,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of the last lines.")] = 200,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
    name: Name = "default",
    as_json: Json = False,
) -> None:
    """Print a host's log. The gateway's has the IDS's alerts."""
    from stoplab.common import engine
    from stoplab.common.errors import StoplabError
    from stoplab.emulation import containers

    if follow and as_json:
        raise StoplabError("--json prints one object, so it cannot --follow.")
    container = containers.find_node(name, host).id
    if follow:
        for chunk in engine.client().api.logs(container, tail=lines, stream=True, follow=True):
            print(output.printable(chunk.decode(errors="replace"), "\n\t"), end="", flush=True)
    else:
        text = containers.log_tail(container, lines)
        output.result(as_json, {"host": host, "lines": text.splitlines()}, output.printable(text, "\n\t"))
