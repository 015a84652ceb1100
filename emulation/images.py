"""The lab's image: Debian's daemons, and the part of Stoplab that runs inside containers."""

from pathlib import Path

from stoplab.common import engine
from stoplab.common.bundled import files_in, source_files

CONTEXT = Path(__file__).with_name("image")
# The modules that the agents import. None of them may need NumPy or the command line: they start in every host.
GUEST_MODULES = (
    "common.priorities",
    "protos.agent_pb2",
    "protos.agent_pb2_grpc",
    "protos.events_pb2",
    "sensors.alerts",
    "sensors.logins",
    "stream.contract",
    "stream.steps",
    "stream.tally",
    "stream.kafka.access",
    "stream.kafka.publisher",
    "emulation.layout",
    *(f"emulation.guest.{path.stem}" for path in Path(__file__).with_name("guest").glob("*.py")),
)


def lab_image(say: engine.Say = engine.quiet) -> str:
    return engine.build_image("stoplab-lab", files_in(CONTEXT) | source_files(GUEST_MODULES), say)
