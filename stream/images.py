"""The Spark job as files, and the image that holds it with Kafka and Spark."""

from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from stoplab import engine, errors
from stoplab.protos import events_pb2

NAME = "stoplab-stream"
FOLDER = Path(__file__).parent
REHEARSED = (
    "access",
    "brokered",
    "probe",
    "publisher",
    "steps",
    "tally",
    "topics",
)  # what the build runs against the job


def job_files() -> dict[str, bytes]:
    """All that spark-submit needs, by path. The entry is job.py."""
    protos = FileDescriptorSet()
    events_pb2.DESCRIPTOR.CopyToProto(protos.file.add())
    return {
        "job.py": (FOLDER / "job.py").read_bytes(),
        "events.desc": protos.SerializeToString(),
        "stoplab/stream/contract.py": (FOLDER / "contract.py").read_bytes(),
    }


def build(say: engine.Say = engine.quiet) -> str:
    """The image's tag, after building it if it is missing."""
    sources = {f"job/stoplab/stream/{name}.py": FOLDER / f"{name}.py" for name in REHEARSED}
    sources |= {
        f"job/{module.__name__.replace('.', '/')}.py": Path(str(module.__file__)) for module in (errors, events_pb2)
    }
    context = FOLDER / "image"
    sources |= {path.relative_to(context).as_posix(): path for path in context.rglob("*") if path.is_file()}
    files = {name: path.read_bytes() for name, path in sources.items()}
    tag = engine.build_image(NAME, files | {f"job/{name}": content for name, content in job_files().items()}, say)
    with engine.explained("tag the image"):
        engine.client().api.tag(tag, NAME, "latest")  # the name that docker-compose.yml uses when run by hand
    return tag
