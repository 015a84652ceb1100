"""The containers of a lab: what each one runs and may do, and finding and removing them by label."""

import base64
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import LogConfig

from stoplab.common import engine
from stoplab.common.errors import StoplabError, choices
from stoplab.emulation import hub, ids
from stoplab.emulation.layout import AGENT_PORT, IDS_FOLDER, KAFKA_CA_FILE
from stoplab.emulation.record import RECORD_VARIABLE, LaunchRecord
from stoplab.emulation.setups import agent_setup
from stoplab.emulation.topology import Limits

PARALLEL = 8  # calls to the engine at a time
NO_RESOLVER = ["127.0.0.1"]  # or the engine would pass on the names that it does not know
SYSCTLS = {"net.ipv4.ip_forward": "0", "net.ipv4.ip_nonlocal_bind": "1", "net.ipv4.ping_group_range": "0 65535"}
# A namespace inherits the machine's reverse-path filter, which would drop all that comes back from the IDS.
ROUTER_SYSCTLS = {
    "net.ipv4.ip_forward": "1",
    "net.ipv4.conf.all.rp_filter": "0",
    "net.ipv4.conf.default.rp_filter": "0",
}
ROOMY = Limits(cpus=2, memory_mb=1024)


@dataclass(frozen=True)
class Spec:
    """A container, and those that share a namespace with it and so must start after it."""

    node: str
    config: dict[str, Any]
    host_config: dict[str, Any]
    limits: Limits = ROOMY
    files: Mapping[str, bytes] = field(default_factory=dict)
    beside: tuple["Spec", ...] = ()


def container_name(lab: str, node: str) -> str:
    return f"stoplab_{engine.owner()}_{lab}_{node}"


def specs(record: LaunchRecord, rules: str, ids_image: str) -> list[Spec]:
    """The lasting containers but the hub, the slowest to start first."""
    gateway = container_name(record.name, "gateway")
    sidecar = Spec(
        "ids",
        # As root, because only root keeps the right to open packet sockets.
        {"image": ids_image, "entrypoint": ids.command(record.ids), "user": "0", "network_disabled": True},
        {"pid_mode": f"container:{gateway}", "volumes_from": [gateway]},
        Limits(cpus=2, memory_mb=4096),  # a public rule set needs gigabytes
    )
    return [
        Spec(
            "gateway",
            _agent(record, "gateway") | {"volumes": [IDS_FOLDER]},
            {"cap_add": ["NET_ADMIN"], "sysctls": SYSCTLS | ROUTER_SYSCTLS},
            files={f"{IDS_FOLDER}/given.rules": rules.encode()},
            beside=(sidecar,),
        ),
        *(Spec(name, _agent(record, name), {"sysctls": SYSCTLS}) for name in ("attacker", "clients")),
        *(_host(record, name) for name in record.lab.hosts),
        Spec("switch", _unplugged(record.image, ["sleep", "infinity"]), {}, Limits()),
    ]


def hub_spec(record: LaunchRecord, network: str) -> Spec:
    settings = {"FIREWALL": hub.firewall(record), "HAPROXY": hub.haproxy_config(record)}
    settings[RECORD_VARIABLE] = record.model_dump_json()
    return Spec(
        "hub",
        {"image": record.image, "command": ["sh", "-c", hub.START], "environment": settings, "ports": [AGENT_PORT]},
        {"network_mode": network, "port_bindings": {AGENT_PORT: ("127.0.0.1", None)}, "sysctls": SYSCTLS}
        | {"cap_add": ["NET_ADMIN"], "dns": NO_RESOLVER},
    )


def wiring_spec(record: LaunchRecord) -> Spec:
    """The helper that cables the lab. It may enter other containers' namespaces, and lives for under a second."""
    return Spec(
        "wiring",
        _unplugged(record.image, ["sh", "/wiring.sh"]),
        {"pid_mode": "host", "cap_add": ["NET_ADMIN", "SYS_ADMIN", "SYS_PTRACE"]},
    )


def _host(record: LaunchRecord, name: str) -> Spec:
    host = record.lab.hosts[name]
    limits = host.limits or record.lab.limits
    if not host.image:
        return Spec(name, _agent(record, name), {"sysctls": SYSCTLS}, limits)
    # The agent sees the host's processes and, through them, its files. It keeps the management link to itself.
    shared = {"pid_mode": f"container:{container_name(record.name, name)}", "cap_add": ["SYS_PTRACE"]}
    agent = Spec(record.agent_node(name), _agent(record, name), shared | {"sysctls": SYSCTLS}, Limits())
    names = {other: record.lab.address(other) for other in record.lab.hosts}
    return Spec(
        name,
        {"image": host.image, "command": host.command and list(host.command), "hostname": name}
        | {"environment": host.environment},
        {"network_mode": "none", "dns": NO_RESOLVER, "extra_hosts": names, "sysctls": SYSCTLS},
        limits,
        beside=(agent,),
    )


