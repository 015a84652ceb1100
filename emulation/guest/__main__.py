"""Start the agent that this container was set up for."""

import base64
import gc
import importlib
import os
import threading
import traceback
from pathlib import Path

from stoplab.protos.agent_pb2 import Setup


def _die(failure: threading.ExceptHookArgs) -> None:
    """An agent with a dead thread would look alive and report calm."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


gc.disable()  # while the imports run, which make no garbage and most of a lab's start-up time
threading.excepthook = _die
setup = Setup.FromString(base64.b64decode(os.environ.pop("STOPLAB_SETUP")))
names = {"localhost": "127.0.0.1", setup.node: "127.0.0.1", **setup.names}
Path("/etc/hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
Path("/etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
role = importlib.import_module(f"stoplab.emulation.guest.{setup.role}")
gc.freeze()
gc.enable()
getattr(role, f"{setup.role.title()}Agent")(setup).serve()
