"""The model file."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

from stoplab.common.bundled import locate
from stoplab.common.documents import MAX_BYTES, MAX_VALUES, Document, read_document
from stoplab.common.errors import StoplabError
from stoplab.common.files import write_text
from stoplab.common.version import VERSION
from stoplab.defender.problem.model import Model, Rewards
from stoplab.defender.problem.observations import (
    MAX_COUNT,
    STATES,
    Channel,
    Floats,
    InvalidModel,
    Observations,
    Regimes,
    place_of,
)

FORMAT = 1


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number.")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _rows(value: Any) -> Any:
    """A single list stands for one row. It is checked first, so that an error names its place as it was written."""
    single = isinstance(value, list) and not (value and isinstance(value[0], list))
    return [_ROW.validate_python(value)] if single else value


Number = Annotated[float, BeforeValidator(_not_a_switch), Field(allow_inf_nan=False)]
_ROW = TypeAdapter(list[Number])
Whole = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=0, le=MAX_COUNT)]
Rows = Annotated[list[list[Number]], BeforeValidator(_rows)]
ByStopsLeft = Annotated[list[Number], BeforeValidator(_listed)]


class FileSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)


class _Distributions(FileSection):
    no_intrusion: Rows
    intrusion: Rows


class _Channel(_Distributions):
    edges: list[Whole] | None = None
    after_stops: list[_Distributions] = []


class _Regimes(FileSection):
    initial: list[Number]
    quiet: Rows
    onset: Rows
    intrusion: Rows


class _ByState(FileSection):
    no_intrusion: ByStopsLeft
    intrusion: ByStopsLeft


class _RewardTable(FileSection):
    keep_on: _ByState = Field(alias="continue")
    stop: _ByState


class _Rewards(FileSection):
    stop: Number | None = None
    service: Number | None = None
    intrusion: Number | None = None
    false_stop: Number | None = None
    table: _RewardTable | None = None


class ModelSection(FileSection):
    format: Whole = FORMAT
    provenance: dict[str, Any] = {}
    intrusion_probability: Number
    stops: Whole
    discount: Number = 1.0
    rewards: _Rewards
    regimes: _Regimes | None = None
    observations: dict[str, _Channel]


def load_model(source: str | Path) -> Model:
    """Read a bundled model by its name, or a model file."""
    document = read_versioned(locate("model", source))
    if "rule" in document.data:
        raise StoplabError(f"{source} is a policy, and a model is needed here.")
    return build_model(document, document.parse(ModelSection))


def save_model(model: Model, path: str | Path) -> None:
    write_versioned(path, describe_model(model))


def read_versioned(path: Path) -> Document:
    document = read_document(path)
    version = document.data.get("format", FORMAT)
    if version not in (FORMAT, str(FORMAT)):
        problem = f"this Stoplab reads format {FORMAT}, not {version}. Upgrade it if a newer release wrote the file."
        raise document.error(["format"], problem)
    return document


class _Dumper(yaml.CSafeDumper):
    """Writes NumPy's values, tuples and paths as plain YAML."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _kind in (np.generic, np.ndarray):
    _Dumper.add_multi_representer(_kind, lambda dumper, value: dumper.represent_data(np.asarray(value).tolist()))
_Dumper.add_multi_representer(Path, lambda dumper, value: dumper.represent_data(str(value)))


def write_versioned(path: str | Path, content: dict[str, Any]) -> None:
    provenance = {"version": VERSION, **content.get("provenance", {})}
    whole = {"format": FORMAT, "provenance": provenance} | content | {"provenance": provenance}
    text = yaml.dump(whole, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=116, allow_unicode=True)
    if len(text) > MAX_BYTES or text.count(",") + 3 * text.count("\n") > MAX_VALUES:
        raise StoplabError(f"The model is too large to be read back from {path}. Give its channels fewer bins.")
    write_text(path, text)


