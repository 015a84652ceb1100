"""Pulling images from a real registry on loopback, and the choice of an IDS."""

import hashlib
import io
import json
import os
import random
import time

import pytest
import requests

import stoplab
from stoplab.common import engine
from stoplab.emulation import containers, doctor
from stoplab.emulation.ids import SNORT_VARIABLE, IdsError
from stoplab.emulation.images import lab_image
from stoplab.emulation.topology import Lab
from stoplab.stream.kafka.cluster import free_port

pytestmark = pytest.mark.docker
REGISTRY = b"""ARG BASE
FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends docker-registry
"""
SETTINGS = "{version: 0.1, storage: {inmemory: {}}, http: {addr: '%s'}}"
TINY = Lab.model_validate(doctor.SMALLEST)


def load_image(tag, architecture, size=1000):
    """An image of one file, with no shell and no Snort."""
    layer = engine.archive_of({"filler": random.Random(tag).randbytes(size)})
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = {"architecture": architecture, "os": "linux", "config": {}, "rootfs": layers}
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    engine.client().images.load(io.BytesIO(engine.archive_of(files | {"layer.tar": layer})))


@pytest.fixture(scope="module")
def registry():
    address = f"127.0.0.1:{free_port()}"
    script = 'echo "$0" >/tmp/settings.yml; exec docker-registry serve /tmp/settings.yml'
    image = engine.build_image("stoplab-test-registry", {"Dockerfile": REGISTRY})
    command = ["sh", "-c", script, SETTINGS % address]
    container = engine.client().containers.run(image, command, network_mode="host", detach=True)
    try:
        session = requests.Session()
        session.trust_env = False
        session.mount(
            "http://", requests.adapters.HTTPAdapter(max_retries=requests.adapters.Retry(8, backoff_factor=0.1))
        )
        session.get(f"http://{address}/v2/").raise_for_status()
        yield address
    finally:
        container.remove(force=True)


@pytest.fixture
def publish(registry, request):
    """Puts an image into the registry, and leaves no copy here."""
    tag = f"{registry}/{request.node.originalname.replace('_', '-')}:{time.time_ns()}"

    def published(architecture=None, size=1000):
        load_image(tag, architecture or engine.architecture(), size)
        assert "error" not in engine.client().images.push(tag, auth_config={})
        engine.client().images.remove(tag)
        return tag

    yield published
    if engine.has_image(tag):
        engine.client().images.remove(tag)


def chosen(monkeypatch, image):
    """The IDS that `auto` runs, given that image for Snort, and all that it says."""
    monkeypatch.setenv(SNORT_VARIABLE, image)
    said = []
    with stoplab.launch(TINY, name="auto", ids="auto", say=said.append) as running:
        return running.record.ids, "\n".join(said)


def test_a_pull_gives_its_size_and_progress(publish):
    said = []
    engine.obtain_image(tag := publish(size=12_000_000), said.append, "about 12 MB")
    assert said[0] == f"Pulling the image {tag} (about 12 MB)"
    assert " of 12 MB" in said[1]
    assert said[-1].startswith("  done: ") and engine.has_image(tag)


def test_an_absent_credential_helper_stops_neither_a_pull_nor_a_build(publish, monkeypatch, tmp_path):
    tag = publish()
    (tmp_path / "config.json").write_text('{"credsStore": "absent", "credHelpers": {"elsewhere.test": "absent"}}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    engine.client.cache_clear()
    try:
        assert engine.architectures(tag) == [engine.architecture()]
        engine.obtain_image(tag)
        built = engine.build_image("stoplab-test-login", {"Dockerfile": f"FROM {tag}\nENV A=1".encode()})
        engine.client().images.remove(built)
    finally:
        engine.client.cache_clear()
    assert engine.has_image(tag)


def test_auto_does_not_pull_an_image_for_another_processor(publish, monkeypatch):
    ids, said = chosen(monkeypatch, tag := publish("s390x"))
    assert ids == "suricata" and f"is built for s390x, and this engine runs on {engine.architecture()}" in said
    assert not engine.has_image(tag)


def test_auto_gives_the_registrys_refusal(registry, monkeypatch):
    ids, said = chosen(monkeypatch, f"{registry}/absent")
    assert ids == "suricata" and "manifest unknown" in said


def test_auto_turns_to_suricata_when_the_image_does_not_start(publish, monkeypatch):
    ids, said = chosen(monkeypatch, publish())
    assert ids == "suricata" and "Pulling the image" in said and '"sh": executable file not found' in said


def test_a_snort_that_ends_is_an_error_if_it_was_asked_for_and_doctor_says_so(monkeypatch):
    ids, said = chosen(monkeypatch, lab_image())
    assert ids == "suricata" and "snort: not found" in said
    with pytest.raises(IdsError, match="snort: not found"):
        stoplab.launch(TINY, name="auto", ids="snort")
    assert containers.find("auto") == []
    [check] = [check for check in doctor.diagnose() if check.name == "snort"]
    assert not check.ok and "snort: not found" in check.detail


def test_auto_and_doctor_take_an_image_that_starts(cli):
    """Without one named in the variable, this shows only that the two agree on Suricata."""
    image = os.environ.get(SNORT_VARIABLE)
    environment = os.environ | {SNORT_VARIABLE: image or lab_image()}
    try:
        ids = cli.json("up", "--ids", "auto", "--name", "auto", env=environment)["ids"]
    finally:
        stoplab.down("auto")
    [check] = [check for check in cli.json("doctor", env=environment)["checks"] if check["name"] == "snort"]
    assert (ids, check["ok"]) == (("snort", True) if image else ("suricata", False))
