"""Launching a lab: checking what was asked, and getting the images, the IDS and the brokers that it needs."""

import hashlib
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, get_args

from stoplab.common import engine
from stoplab.common.errors import StoplabError, choices
from stoplab.emulation import containers
from stoplab.emulation.brokers import build_bundled_meanwhile, own_brokers
from stoplab.emulation.ids import IdsError, obtain_snort, rules_text
from stoplab.emulation.images import lab_image
from stoplab.emulation.record import Ids, LaunchRecord, Pipeline
from stoplab.emulation.running import RunningLab
from stoplab.emulation.startup import start_lab
from stoplab.emulation.topology import Lab, load_lab
from stoplab.stream.kafka.access import Access
from stoplab.stream.kafka.client_properties import load_access

STEP_SECONDS = (0.05, 600.0)


def launch(
    lab: Lab | str | Path = "small",
    *,
    name: str = "default",
    pipeline: Pipeline = "embedded",
    ids: Ids | Literal["auto"] = "suricata",
    step_seconds: float = 0.25,
    cluster: str | Access | None = None,
    kafka_config: str | Path | None = None,
    seed: int = 0,
    say: engine.Say = engine.quiet,
) -> RunningLab:
    """Start a lab and return when it is ready. If that fails or is interrupted, nothing is left.

    The IDS ``auto`` is Snort if its image fits the machine and starts, and else Suricata. `cluster` is the HOST:PORT of
    a Kafka of your own, on which the Spark job already runs, and `kafka_config` a client.properties file for it.
    """
    lab = lab if isinstance(lab, Lab) else load_lab(lab)
    _check(name, pipeline, ids, step_seconds)
    if kafka_config and not cluster:
        raise StoplabError("--kafka-config is for a Kafka of your own. Give its address with --cluster.")
    access = load_access(cluster, kafka_config) if isinstance(cluster, str) else cluster
    engines: tuple[Ids, ...] = ("snort", "suricata") if ids == "auto" else (ids,)
    rules = {each: rules_text(lab, each) for each in engines}
    with engine.lock(f"up-{name}", f"The lab '{name}' is being started already. Give this one another --name."):
        if containers.find(name):
            raise StoplabError(
                f"A lab named '{name}' exists. Run 'stoplab down --name {name}', or choose another name."
            )
        for host, description in lab.hosts.items():
            if description.image:
                _obtain_own_image(host, description.image, say)
        if pipeline == "kafka" and not access:
            build_bundled_meanwhile(say)
        image, brokers = lab_image(say), own_brokers(access) if access else ()

        def start(chosen: Ids) -> RunningLab:
            ids_image = obtain_snort(say, native=ids == "auto") if chosen == "snort" else image
            record = LaunchRecord(
                name=name,
                launch=f"{name}-{secrets.token_hex(8)}",
                secret=secrets.token_hex(32),
                image=image,
                lab=lab,
                ids=chosen,
                rules=hashlib.sha256(rules[chosen].encode()).hexdigest()[:12],
                pipeline="kafka" if access else pipeline,
                cluster=access.bootstrap if access else None,
                access=access,
                brokers=brokers,
                origin_us=time.time_ns() // 1000,
                step_us=round(step_seconds * 1e6),
                seed=seed,
            )
            say(f"Starting the lab '{name}': {len(lab.hosts) + 1} hosts, {chosen.title()}, {record.pipeline} pipeline")
            return start_lab(record, rules[chosen], ids_image, say)

        if ids == "auto":
            try:
                return start("snort")
            except IdsError as error:
                say(f"The IDS is Suricata, because Snort cannot be used. {error}")
        return start(engines[-1])


@contextmanager
def with_copies(running: RunningLab, copies: int, say: engine.Say = engine.quiet) -> Iterator[list[RunningLab]]:
    """The lab, and for the length of the block that many more like it, each with clients of its own."""
    record = running.record
    with ExitStack() as held:
        labs = [running]
        if copies:
            held.enter_context(engine.lock(f"copy-{record.name}", f"The lab '{record.name}' has copies in use."))
        for number in range(2, copies + 2):
            name = f"{record.name[:32]}.copy{number}"
            containers.remove(containers.find(name))  # left by a run that was killed
            copy = launch(
                record.lab,
                name=name,
                pipeline=record.pipeline,
                ids=record.ids,
                step_seconds=record.clock.step_seconds,
                cluster=record.access if record.cluster else None,
                seed=(record.seed + number) % 2**63,
                say=say,
            )
            labs.append(held.enter_context(copy))
        yield labs


def _check(name: str, pipeline: str, ids: str, step_seconds: float) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", name):
        raise StoplabError(f"'{name}' cannot name a lab. Use up to 40 letters, digits and hyphens.")
    for kind, word, known in (("pipeline", pipeline, get_args(Pipeline)), ("IDS", ids, (*get_args(Ids), "auto"))):
        if word not in known:
            raise StoplabError(f"There is no {kind} '{word}'. {choices(word, known)}")
    if not STEP_SECONDS[0] <= step_seconds <= STEP_SECONDS[1]:
        raise StoplabError("A lab's step lasts from {:g} to {:g} seconds.".format(*STEP_SECONDS))


def _obtain_own_image(host: str, image: str, say: engine.Say) -> None:
    try:
        engine.obtain_image(image, say)
    except StoplabError as error:
        raise StoplabError(f"The image of the host {host} is not here. {error}") from error
