"""Labs and the job on a broker that asks for TLS and SASL, as a user's own does."""

import socket
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from command_lines import on_a_command_line
from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion
from standalone import standalone

import stoplab
from stoplab.common import engine
from stoplab.emulation import containers
from stoplab.stream.kafka import images, topics
from stoplab.stream.kafka.access import Access
from stoplab.stream.kafka.client_properties import load_access

pytestmark = pytest.mark.docker
PASSWORD = 'a "quoted" pass\\word; #1'
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required"
# Each listener has a port of its own. NAMED advertises a name, and the others the container's address.
BROKER = f"""
until [ -e /tmp/broker.pem ]; do sleep 0.1; done
at=$(hostname -i)
exec broker listeners=INSIDE://:9092,CONTROLLER://127.0.0.1:9093,OPEN://:9095,SECURE://:9096,NAMED://:9097 \\
  advertised.listeners=INSIDE://$at:9092,OPEN://$at:9095,SECURE://$at:9096,NAMED://broker.test:9097 \\
  listener.security.protocol.map=INSIDE:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT,OPEN:PLAINTEXT,SECURE:SASL_SSL,NAMED:SSL \\
  ssl.keystore.type=PEM ssl.keystore.location=/tmp/broker.pem \\
  listener.name.secure.sasl.enabled.mechanisms=SCRAM-SHA-512 \\
  'listener.name.secure.scram-sha-512.sasl.jaas.config={SCRAM};'
"""
# As an administrator hands it out.
PROPERTIES = rf"""# The lab's account
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config={SCRAM} \
    username="lab" \
    password="a \\"quoted\\" pass\\\\word; #1";
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
"""


@dataclass(frozen=True)
class Theirs:
    address: str
    settings: Path

    @property
    def access(self):
        return load_access(f"{self.address}:9096", self.settings)


def certificate(folder, name, *options):
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    subprocess.run(
        [*command, "-keyout", f"{name}.key", "-out", f"{name}.pem", *options],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return (folder / f"{name}.key").read_bytes() + (folder / f"{name}.pem").read_bytes()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    (folder / "client.properties").write_text(PROPERTIES)
    options = {"environment": {"STOPLAB_KAFKA_PASSWORD": "unused"}, "dns": ["127.0.0.1"], "cpu_shares": 8192}
    container = engine.client().containers.run(images.build(), ["bash", "-c", BROKER], detach=True, **options)
    try:
        container.reload()
        address = container.attrs["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]
        certificate(folder, "ca")
        names = f"subjectAltName=IP:{address},DNS:broker.test"
        signed = certificate(folder, "broker", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", names)
        container.put_archive("/tmp", engine.archive_of({"broker.pem": signed}))
        topics.prepare(Access(f"{address}:9095"), seconds=120)
        with KafkaAdminClient(bootstrap_servers=f"{address}:9095") as admin:
            account = UserScramCredentialUpsertion("lab", ScramMechanism.SCRAM_SHA_512, PASSWORD)
            admin.alter_user_scram_credentials([account])
        yield Theirs(address, folder / "client.properties")
    finally:
        container.remove(force=True)


@pytest.fixture(scope="module")
def theirs(broker):
    """The broker, and the job that `cluster submit` runs on two workers, over TLS and SASL."""
    with standalone() as spark, spark.job(broker.access):
        yield broker


def assert_steps_come(running):
    trace = stoplab.collect(running, "novice", 20)
    assert trace.provenance["pipeline"] == "kafka"
    assert (trace.counts >= 0).mean() > 0.9 and (trace.counts.max(axis=0) > 0).all()


def test_each_mistake_in_the_settings_is_named(broker, tmp_path):
    certificate(tmp_path, "stranger")
    for change, cause in [
        ({"password": "wrong"}, "invalid credentials|wrong username or password"),
        ({"mechanism": "PLAIN"}, "UnsupportedSaslMechanism|hung up"),
        ({"ca_file": str(tmp_path / "stranger.pem")}, "certificate verify failed"),
        ({"ca_file": ""}, "certificate verify failed"),
        ({"tls": False, "mechanism": ""}, "wrong security.protocol"),
    ]:
        with pytest.raises(stoplab.StoplabError, match=cause):
            topics.prepare(replace(broker.access, **change), seconds=3)


def test_a_lab_over_tls_and_sasl_shows_the_password_nowhere(theirs, cli):
    bootstrap, settings = theirs.access.bootstrap, ["--kafka-config", theirs.settings]
    assert theirs.access.password == PASSWORD
    assert cli.json("cluster", "check", bootstrap, *settings) == {"brokers": [bootstrap]}
    cli.json("up", "--name", "secured", "--cluster", bootstrap, *settings)
    try:
        with stoplab.attach("secured") as running:
            assert_steps_come(running)
        assert not on_a_command_line("quoted")
        assert not any("quoted" in containers.log_tail(each.id, 1000) for each in containers.find("secured"))
    finally:
        stoplab.down("secured")


def test_a_lab_over_tls_to_a_broker_that_advertises_a_name(theirs, monkeypatch, tmp_path):
    look_up = socket.getaddrinfo

    def with_our_name(host, *others, **options):
        return look_up(theirs.address if host == "broker.test" else host, *others, **options)

    monkeypatch.setattr(socket, "getaddrinfo", with_our_name)
    settings = tmp_path / "client.properties"
    settings.write_text(f"security.protocol=ssl\nssl.ca.location={theirs.access.ca_file}\n")
    with stoplab.launch("small", name="named", cluster="broker.test:9097", kafka_config=settings) as running:
        assert_steps_come(running)


def test_a_lab_on_a_cluster_given_by_address(theirs):
    with stoplab.launch("small", name="remote", cluster=f"{theirs.address}:9095") as running:
        assert_steps_come(running)
