"""Finding out whether this machine can run a lab, by running one."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stoplab import engine
from stoplab.emulation import containers
from stoplab.emulation.ids import SNORT_VARIABLE, snort_image
from stoplab.emulation.images import lab_image
from stoplab.emulation.launch import launch
from stoplab.emulation.topology import Lab
from stoplab.errors import StoplabError

SMALLEST = {
    "name": "doctor",
    "segments": {"dmz": {"reached_from": ["outside"]}},
    "hosts": {"web": {"segment": "dmz", "services": ["http"]}},
    "links": {"external": {"rate_mbit": 100, "loss": 0.001, "bursts": {"loss": 0.01}}},
    "clients": {"populations": {"visitors": {"habits": {"http": 1}}}},
}
KERNEL_MEND = (
    "A lab needs the kernel modules veth, bridge, nf_tables, nft_compat, xt_NFQUEUE, nfnetlink_queue and sch_tbf or "
    "sch_netem, and an engine that is not rootless."
)


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    needed: bool  # by every lab, as against by one feature
    detail: str  # what was found, or how to mend it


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
        with launch(Lab.model_validate(SMALLEST), name=f"doctor{os.getpid()}") as running:
            netem = "netem" in containers.execute(running.name, "web", ["tc", "qdisc"]).stdout
            running.apply("block")
    except StoplabError as error:
        yield Check("lab", False, True, f"{error}\n{KERNEL_MEND}")
        return
    yield Check("lab", True, True, "A one-host lab started, raised an alert and took a stop.")
    yield _optional("netem", netem, "Links can have rate and loss, but no delay. Try: sudo modprobe sch_netem")
    yield _optional("compose", _has_compose(), "--pipeline kafka needs Docker Compose. Install docker-compose.")
    mend = f"--ids snort needs the image {snort_image()}. Pull it, or name another in {SNORT_VARIABLE}."
    yield _optional("snort", engine.has_image(snort_image()), mend)


def _optional(name: str, found: bool, mend: str) -> Check:
    return Check(name, found, False, "It is there." if found else mend)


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
    from stoplab.stream import cluster

    try:
        return bool(cluster.compose())
    except StoplabError:
        return False
