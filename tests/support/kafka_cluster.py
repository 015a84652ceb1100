"""One real Kafka and Spark for the whole test run. pyproject.toml loads this as a plugin."""

import pytest


@pytest.fixture(scope="session")
def session_cluster(own_labs):
    from stoplab.stream.kafka import cluster

    yield cluster
    cluster.stop()


@pytest.fixture
def kafka(session_cluster):
    """A cluster that has just answered a probe, whatever earlier tests did to it."""
    return session_cluster.start()


@pytest.fixture
def crash(kafka, session_cluster):
    """Kills every process of ``kafka`` or ``spark``. Docker would take `docker kill` for a wish to stop it."""
    return lambda service: session_cluster.containers()[service].exec_run(["bash", "-c", "kill -9 -1"])