def build_model(document: Document, section: ModelSection, within: Sequence[str] = ()) -> Model:
    try:
        regimes = Regimes()
        if section.regimes:
            transitions = section.regimes
            matrices = [
                _matrix(getattr(transitions, name), ["regimes", name]) for name in ("quiet", "onset", "intrusion")
            ]
            regimes = Regimes(transitions.initial, *matrices)
        channels = tuple(_channel(name, each, regimes) for name, each in section.observations.items())
        return Model(
            Observations(channels, regimes),
            section.intrusion_probability,
            section.stops,
            section.discount,
            _rewards(section.rewards, section.stops),
            section.provenance,
        )
    except InvalidModel as invalid:
        raise document.error([*within, *invalid.place], invalid.problem) from None


def _matrix(rows: list[list[float]], place: Sequence[str | int]) -> Floats:
    if len(set(map(len, rows))) != 1:
        raise InvalidModel(place, "its rows must all have the same length.")
    return np.array(rows)


def _channel(name: str, section: _Channel, regimes: Regimes) -> Channel:
    length = len(section.no_intrusion[0])
    table = []
    for taken, variant in enumerate([section, *section.after_stops]):
        for state, size in zip(STATES, regimes.sizes, strict=True):
            place = place_of(name, taken, state)
            rows = _matrix(getattr(variant, state), place)
            if len(rows) != size:
                raise InvalidModel(place, f"has {len(rows)} lists. Give one for each of this state's {size} regimes.")
            if rows.shape[1] != length:
                problem = f"has {rows.shape[1]} probabilities and no_intrusion has {length}. Give both the same length."
                raise InvalidModel(place, problem)
            table.append(rows)
    return Channel(name, np.vstack(table).reshape(len(table) // 2, sum(regimes.sizes), length), section.edges)


def _rewards(section: _Rewards, stops: int) -> Rewards | Floats:
    given = section.model_dump(exclude_none=True, exclude={"table"})
    if section.table is None:
        if missing := [key for key in ("stop", "service", "intrusion") if key not in given]:
            raise InvalidModel(["rewards", missing[0]], "is missing. Give stop, service and intrusion, or a table.")
        return Rewards(**given)
    if given:
        raise InvalidModel(["rewards", next(iter(given))], "cannot stand beside a table. Remove one of the two.")
    rows = []
    for state in STATES:
        for action, by_state in (("continue", section.table.keep_on), ("stop", section.table.stop)):
            rows.append(row := getattr(by_state, state))
            if len(row) not in (1, stops):
                problem = f"has {len(row)} rewards. Give one, or one for each of the {stops} stops."
                raise InvalidModel(["rewards", "table", action, state], problem)
    return np.reshape(np.broadcast_arrays(*rows, np.empty(min(stops, MAX_VALUES)))[:4], (2, 2, -1))


def describe_model(model: Model) -> dict[str, Any]:
    """The content of a model's file."""
    observations = model.observations

    def by_state(table: Floats) -> dict[str, Floats]:
        parts = np.split(table, [observations.regimes.sizes[0]])
        return {state: rows[0] if len(rows) == 1 else rows for state, rows in zip(STATES, parts, strict=True)}

    def describe(channel: Channel) -> dict[str, Any]:
        first, *later = map(by_state, channel.table)
        binned = channel.edges[-1] >= len(channel.edges)
        return ({"edges": channel.edges} if binned else {}) | first | ({"after_stops": later} if later else {})

    rewards: dict[str, Any]
    if isinstance(model.rewards, Rewards):
        rewards = asdict(model.rewards)
    else:
        actions = zip(("continue", "stop"), model.reward_table.swapaxes(0, 1), strict=True)
        rewards = {"table": {action: dict(zip(STATES, rows, strict=True)) for action, rows in actions}}
    return {
        "provenance": dict(model.provenance),
        "intrusion_probability": model.intrusion_probability,
        "stops": model.stops,
        "discount": model.discount,
        "rewards": rewards,
        **({} if observations.memoryless else {"regimes": asdict(observations.regimes)}),
        "observations": {channel.name: describe(channel) for channel in observations.channels},
    }
