"""Finding out whether this machine can run a lab, by running one."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.emulation import kernel
from stoplab.emulation.ids import SNORT_VARIABLE, obtain_snort, snort_image
from stoplab.emulation.images import lab_image
from stoplab.emulation.launch import launch
from stoplab.emulation.record import Ids
from stoplab.emulation.topology import Lab

SMALLEST = {
    "name": "doctor",
    "segments": {"dmz": {"reached_from": ["outside"]}},
    "hosts": {"web": {"segment": "dmz", "services": ["http"]}},
    "links": {"external": {"rate_mbit": 100, "loss": 0.001, "bursts": {"loss": 0.01}}},
    "clients": {"populations": {"visitors": {"habits": {"http": 1}}}},
}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    needed: bool  # by every lab, as against by one feature
    detail: str  # what was found, or how to fix it


def diagnose(say: engine.Say = engine.quiet) -> Iterator[Check]:
    """Stops at the first need that is not met, since the later ones rest on it."""
    needs: dict[str, Callable[[], str]] = {"engine": _engine, "limits": _limits, "image": lambda: lab_image(say)}
    for name, attempt in needs.items():
        try:
            yield Check(name, True, True, attempt())
        except StoplabError as error:
            yield Check(name, False, True, str(error))
            return
    try:
        missing = kernel.missing_features(lab_image())
        yield (found := kernel_check(missing))
        if not found.ok:
            return
        _run_lab("suricata")
    except StoplabError as error:
        yield Check("lab", False, True, f"{error}\nA rootless engine cannot run a lab.")
        return
    yield Check("lab", True, True, "A one-host lab started, raised an alert and took a stop.")
    yield _optional("netem", "netem" not in missing, "Links can have no delay. Try: sudo modprobe sch_netem")
    yield _optional("compose", _has_compose(), "--pipeline kafka needs Docker Compose. Install docker-compose.")
    yield _snort()


def kernel_check(missing: list[str]) -> Check:
    """Names every feature that the cabling uses, and for one that is missing its modules and who needs it."""
    detail = f"It has {', '.join(name for name in kernel.FEATURES if name not in missing) or 'nothing that is needed'}."
    for name in missing:
        feature = kernel.FEATURES[name]
        detail += f" It lacks {name} ({feature.modules}), which is needed for {feature.only_for or 'every lab'}."
    ok = all(kernel.FEATURES[name].only_for for name in missing) and not {"netem", "tbf"} <= set(missing)
    return Check("kernel", ok, True, detail if ok else f"{detail} Load a module with: sudo modprobe NAME")


def _run_lab(ids: Ids) -> None:
    with launch(Lab.model_validate(SMALLEST), name=f"doctor{os.getpid()}", ids=ids) as running:
        running.apply("block")


def _snort() -> Check:
    """An image that is not here is too large to pull for a check."""
    image = snort_image()
    try:
        if not engine.has_image(image):
            raise StoplabError(f"{image} is not here. --ids snort pulls it, or name another in {SNORT_VARIABLE}.")
        obtain_snort(native=True)
        _run_lab("snort")
    except StoplabError as error:
        return Check("snort", False, False, str(error))
    return Check("snort", True, False, f"Snort from {image} started inline and raised an alert.")


def _optional(name: str, found: bool, advice: str) -> Check:
    return Check(name, found, False, "It is there." if found else advice)


def _engine() -> str:
    info = engine.client().info()
    if info["OSType"] != "linux":
        raise StoplabError("The engine runs Windows containers. Switch it to Linux containers.")
    return f"Docker {info['ServerVersion']}, {info['NCPU']} CPUs, {info['MemTotal'] / 2**30:.1f} GiB."


def _limits() -> str:
    info = engine.client().info()
    if not (info["MemoryLimit"] and info["CpuCfsQuota"]):
        raise StoplabError("The engine cannot limit CPU and memory. Enable the cpu and memory cgroup controllers.")
    return f"CPU and memory, through cgroup v{info.get('CgroupVersion', 1)}."


def _has_compose() -> bool:
    from stoplab.stream.kafka import cluster

    try:
        return bool(cluster.compose())
    except StoplabError:
        return False
