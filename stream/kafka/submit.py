"""Running the Spark job on a user's own cluster, with that cluster's own spark-submit."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from stoplab.common.errors import StoplabError
from stoplab.stream.kafka import images, topics
from stoplab.stream.kafka.access import Access

OLDEST = (4, 3)


def submit(
    access: Access,
    master: str,
    checkpoints: str,
    partitions: int = 1,
    connectors: bool = True,
    spark_submit: str = "spark-submit",
    options: Sequence[str] = (),
) -> int:
    """Make the topics and run the job until it ends. Returns its exit status, which is 2 for too few slots.

    `checkpoints` is a folder that the driver and all workers share. `partitions` applies to topics that are not there
    yet. With `connectors`, Spark fetches its Kafka and protobuf connectors. `options` go to spark-submit.
    """
    version = _version(spark_submit)
    partitions = topics.prepare(access, partitions).partitions
    command = [spark_submit, "--master", master, "--conf", f"spark.sql.streaming.checkpointLocation={checkpoints}"]
    if connectors:
        packages = (f"org.apache.spark:spark-{name}_2.13:{version}" for name in ("sql-kafka-0-10", "protobuf"))
        command += ["--packages", ",".join(packages)]
    with tempfile.TemporaryDirectory(prefix="stoplab-job-") as folder:
        # Only this user can enter the folder, while anybody can read a command line.
        for name, content in (images.job_files() | {"kafka.json": json.dumps(access.for_java()).encode()}).items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        arguments = [f"{folder}/job.py", f"{folder}/kafka.json", str(partitions)]
        with subprocess.Popen([*command, *options, *arguments], stdout=2) as job:
            try:
                return job.wait()
            finally:
                job.terminate()  # not kill: the driver gives its slots back as it stops
                job.wait()


def _version(spark_submit: str) -> str:
    if not shutil.which(spark_submit):
        raise StoplabError(
            f"Cannot find {spark_submit}. Name your cluster's own with --spark-submit, or put it on PATH."
        )
    said = subprocess.run(
        [spark_submit, "--version"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
    found = re.search(r"\\ +version ((\d+)\.(\d+)\S*)", said)  # the line beside Spark's logo
    if not found:
        raise StoplabError(f"{spark_submit} did not give Spark's version. Check that it runs. It said:\n{said.strip()}")
    if (int(found[2]), int(found[3])) < OLDEST:
        oldest = "{}.{}".format(*OLDEST)
        raise StoplabError(
            f"This is Spark {found[1]}, and real-time mode aggregates only from Spark {oldest} on. "
            f"Upgrade the cluster to {oldest} or later, or use the bundled one with `stoplab cluster start`."
        )
    return found[1]
