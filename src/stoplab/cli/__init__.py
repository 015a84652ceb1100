"""The ``stoplab`` command."""

import importlib
import pkgutil
import signal
import sys
from io import TextIOWrapper
from typing import Annotated, cast

import typer

import stoplab
from stoplab.cli import verbs
from stoplab.common.errors import StoplabError


def _version(asked: bool) -> None:
    if asked:
        print(f"stoplab {stoplab.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Intrusion prevention through optimal stopping: emulate a network, learn when to stop an attacker, and do it."""


def application() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for verb in pkgutil.iter_modules(verbs.__path__):
        app.command(verb.name)(importlib.import_module(f"{verbs.__name__}.{verb.name}").command)
    return app


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` cleans up as Ctrl-C does
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # names that the terminal cannot show
    try:
        application()(prog_name="stoplab")
    except StoplabError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
