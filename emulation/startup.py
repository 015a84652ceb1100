"""Starting a lab's containers, cabling them, and waiting until they are ready."""

import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from docker.errors import APIError

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.emulation import brokers, containers, ids, wiring
from stoplab.emulation.containers import Spec
from stoplab.emulation.layout import NO_ALERT
from stoplab.emulation.record import LaunchRecord
from stoplab.emulation.running import RunningLab, published_port
from stoplab.emulation.teardown import release_cluster

READY_SECONDS = 180


def start_lab(record: LaunchRecord, rules: str, ids_image: str, say: engine.Say) -> RunningLab:
    """If it fails or is interrupted, nothing is left."""
    ours = record.on_cluster and not brokers.bundled_exists()

    def remove() -> None:
        with _uninterrupted():
            containers.remove(found for found in containers.find(record.name) if found.launch == record.launch)
            if ours:
                release_cluster()

    try:
        with engine.explained("start the lab"):
            with brokers.joining(record, say) as (joined, network):
                running = RunningLab(joined, _start(joined, rules, ids_image, network), remove)
            _await_ready(running)
        return running
    except BaseException:
        remove()
        raise


def _start(record: LaunchRecord, rules: str, ids_image: str, network: str) -> int:
    """Start and cable the containers. Returns the hub's port."""
    api = engine.client().api
    started: dict[str, str] = {}
    pids: dict[str, int] = {}

    def start(spec: Spec) -> None:
        try:
            started[spec.node] = containers.create(record, spec)
            api.start(started[spec.node])
        except APIError as error:
            if spec.node != "ids":
                raise
            raise ids.IdsError(f"The image {ids_image} did not start: {error.explanation}") from error
        pids[spec.node] = api.inspect_container(started[spec.node])["State"]["Pid"]
        if not pids[spec.node]:
            raise _died(record, spec.node, started[spec.node])
        for sidecar in spec.beside:
            start(sidecar)

    pool = ThreadPoolExecutor(containers.PARALLEL)
    try:
        specs = [containers.hub_spec(record, network), *containers.specs(record, rules, ids_image)]
        jobs = [pool.submit(start, spec) for spec in specs]
        helper = pool.submit(containers.create, record, containers.wiring_spec(record))
        for job in jobs:
            job.result()
    except (APIError, ids.IdsError):
        _raise_if_dead(record)
        raise
    finally:
        with _uninterrupted():  # a container that is still being created would escape the clean-up
            pool.shutdown(cancel_futures=True)
    _wire(record, helper.result(), pids)
    return published_port(api.inspect_container(started["hub"]))


def _wire(record: LaunchRecord, helper: str, pids: dict[str, int]) -> None:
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
        raise StoplabError(f"The lab could not be cabled. 'stoplab doctor' may say why.\n{containers.log_tail(helper)}")
    api.remove_container(helper)


def _await_ready(running: RunningLab) -> None:
    """Every daemon listens, a probe has raised a real alert, and on Kafka a step has come back through Spark."""
    deadline, looked = time.monotonic() + READY_SECONDS, time.monotonic()
    not_ready = running.not_ready()
    while not_ready:
        if time.monotonic() > looked + 1:
            looked = time.monotonic()
            _raise_if_dead(running.record)
        if looked > deadline:
            waits = "; ".join(f"{name} waits for {awaited}" for name, awaited in not_ready.items())
            kind = ids.IdsError if not_ready == {"gateway": NO_ALERT} else StoplabError
            raise kind(f"The lab was not ready after {READY_SECONDS} s: {waits}.")
        time.sleep(0.02)
        not_ready = running.not_ready(list(not_ready))
    running.reset()  # which lets the clients in
    if running.record.pipeline == "kafka" and running.clock.step_seconds <= 2:
        with running.steps() as steps:
            while steps.get(running.clock.now()).completed_at is None:
                _raise_if_dead(running.record)
                if time.monotonic() > deadline:
                    raise StoplabError("The lab's events do not come back through Kafka and Spark. See their logs.")


def _raise_if_dead(record: LaunchRecord) -> None:
    # The IDS goes down with the gateway, and is then not the cause.
    for container in sorted(containers.find(record.name), key=lambda each: each.node == "ids"):
        if container.exited and container.node != "wiring":
            raise _died(record, container.node, container.id)


def _died(record: LaunchRecord, node: str, container: str) -> StoplabError:
    if node != "ids":
        return StoplabError(f"'{node}' ended while the lab was starting. It said:\n{containers.log_tail(container)}")
    status, log = engine.client().api.wait(container)["StatusCode"], containers.log_tail(container, 10_000)
    return ids.IdsError(f"{record.ids.title()} ended with status {status} as it started. It said:\n{ids.causes(log)}")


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
