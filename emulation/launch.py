"""Starting a lab."""

import hashlib
import re
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import get_args

from docker.errors import APIError

from stoplab import engine
from stoplab.emulation import containers, wiring
from stoplab.emulation.containers import Spec
from stoplab.emulation.ids import require_snort, rules_text
from stoplab.emulation.images import lab_image
from stoplab.emulation.record import Broker, Ids, Pipeline, Record
from stoplab.emulation.running import RunningLab, published_port
from stoplab.emulation.teardown import release_cluster
from stoplab.emulation.topology import Lab, load_lab
from stoplab.errors import StoplabError, choices

STEP_SECONDS = (0.05, 600.0)
READY_SECONDS = 180


def launch(
    lab: Lab | str | Path = "small",
    *,
    name: str = "default",
    pipeline: Pipeline = "embedded",
    ids: Ids = "suricata",
    step_seconds: float = 0.25,
    cluster: str | None = None,
    seed: int = 0,
    say: engine.Say = engine.quiet,
) -> RunningLab:
    """Start a lab and return when it is ready. If that fails or is interrupted, nothing is left.

    `cluster` is the HOST:PORT of a Kafka of your own, on which the Spark job already runs.
    """
    lab = lab if isinstance(lab, Lab) else load_lab(lab)
    _check(name, pipeline, ids, step_seconds)
    rules = rules_text(lab, ids)
    with engine.lock(f"up-{name}", f"The lab '{name}' is being started already. Give this one another --name."):
        if containers.find(name):
            raise StoplabError(
                f"A lab named '{name}' exists. Run 'stoplab down --name {name}', or choose another name."
            )
        for host, description in lab.hosts.items():
            if description.image and not engine.obtain_image(description.image):
                raise StoplabError(
                    f"The image {description.image} of the host {host} is not here and cannot be pulled."
                )
        image = lab_image(say)
        ids_image = require_snort() if ids == "snort" else image
        record = Record(
            name=name,
            launch=f"{name}-{secrets.token_hex(8)}",
            secret=secrets.token_hex(32),
            image=image,
            lab=lab,
            ids=ids,
            rules=hashlib.sha256(rules.encode()).hexdigest()[:12],
            pipeline="kafka" if cluster else pipeline,
            cluster=cluster,
            brokers=_brokers(cluster) if cluster or pipeline == "kafka" else (),
            origin_us=time.time_ns() // 1000,
            step_us=round(step_seconds * 1e6),
            seed=seed,
        )
        ours = record.on_cluster and not _cluster_exists()

        def remove() -> None:
            with _uninterrupted():
                containers.remove(found for found in containers.find(name) if found.launch == record.launch)
                if ours:
                    release_cluster()

        try:
            say(f"Starting the lab '{name}': {len(lab.hosts) + 1} hosts, {ids.title()}, {record.pipeline} pipeline")
            with engine.explained("start the lab"):
                running = RunningLab(record, _start(record, rules, ids_image, say), remove)
                _await_ready(running)
            return running
        except BaseException:
            remove()
            raise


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
                cluster=record.cluster,
                seed=(record.seed + number) % 2**63,
                say=say,
            )
            labs.append(held.enter_context(copy))
        yield labs


def _check(name: str, pipeline: str, ids: str, step_seconds: float) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", name):
        raise StoplabError(f"'{name}' cannot name a lab. Use up to 40 letters, digits and hyphens.")
    for kind, word, known in (("pipeline", pipeline, get_args(Pipeline)), ("IDS", ids, get_args(Ids))):
        if word not in known:
            raise StoplabError(f"There is no {kind} '{word}'. {choices(word, known)}")
    if not STEP_SECONDS[0] <= step_seconds <= STEP_SECONDS[1]:
        raise StoplabError("A lab's step lasts from {:g} to {:g} seconds.".format(*STEP_SECONDS))


def _cluster_exists() -> bool:
    from stoplab.stream import cluster

    return bool(cluster.containers())


def _brokers(address: str | None) -> tuple[Broker, ...]:
    from stoplab.stream import cluster

    advertised = cluster.check(address) if address else [cluster.Cluster.inside]
    brokers = tuple(
        Broker(host=host, port=int(port)) for host, _, port in (each.rpartition(":") for each in advertised)
    )
    for broker in brokers:
        if broker.host == "localhost" or broker.host.startswith("127."):
            raise StoplabError(
                f"The broker at {address} advertises {broker.host}, which no container can reach. Give the address "
                "of a listener that advertises the machine's own name, or leave out --cluster to use the local one."
            )
    return brokers


