"""The description of a lab, as its YAML file gives it. Nothing here touches Docker."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from stoplab.common.bundled import locate
from stoplab.common.documents import Misplaced, Place, read_document
from stoplab.common.errors import choices
from stoplab.emulation.layout import CLIENT_NETWORKS, HABITS, can_serve

RESERVED = frozenset({"attacker", "clients", "gateway", "hub", "ids", "localhost", "switch", "wiring"})
MAX_HOSTS = 200


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,29}", text):
        raise ValueError("a name is up to 30 lower-case letters, digits and hyphens, and begins with a letter.")
    return text


Name = Annotated[str, AfterValidator(_name)]
Chance = Annotated[float, Field(ge=0, lt=1)]
Service = Literal["ssh", "http", "dns", "ftp", "telnet", "smtp", "ntp", "snmp", "irc", "postgresql"]
Weakness = Literal["weak_password", "privilege_escalation", "command_injection", "header_injection", "sql_injection"]
StopName = Literal[
    "revoke", "blacklist", "drop_priority_1", "drop_priority_2", "drop_priority_3", "drop_priority_4", "block"
]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Bursts(Strict):
    """Spells of heavier loss: the bad state of a Gilbert-Elliott channel."""

    loss: float = Field(gt=0, le=1, description="The chance that a packet is lost during a burst.")
    share: float = Field(default=0.05, gt=0, le=0.5, description="The share of packets that travel during bursts.")
    packets: float = Field(default=100, ge=1, le=1e6, description="A burst's mean length.")


class Link(Strict):
    """What each direction of a link does to packets."""

    rate_mbit: float = Field(default=1000, ge=0.01, le=100_000)
    loss: Chance = 0
    bursts: Bursts | None = None
    delay_ms: float = Field(default=0, ge=0, le=10_000)
    jitter_ms: float = Field(default=0, ge=0, le=10_000)

    @model_validator(mode="after")
    def _jitter_within_delay(self) -> Self:
        if self.jitter_ms > self.delay_ms:
            raise Misplaced(["jitter_ms"], "jitter cannot exceed delay_ms.")
        return self


class Limits(Strict):
    cpus: float = Field(default=1.0, ge=0.01, le=1024)
    memory_mb: int = Field(default=256, ge=64, le=2**20)


class Segment(Strict):
    reached_from: tuple[str, ...] = Field(description="Who may open connections into it: outside, vpn or segments.")


class Host(Strict):
    segment: str
    services: tuple[Service, ...] = Field(default=(), description="A host on the lab's image also runs ssh.")
    weaknesses: tuple[Weakness, ...] = ()
    link: str = "internal"
    limits: Limits | None = None
    image: str | None = Field(
        default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$", description="An image of your own."
    )
    command: tuple[str, ...] | None = Field(default=None, description="Replaces the command of your own image.")
    environment: dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]] = {}

    @model_validator(mode="after")
    def _fits_its_image(self) -> Self:
        if self.image and self.weaknesses:
            raise Misplaced(["weaknesses"], "these are built into the lab's image. Your own image brings its own.")
        if not self.image and (self.command or self.environment):
            raise Misplaced(["command" if self.command else "environment"], "this needs an image of your own.")
        return self

    @property
    def listening(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.services if self.image else ("ssh", *self.services)))


class Population(Strict):
    share: float = Field(default=1, gt=0, description="Its weight among the arrivals.")
    origin: Literal["outside", "vpn"] = "outside"
    habits: dict[str, Annotated[float, Field(gt=0)]] = Field(
        min_length=1, description=f"Weights of what a client does in a step: {', '.join(HABITS)}."
    )


class Clients(Strict):
    arrivals: float = Field(default=2, ge=0, le=1000, description="Mean arrivals a step.")
    stay: float = Field(default=4, gt=0, le=1000, description="Mean stay, in steps.")
    typos: Chance = Field(default=0.2, description="The chance of mistyping a password.")
    load: Literal["steady", "daily", "bursty"] = "steady"
    peak: float = Field(default=3, ge=1, le=100, description="The busiest rate over the quietest.")
    period: float = Field(default=200, ge=10, description="Steps in a day, or on average from one burst to the next.")
    populations: dict[Name, Population] = Field(min_length=1, max_length=50)


class Flagging(Strict):
    """The blacklist takes each outside address with at least `alerts` severe alerts in the last `steps` steps."""

    alerts: int = Field(default=6, ge=1, le=10**6)
    steps: int = Field(default=60, ge=1, le=10**6)


class Rules(Strict):
    bundled: bool = True
    both: tuple[Path, ...] = Field(default=(), description="Rule files for either engine, relative to this file.")
    suricata: tuple[Path, ...] = ()
    snort: tuple[Path, ...] = ()

    @field_validator("both", "suricata", "snort")
    @classmethod
    def _found(cls, paths: tuple[Path, ...], info: ValidationInfo) -> tuple[Path, ...]:
        if not info.context:
            return paths
        found = tuple(info.context["folder"] / path for path in paths)
        for index, path in enumerate(found):
            if path.suffix != ".rules" or not path.is_file():
                raise Misplaced([index], f"there is no .rules file at {path}.")
        return found


class Lab(Strict):
    name: Name
    segments: dict[Name, Segment] = Field(min_length=1, max_length=50)
    hosts: dict[Name, Host] = Field(min_length=1, max_length=MAX_HOSTS)
    links: dict[Name, Link] = Field(
        default={}, description="Kinds of link. The attacker and the clients are on 'external'."
    )
    limits: Limits = Field(default=Limits(), description="Of each host that has none of its own.")
    clients: Clients
    rules: Rules = Rules()
    flagging: Flagging = Flagging()
    stops: tuple[StopName, ...] | None = Field(
        default=None, min_length=1, description="What the stops do, first to last."
    )

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for name, segment in self.segments.items():
            if name in CLIENT_NETWORKS:
                raise Misplaced(["segments", name], f"'{name}' is where clients come from. Choose another name.")
            for index, source in enumerate(segment.reached_from):
                _known(source, "segment", [*self.segments, *CLIENT_NETWORKS], ["segments", name, "reached_from", index])
        for name, host in self.hosts.items():
            if name in RESERVED:
                raise Misplaced(["hosts", name], f"every lab has a '{name}' of its own. Choose another name.")
            _known(host.segment, "segment", list(self.segments), ["hosts", name, "segment"])
            _known(host.link, "link", list({"internal", "external", *self.links}), ["hosts", name, "link"])
        if self.stops and len(set(self.stops)) < len(self.stops):
            raise Misplaced(["stops"], "each stop can be taken once.")
        return self

    @model_validator(mode="after")
    def _habits_are_served(self) -> Self:
        for name, population in self.clients.populations.items():
            reached = [
                host for host in self.hosts.values() if population.origin in self.segments[host.segment].reached_from
            ]
            for habit in population.habits:
                place = ["clients", "populations", name, "habits", habit]
                _known(habit, "habit", list(HABITS), place)
                if not any(can_serve(habit, host.listening, bool(host.image)) for host in reached):
                    raise Misplaced(place, f"no host that is reached from {population.origin} serves this.")
        return self

    def link(self, name: str) -> Link:
        return self.links.get(name, Link())

    def router(self, segment: str) -> str:
        """The gateway's address in a segment."""
        return f"10.70.{list(self.segments).index(segment) + 1}.1"

    def subnet(self, segment: str) -> str:
        return f"{self.router(segment).removesuffix('.1')}.0/24"

    def address(self, host: str) -> str:
        return f"{self.router(self.hosts[host].segment).removesuffix('.1')}.{list(self.hosts).index(host) + 10}"


def _known(word: str, kind: str, known: list[str], place: Place) -> None:
    if word not in known:
        raise Misplaced(place, f"there is no {kind} '{word}'. {choices(word, known)}")


def lab_file(name: str | Path) -> Path:
    path = locate("lab", name)
    return path / "lab.yaml" if path.is_dir() else path


def load_lab(name: str | Path = "small") -> Lab:
    """A bundled lab, a lab's file, or the folder that holds its lab.yaml."""
    return read_document(lab_file(name)).parse(Lab)


def sketch(lab: Lab) -> dict[str, Any]:
    """The network as plain values, for a trace's provenance and for drawing."""
    hosts: list[dict[str, Any]] = [
        {"name": role, "role": role, "segment": None if role == "gateway" else "outside", "address": "", "services": []}
        for role in ("attacker", "clients", "gateway")
    ]
    hosts += [
        {"name": name, "role": "host", "segment": host.segment, "address": lab.address(name)}
        | {"services": list(host.listening)}
        for name, host in lab.hosts.items()
    ]
    return {"segments": ["outside", *lab.segments], "hosts": hosts}
