"""A trace's format version and provenance, which sit beside a CSV file and inside a Parquet file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from stoplab.common.errors import StoplabError
from stoplab.common.files import write_text
from stoplab.common.version import VERSION

FORMAT = 1


class _Meta(msgspec.Struct):
    format: int
    provenance: Any = {}


class _Provenance(msgspec.Struct):
    """The keys that are computed with. Any others pass through."""

    step_seconds: Annotated[float, msgspec.Meta(gt=0)] | None = None
    intrusion_probability: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


def meta_path(trace_path: str | Path) -> Path:
    return Path(f"{trace_path}.meta.json")


def encode_meta(provenance: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, "provenance": {"version": VERSION, **provenance}}, indent=1) + "\n"


def decode_meta(content: bytes, path: Path) -> dict[str, Any]:
    """The provenance that `content`, read from `path`, holds."""
    try:
        meta = msgspec.convert(json.loads(content), _Meta)
        if meta.format > FORMAT:
            raise StoplabError(f"{path} has trace format {meta.format}; this release reads {FORMAT}. Upgrade Stoplab.")
        msgspec.convert(meta.provenance, _Provenance)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise StoplabError(f"{path} has damaged provenance: {error}. Fix or remove it.") from None
    return dict(meta.provenance)


def write_meta(trace_path: str | Path, provenance: Mapping[str, Any]) -> None:
    write_text(meta_path(trace_path), encode_meta(provenance))


def read_meta(trace_path: Path) -> dict[str, Any]:
    path = meta_path(trace_path)
    return decode_meta(path.read_bytes(), path) if path.exists() else {}
