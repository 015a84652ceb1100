"""The description of an attacker: a list of typed actions, which name the lab's hosts and never an address."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, GetJsonSchemaHandler, model_validator

from stoplab.common.bundled import locate
from stoplab.common.documents import Misplaced, read_document
from stoplab.common.errors import StoplabError, choices
from stoplab.emulation.topology import Chance, Lab, Name, Strict
from stoplab.protos import agent_pb2

METHODS = {"exploit": ("command_injection", "header_injection"), "backdoor": ("key", "web_shell")}
OPTIONS = {
    "wait": set(),
    "ping_scan": {"host"},
    "port_scan": {"host"},
    "guess": {"host", "tries", "user", "passwords"},
    "exploit": {"host", "method"},
    "sql_injection": {"host"},
    "login": {"host"},
    "backdoor": {"host", "method"},
    "escalate": {"host"},
    "request": {"host", "port", "path"},
    "any_order": {"actions"},
}
Word = Annotated[str, Field(min_length=1, max_length=100, coerce_numbers_to_str=True)]


class Action(Strict):
    """An action's name alone, or a mapping with `do` and its options."""

    do: str = Field(description=f"One of: {', '.join(OPTIONS)}.")
    host: Name | None = None
    method: Literal["command_injection", "header_injection", "key", "web_shell"] | None = None
    tries: int = Field(default=4, ge=1, le=100)
    user: Word = "guest"
    passwords: tuple[Word, ...] = Field(default=(), max_length=1000)
    port: int = Field(default=80, ge=1, le=65535)
    path: str = Field(default="/", pattern=r"^/[!-~]*$", max_length=2000)
    actions: tuple["Action", ...] = Field(default=(), max_length=1000)

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        definition = handler.resolve_ref_schema(schema)
        if "anyOf" not in definition:
            mapping = dict(definition)
            definition.clear()
            definition["anyOf"] = [mapping, {"enum": list(OPTIONS)}]
        return schema

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"do": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        if self.do not in OPTIONS:
            raise ValueError(f"there is no action '{self.do}'. {choices(self.do, OPTIONS)}")
        for option in sorted(self.model_fields_set - OPTIONS[self.do] - {"do"}):
            raise Misplaced([option], f"{self.do} does not take this option.")
        if self.method and self.method not in METHODS[self.do]:
            raise Misplaced(["method"], f"choose {' or '.join(METHODS[self.do])}.")
        if self.do == "request" and not self.host:
            raise ValueError("a request needs a host.")
        if self.do == "any_order" and (not self.actions or any(inner.actions for inner in self.actions)):
            raise ValueError("any_order needs a plain list under 'actions'.")
        return self


class Attacker(Strict):
    name: Name
    stops: int = Field(
        default=1, ge=1, le=7, description="How many stops cut it off: the default for models of its traces."
    )
    pause: Chance = Field(default=0, description="The chance of idling for a step after an action, again and again.")
    moves: bool = Field(default=False, description="Whether it takes another of its addresses when it is shut out.")
    actions: tuple[Action, ...] = Field(min_length=1, max_length=1000)

    def script(self, lab: Lab, first_step: int, seed: int, repeats: bool) -> agent_pb2.Script:
        stages = [action.actions or (action,) for action in self.actions]
        for host in sorted({action.host for stage in stages for action in stage if action.host} - lab.hosts.keys()):
            raise StoplabError(f"The attacker {self.name} names '{host}', not a host here. {choices(host, lab.hosts)}")
        return agent_pb2.Script(
            stages=[agent_pb2.Script.Stage(actions=map(_message, stage)) for stage in stages],
            pause=self.pause,
            moves=self.moves,
            repeats=repeats,
            first_step=first_step,
            seed=seed,
        )


def _message(action: Action) -> agent_pb2.Action:
    return agent_pb2.Action(kind=agent_pb2.Action.Kind.Value(action.do), **action.model_dump(exclude={"do", "actions"}))


def load_attacker(name: str | Path | Attacker) -> Attacker:
    """A bundled attacker, or an attacker's file."""
    return name if isinstance(name, Attacker) else read_document(locate("attacker", name)).parse(Attacker)
