"""What each agent is told when its container starts: no more than its role needs, and never the lab's secret."""

import hashlib
import random
from dataclasses import asdict, replace

from stoplab.emulation.hub import relay_address
from stoplab.emulation.layout import KAFKA_CA_FILE, WEAK_PASSWORDS
from stoplab.emulation.record import LaunchRecord
from stoplab.protos.agent_pb2 import Setup


def agent_setup(record: LaunchRecord, name: str) -> Setup:
    lab = record.lab
    setup = Setup(
        role="host" if name in lab.hosts else name,
        node=name,
        address=record.agents[name],
        lab=record.launch,
        secret_digest=hashlib.sha256(record.secret.encode()).digest(),
        origin_us=record.origin_us,
        step_us=record.step_us,
        names={host: lab.address(host) for host in lab.hosts},
        login_sensors=len(lab.hosts) + 1,  # the clients also close each step
        hosts=[_host(record, host) for host in lab.hosts if host == name or name in ("attacker", "clients")],
    )
    if record.access and name in record.sensors:
        bootstrap = ",".join(f"{broker.host}:{broker.port}" for broker in record.brokers)
        inside = replace(record.access, bootstrap=bootstrap, ca_file=record.access.ca_file and KAFKA_CA_FILE)
        setup.kafka.CopyFrom(Setup.Kafka(**asdict(inside)))
        setup.names.update({each.host: relay_address(n) for n, each in enumerate(record.brokers) if not each.numeric})
    if name == "gateway":
        setup.gateway.CopyFrom(
            Setup.Gateway(ids=record.ids, flag_alerts=lab.flagging.alerts, flag_steps=lab.flagging.steps)
        )
    elif name == "clients":
        populations = [Setup.Population(**each.model_dump()) for each in lab.clients.populations.values()]
        setup.clients.CopyFrom(
            Setup.Clients(populations=populations, **lab.clients.model_dump(exclude={"populations"}))
        )
        setup.seed = record.seed
        _account(setup, record, "staff")
    elif name != "attacker":
        setup.proof, setup.admin_proof = proof(record, name), proof(record, f"{name}:admin")
        if not lab.hosts[name].image:
            _account(setup, record, "staff")
            for user in ("guest", "dba", "deploy"):
                _account(setup, record, user, name)
        if "weak_password" in lab.hosts[name].weaknesses:
            setup.accounts["guest"].password = random.Random(record.seed).choice(WEAK_PASSWORDS)
    return setup


def proof(record: LaunchRecord, place: str) -> str:
    """What only somebody who is inside a host (``web``), or is its administrator (``web:admin``), can read."""
    return record.derive(f"proof {place}")


def _account(setup: Setup, record: LaunchRecord, user: str, host: str = "") -> None:
    setup.accounts[user].password = record.derive(f"password {user} {host}")
    setup.accounts[user].replacement = record.derive(f"replacement {user} {host}")


def _host(record: LaunchRecord, name: str) -> Setup.Host:
    host = record.lab.hosts[name]
    return Setup.Host(
        name=name,
        address=record.lab.address(name),
        segment=host.segment,
        reached_from=record.lab.segments[host.segment].reached_from,
        services=host.listening,
        weaknesses=host.weaknesses,
        own_image=bool(host.image),
    )
