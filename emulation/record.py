"""What is known about one launch of a lab. The hub container holds it, so that no file has to outlive `up`."""

import hmac
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from stoplab.emulation.layout import MANAGEMENT_NETWORK
from stoplab.emulation.topology import Lab
from stoplab.stream.kafka.access import Access
from stoplab.stream.steps import Clock

RECORD_VARIABLE = "STOPLAB_RECORD"

Ids = Literal["suricata", "snort"]
Pipeline = Literal["embedded", "kafka"]


class Broker(BaseModel):
    """A Kafka broker, as it advertises itself to the sensors."""

    host: str = Field(pattern=r"^[\w.-]+$")
    port: int
    address: str  # where the hub may seek it: one IPv4 address, or for the bundled broker its Docker network's range

    @property
    def numeric(self) -> bool:
        return self.host == self.address


class LaunchRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    launch: str
    secret: str = Field(repr=False)
    image: str
    lab: Lab
    ids: Ids
    rules: str  # a digest of their text
    pipeline: Pipeline
    cluster: str | None = None  # the address of a user's own cluster
    access: Access | None = None  # to that cluster or the bundled one, from this machine
    brokers: tuple[Broker, ...] = ()
    origin_us: int
    step_us: int
    seed: int

    @property
    def clock(self) -> Clock:
        return Clock(self.origin_us, self.step_us)

    @property
    def on_cluster(self) -> bool:
        """Whether it uses the Kafka and Spark that we run on this engine."""
        return self.pipeline == "kafka" and not self.cluster

    @cached_property
    def agents(self) -> dict[str, str]:
        """The management address of each agent. The attacker's comes first."""
        names = ["attacker", "clients", "gateway", *self.lab.hosts]
        return {name: str(MANAGEMENT_NETWORK[257 + index]) for index, name in enumerate(names)}

    @property
    def sensors(self) -> list[str]:
        """The agents that publish events."""
        return [name for name in self.agents if name != "attacker"]

    def agent_node(self, name: str) -> str:
        """The container in which an agent runs: beside a user's own image, and else in the host itself."""
        return f"{name}.agent" if name in self.lab.hosts and self.lab.hosts[name].image else name

    def derive(self, purpose: str) -> str:
        """A password or proof of this launch, from which the secret cannot be worked out."""
        return hmac.digest(self.secret.encode(), purpose.encode(), "sha256").hex()[:20]