def _start(record: Record, rules: str, ids_image: str, say: engine.Say) -> int:
    """Start and cable the containers. Returns the hub's port."""
    api = engine.client().api
    started: dict[str, str] = {}
    pids: dict[str, int] = {}

    def start(spec: Spec) -> None:
        started[spec.node] = containers.create(record, spec)
        api.start(started[spec.node])
        pids[spec.node] = api.inspect_container(started[spec.node])["State"]["Pid"]
        if spec.beside and not pids[spec.node]:
            raise _died(spec.node, started[spec.node])
        for sidecar in spec.beside:
            start(sidecar)

    pool = ThreadPoolExecutor(containers.PARALLEL)
    try:
        jobs = [] if record.on_cluster else [pool.submit(start, containers.hub_spec(record, "bridge"))]
        jobs += [pool.submit(start, spec) for spec in containers.specs(record, rules, ids_image)]
        helper = pool.submit(containers.create, record, containers.wiring_spec(record))
        if record.on_cluster:
            from stoplab.stream import cluster

            with engine.lock("cluster-users"):
                jobs.append(pool.submit(start, containers.hub_spec(record, cluster.start(say).network)))
        for job in jobs:
            job.result()
    except APIError:
        _raise_if_dead(record)
        raise
    finally:
        with _uninterrupted():  # a container that is still being created would escape the clean-up
            pool.shutdown(cancel_futures=True)
    _wire(record, helper.result(), pids)
    return published_port(api.inspect_container(started["hub"]))


def _wire(record: Record, helper: str, pids: dict[str, int]) -> None:
    api = engine.client().api
    api.put_archive(helper, "/", engine.archive_of({"wiring.sh": wiring.script(record, pids).encode()}))
    api.start(helper)
    status = api.wait(helper)["StatusCode"]
    if status == wiring.NO_NETEM:
        raise StoplabError(
            "The lab asks for delay on a link, which needs NetEm, and this kernel has none. "
            "Load it (sudo modprobe sch_netem), or take delay_ms and jitter_ms out of the lab."
        )
    if status:
        _raise_if_dead(record)
        raise StoplabError(
            f"The lab could not be cabled. 'stoplab doctor' may say why.\n{containers.last_words(helper)}"
        )
    api.remove_container(helper)


def _await_ready(running: RunningLab) -> None:
    """Every daemon listens, a probe has raised a real alert, and on Kafka a step has come back through Spark."""
    deadline, looked = time.monotonic() + READY_SECONDS, time.monotonic()
    troubles = running.troubles()
    while troubles:
        if time.monotonic() > looked + 1:
            looked = time.monotonic()
            _raise_if_dead(running.record)
        if looked > deadline:
            waits = "; ".join(f"{name} waits for {trouble}" for name, trouble in troubles.items())
            raise StoplabError(f"The lab was not ready after {READY_SECONDS} s: {waits}.")
        time.sleep(0.05)
        troubles = running.troubles(list(troubles))
    running.reset()  # which lets the clients in
    if running.record.pipeline == "kafka" and running.clock.step_seconds <= 2:
        with running.steps() as steps:
            while steps.get(running.clock.now()).completed_at is None:
                _raise_if_dead(running.record)
                if time.monotonic() > deadline:
                    raise StoplabError("The lab's events do not come back through Kafka and Spark. See their logs.")


def _raise_if_dead(record: Record) -> None:
    for container in containers.find(record.name):
        if container.exited and container.node != "wiring":
            raise _died(container.node, container.id)


def _died(node: str, container: str) -> StoplabError:
    hint = {"ids": " A rule that it cannot read is the usual cause."}.get(node, "")
    return StoplabError(
        f"'{node}' ended while the lab was starting.{hint} It said:\n{containers.last_words(container)}"
    )


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """An impatient second Ctrl-C must not cut a clean-up short. It takes effect afterwards."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    before = {
        each: signal.signal(each, lambda number, _: caught.append(number)) for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    if caught:
        raise KeyboardInterrupt
