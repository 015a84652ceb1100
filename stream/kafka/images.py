"""The Spark job as files, and the image that holds it with Kafka and Spark."""

from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from stoplab.common import engine
from stoplab.common.bundled import files_in, source_files
from stoplab.protos import events_pb2

NAME = "stoplab-stream"
FOLDER = Path(__file__).parent
JOB_MODULES = ("common.priorities", "stream.contract")
# What the build runs against the job.
REHEARSED = (
    "common.errors",
    "protos.events_pb2",
    "stream.steps",
    "stream.tally",
    *(f"stream.kafka.{name}" for name in ("access", "probe", "publisher", "reader", "topics")),
)


def job_files() -> dict[str, bytes]:
    """All that spark-submit needs, by path. The entry is job.py."""
    protos = FileDescriptorSet()
    events_pb2.DESCRIPTOR.CopyToProto(protos.file.add())
    return {"job.py": (FOLDER / "job.py").read_bytes(), "events.desc": protos.SerializeToString()} | source_files(
        JOB_MODULES
    )


def build(say: engine.Say = engine.quiet) -> str:
    """The image's tag, after building it if it is missing."""
    job = {f"job/{name}": content for name, content in (job_files() | source_files(REHEARSED)).items()}
    tag = engine.build_image(NAME, files_in(FOLDER / "image") | job, say)
    with engine.explained("tag the image"):
        engine.client().api.tag(tag, NAME, "latest")  # the name that docker-compose.yml uses when run by hand
    return tag
