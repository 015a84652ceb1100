"""Whether a lab is well, and whether this machine can run one."""

from typing import Any

from stoplab.common.errors import StoplabError
from stoplab.emulation import containers
from stoplab.emulation.running import attach


def lab_status(name: str) -> dict[str, Any]:
    problems = [f"{each.node} is not running" for each in containers.find(name) if not each.running]
    status: dict[str, Any] = {"name": name}
    try:
        with attach(name) as running:
            status |= {key: running.provenance[key] for key in ("lab", "ids", "pipeline", "step_seconds")}
            status["hosts"] = running.hosts
            problems += [f"{host} waits for {awaited}" for host, awaited in running.not_ready().items()]
            if running.record.on_cluster:
                from stoplab.stream.kafka import cluster

                up = {service for service, container in cluster.containers().items() if container.status == "running"}
                problems += [f"{service} is not running" for service in sorted({"kafka", "spark"} - up)]
            if not problems:
                state = running.state()
                status |= {"stops": state.stops, "attacking": state.attacking, "compromised": state.latest.compromised}
    except StoplabError as error:
        problems.append(str(error))
    return status | {"ready": not problems, "problems": problems}
