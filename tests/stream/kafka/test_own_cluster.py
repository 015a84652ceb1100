"""The job on a standalone Spark master and two workers, and labs that know the cluster only by its address."""

import time
from contextlib import ExitStack

import pytest
from played_lab import PlayedLab, assert_counted, clock_from, send, watching
from standalone import standalone

from stoplab import StoplabError
from stoplab.stream.contract import SKEW
from stoplab.stream.kafka import cluster
from stoplab.stream.kafka.reader import KafkaReader

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def spark():
    with standalone() as running:
        yield running


@pytest.fixture(scope="module")
def broker(session_cluster):
    return session_cluster.start()


def test_a_spark_older_than_4_3_is_refused(cli, broker, spark):
    # Spark reads its version from the first such file on its class path, which begins with its settings folder.
    release = "/tmp/conf/spark-version-info.properties"
    spark.container.exec_run(["sh", "-c", f"echo version=4.2.1 >{release}"])
    try:
        message = cli.refusal(*spark.submission(broker.access), env=spark.environment)
    finally:
        spark.container.exec_run(["rm", release])
    assert "This is Spark 4.2.1" in message
    assert "Upgrade the cluster to 4.3" in message


def test_a_cluster_with_too_few_slots_is_refused(cli, broker, spark):
    # No worker has room for such an executor.
    options = ["--", "--executor-memory", "2g", "--conf", "spark.scheduler.maxRegisteredResourcesWaitingTime=1s"]
    message = cli.refusal(*spark.submission(broker.access, *options), env=spark.environment)
    assert "too few slots" in message
    assert "needs 3" in message
    assert "Add a worker" in message


def test_a_broker_without_the_job_is_refused(broker):
    job = cluster.containers()["spark"]
    job.pause()
    try:
        with pytest.raises(StoplabError, match="no Spark job counted a probe"):
            cluster.check(broker.access, seconds=1)
    finally:
        job.unpause()


def test_wrong_clocks_cost_no_other_lab_a_step(cli, broker, spark):
    """The watermark moves only at a checkpoint, so this job takes one every five seconds."""

    def checkpoints():
        listed = spark.container.exec_run(["sh", "-c", "ls /tmp/checkpoints/*/commits 2>/dev/null"]).output.split()
        return max(map(int, listed), default=-1) + 1

    options = ["--", "--conf", "spark.stoplab.checkpointInterval=5 seconds"]
    options += ["--conf", "spark.sql.streaming.stateStore.maintenanceInterval=1s"]
    cluster.containers()["spark"].kill()
    with spark.job(broker.access, *options), ExitStack() as stack:
        checked = cli.json("cluster", "check", broker.bootstrap, *spark.settings(broker.access))
        assert checked == {"brokers": [broker.bootstrap]}
        for ahead in (SKEW - 5, 3600, 100 * 365 * 86400, -3600):
            wrong = PlayedLab(clock_from(ahead))
            send(broker, wrong.name, [event.SerializeToString() for event in wrong.events(0)])
        lab = PlayedLab(hosts=31)
        reader = stack.enter_context(watching(broker, lab))
        before = checkpoints()
        while checkpoints() < before + 2:
            time.sleep(0.5)
        assert_counted(reader, lab, range(lab.clock.now() + 4))

        lagging = PlayedLab(clock_from(10 - SKEW))
        with KafkaReader(broker.access, lagging.name, lagging.clock, outage=2 * SKEW) as behind:
            send(broker, lagging.name, [event.SerializeToString() for event in lagging.events(0)])
            assert_counted(behind, lagging, [0])
        # Each checkpoint leaves a snapshot, without which Spark keeps every changelog.
        while spark.container.exec_run(["sh", "-c", "ls /tmp/checkpoints/*/state/*/0/1_*.changelog"]).exit_code == 0:
            assert checkpoints() < 9
            time.sleep(0.5)
        executors = spark.container.exec_run(["sh", "-c", "ls -d /tmp/[12]/app-*"]).output.decode()
    assert "/tmp/1/" in executors
    assert "/tmp/2/" in executors
