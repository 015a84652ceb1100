"""The ``stoplab`` command."""

import atexit
import errno
import gc
import importlib
import os
import pkgutil
import signal
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

import stoplab
from stoplab.cli import verbs
from stoplab.common.errors import StoplabError

# What the system says of a user's path or disk. Any other OSError is a fault of Stoplab's, and keeps its traceback.
_BAD_PATH = (errno.ENAMETOOLONG, errno.ELOOP, errno.EACCES)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    # Importing Numba and SciPy makes many objects that all live on. Searching them for garbage, as they are made and
    # again at the exit, would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` cleans up as Ctrl-C does
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal cannot show
    try:
        application()(prog_name="stoplab")
    except StoplabError as error:
        print(f"Error: {error}", file=sys.stderr)
    except OSError as error:
        if error.errno not in _NO_ROOM and not (error.filename and error.errno in _BAD_PATH):
            raise
        print(f"Error: Cannot use {error.filename or 'the output'}: {error.strerror}.", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python fails again as it flushes stdout at its exit
    sys.exit(2)  # the application exits by itself unless it fails
