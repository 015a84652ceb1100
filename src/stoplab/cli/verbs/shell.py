import os
import shutil
import sys
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import HostName, Json, Name
from stoplab.common.errors import StoplabError


def command(
    host: HostName,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this command in place of a shell.")
    ] = None,
    user: Annotated[str, typer.Option(help="The account inside the host.")] = "root",
    name: Name = "default",
    as_json: Json = False,
) -> None:
    """Open a shell in one of a lab's containers, or run a command there."""
    from stoplab.emulation import containers

    if as_json:
        if not words:
            raise StoplabError(f"--json needs a command, as in: stoplab shell {host} --json -- ip route")
        done = containers.execute(name, host, words, user)
        output.result(True, {"exit_code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}, "")
        raise typer.Exit(done.returncode)
    container = containers.running_node(name, host)
    if not shutil.which("docker"):
        raise StoplabError("A shell needs the docker command. Install docker-cli or docker.io.")
    terminal = ["--tty"] if sys.stdin.isatty() and sys.stdout.isatty() else []
    words = words or ["sh", "-c", "exec $(command -v bash || echo sh)"]
    os.execvp("docker", ["docker", "exec", "--interactive", *terminal, f"--user={user}", container, *words])
