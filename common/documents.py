"""Reading the text and YAML files that users write, with errors that name the place in the file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from stoplab.common.errors import StoplabError, choices

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # with every alias written out

# What YAML's own messages do not name, and an editor does not show.
_SLIPS = {
    "\t": "There is a tab here: indent with spaces.",
    "\xa0": "There is a no-break space here or just above: retype it as a plain space.",
    "```": "Remove the Markdown fence (```).",
}

Place = Sequence[str | int]
Schema = TypeVar("Schema", bound=BaseModel)


class Misplaced(ValueError):
    """Raised by a schema's validator to blame a place below the value that it checks."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = tuple(place)


@dataclass(frozen=True)
class Document:
    path: Path
    data: dict[str, Any]
    root: yaml.Node

    def error(self, place: Place, message: str) -> StoplabError:
        """An error about the value at `place`, such as ``("hosts", "web", "segment")``."""
        node, line = self.root, self.root.start_mark.line
        for part in place:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(part):
                        node, line = value, key.start_mark.line
                        break
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
        return StoplabError(f"{self.path}, line {line + 1}: {field + ': ' if field else ''}{message}")

    def parse(self, schema: type[Schema]) -> Schema:
        try:
            return schema.model_validate(self.data, context={"folder": self.path.resolve().parent})
        except ValidationError as invalid:
            # A misspelt key is also a missing one, and the misspelling is the cause.
            problem = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
            place = tuple(part for part in problem["loc"] if part != "[key]")
            cause = problem.get("ctx", {}).get("error")
            if problem["type"] == "extra_forbidden":
                message = f"unknown key. {choices(str(place[-1]), _keys_beside(schema, place))}"
            elif isinstance(cause, Misplaced):
                place, message = place + cause.place, str(cause)
            else:
                message = str(cause) if isinstance(cause, ValueError) else problem["msg"] + "."
            raise self.error(place, message) from None


def read_limited(path: Path, limit: int, kind: str) -> bytes:
    """The bytes of a user's file, or an error if there are more than `limit`."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise StoplabError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > limit:
        raise StoplabError(f"{path} is over the limit of {limit >> 20} MiB for {kind}.")
    return content


def read_text(path: Path, limit: int, kind: str) -> str:
    try:
        return read_limited(path, limit, kind).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise StoplabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_document(path: str | Path) -> Document:
    path = Path(path)
    content = read_limited(path, MAX_BYTES, "a YAML file")
    try:
        _check_shape(content)
        loader = yaml.CSafeLoader(content)
        root = loader.get_single_node()
        data = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        near = b"".join(content.split(b"\n")[max(line - 3, 0) : line])
        hints = "".join(f" {hint}" for slip, hint in _SLIPS.items() if slip.encode() in near)
        raise StoplabError(f"{path}, line {line}: {problem}.{hints}") from None
    except yaml.YAMLError:
        raise StoplabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise StoplabError(f"{path} has a value that cannot be read: {error}.") from None
    if root is None or not isinstance(data, dict):
        raise StoplabError(f"{path} should be a YAML file of 'key: value' lines.")
    return Document(path, data, root)


@dataclass
class _Open:
    """A list or mapping that the parser is inside."""

    anchor: str | None
    values_before: int
    keys: set[str] | None
    children: int = 0


def _check_shape(content: bytes) -> None:
    """Refuse repeated keys, which YAML would drop silently, and depth or aliases that would exhaust the machine."""
    stack: list[_Open] = []
    sizes: dict[str | None, int] = {}
    values = 0
    for event in yaml.parse(content, Loader=yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            sizes[done.anchor] = values - done.values_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        problem = None
        if stack and (keys := stack[-1].keys) is not None:
            stack[-1].children += 1
            if stack[-1].children % 2 and isinstance(event, yaml.ScalarEvent):
                if event.value in keys:
                    problem = f"'{event.value}' is a duplicate name. Rename or remove one of the two"
                keys.add(event.value)
        if isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = MAX_VALUES  # until it closes, an alias to it is endless
            stack.append(_Open(event.anchor, values, set() if isinstance(event, yaml.MappingStartEvent) else None))
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(stack) > MAX_DEPTH:
            problem = f"nested deeper than the limit of {MAX_DEPTH} levels"
        elif values > MAX_VALUES:
            problem = f"over the limit of {MAX_VALUES:,} values, with aliases written out"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


def _keys_beside(schema: type[BaseModel], place: Place) -> list[str]:
    """The keys that the schema allows in the mapping that holds `place`."""
    whole = schema.model_json_schema()

    def resolve(part: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in part:
            return resolve(whole["$defs"][part["$ref"].rpartition("/")[2]])
        options = [resolve(option) for option in part.get("anyOf", [])]
        return next((option for option in options if option.get("type") in ("object", "array")), part)

    here = resolve(whole)
    for key in place[:-1]:
        inner = [here.get("properties", {}).get(key), here.get("items"), here.get("additionalProperties")]
        inner += here.get("patternProperties", {}).values()
        here = resolve(next((part for part in inner if isinstance(part, dict)), here))
    return list(here.get("properties", {}))