def _agent(record: LaunchRecord, name: str) -> dict[str, Any]:
    setup = base64.b64encode(agent_setup(record, name).SerializeToString()).decode()
    command = ["tini", "-s", "--", "python3", "-m", "stoplab.emulation.guest"]
    return _unplugged(record.image, command) | {"hostname": name, "environment": {"STOPLAB_SETUP": setup}}


def _unplugged(image: str, command: list[str]) -> dict[str, Any]:
    # Unlike the network "none", this skips the engine's network set-up, which is most of a container's start.
    return {"image": image, "command": command, "network_disabled": True}


def create(record: LaunchRecord, spec: Spec) -> str:
    api = engine.client().api
    labels = {engine.OWNER_LABEL: engine.owner(), engine.LAB_LABEL: record.name}
    labels |= {engine.LAUNCH_LABEL: record.launch, engine.NODE_LABEL: spec.node}
    labels |= {engine.ON_CLUSTER_LABEL: ""} if record.on_cluster else {}
    common: dict[str, Any] = {
        "network_mode": "none",
        "cpu_period": 100_000,
        "cpu_quota": round(spec.limits.cpus * 100_000),
        "mem_limit": spec.limits.memory_mb << 20,
        "pids_limit": 2048,
        "security_opt": ["no-new-privileges"],
        "log_config": LogConfig(type="json-file", config={"max-size": "1m", "max-file": "2"}),
    }
    created = api.create_container(
        name=container_name(record.name, spec.node),
        labels=labels,
        use_config_proxy=False,  # a lab has no way to a proxy, and a proxy's address may hold a password
        host_config=api.create_host_config(**common | spec.host_config),
        **spec.config,
    )["Id"]
    files = dict(spec.files)
    if record.access and record.access.ca_file and spec.node in map(record.agent_node, record.sensors):
        files[KAFKA_CA_FILE] = Path(record.access.ca_file).read_bytes()
    if files:
        api.put_archive(created, "/", engine.archive_of(files))
    return str(created)


@dataclass(frozen=True)
class Found:
    id: str
    lab: str
    launch: str
    node: str
    running: bool
    exited: bool
    on_cluster: bool


def find(lab: str | None = None) -> list[Found]:
    """The owner's containers, of one lab or of all."""
    labels = [f"{engine.OWNER_LABEL}={engine.owner()}", f"{engine.LAB_LABEL}={lab}" if lab else engine.LAB_LABEL]
    with engine.explained("list the containers"):
        listed = engine.client().api.containers(all=True, filters={"label": labels})
    return [_found(each["Id"], each["Labels"], each["State"]) for each in listed]


def _found(container: str, labels: Mapping[str, str], state: str) -> Found:
    lab, launch, node = (labels.get(key, "") for key in (engine.LAB_LABEL, engine.LAUNCH_LABEL, engine.NODE_LABEL))
    return Found(container, lab, launch, node, state == "running", state == "exited", engine.ON_CLUSTER_LABEL in labels)


def find_node(lab: str, node: str) -> Found:
    nodes = {found.node: found for found in find(lab)}
    if not nodes:
        raise no_such_lab(lab)
    if node not in nodes:
        raise StoplabError(f"The lab '{lab}' has no host '{node}'. {choices(node, nodes)}")
    return nodes[node]


def running_node(lab: str, node: str) -> str:
    found = find_node(lab, node)
    if not found.running:
        raise StoplabError(f"'{node}' is not running. 'stoplab logs {node}' may say why.")
    return found.id


def execute(lab: str, node: str, command: Sequence[str], user: str = "root") -> CompletedProcess[str]:
    """Run a command in a container, as the owner of the Docker engine may. No agent takes part."""
    api = engine.client().api
    with engine.explained(f"run a command in {node}"):
        run = api.exec_create(running_node(lab, node), list(command), user=user)["Id"]
        printed = [(part or b"").decode(errors="replace") for part in api.exec_start(run, demux=True)]
        return CompletedProcess(command, api.exec_inspect(run)["ExitCode"], *printed)


def no_such_lab(name: str) -> StoplabError:
    others = sorted({found.lab for found in find()})
    advice = f"These are: {', '.join(others)}. Pick one with --name." if others else "Start one with 'stoplab up'."
    return StoplabError(f"No lab named '{name}' is running. {advice}")


def log_tail(container: str, lines: int = 15) -> str:
    return str(engine.client().api.logs(container, tail=lines).decode(errors="replace").strip())


def remove(containers: Iterable[Found]) -> None:
    with engine.explained("remove the lab"), ThreadPoolExecutor(2 * PARALLEL) as pool:
        list(pool.map(_remove, containers))


def _remove(container: Found) -> None:
    # A sidecar that dies with its host, or a second `down`, makes the engine refuse for a moment.
    deadline = time.monotonic() + 10
    while True:
        try:
            with suppress(NotFound):
                engine.client().api.remove_container(container.id, force=True, v=True)
            return
        except APIError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
