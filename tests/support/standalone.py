"""A standalone Spark master and two workers, as a user's own cluster. All of it listens on 127.0.0.1."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import javaproperties
from docker.models.containers import Container

from stoplab.common import engine
from stoplab.stream.kafka import cluster, images

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@dataclass(frozen=True)
class Standalone:
    container: Container
    master: str
    folder: Path

    @property
    def environment(self):
        """With it, `submit` finds this cluster's spark-submit, and puts the job where that can read it."""
        return os.environ | {"TMPDIR": str(self.folder), "PATH": f"{self.folder}:{os.environ['PATH']}"}

    def settings(self, access):
        """The option that names a client.properties file for the broker."""
        path = self.folder / "client.properties"
        properties = access.for_java() | {"ssl.truststore.location": access.ca_file}
        properties.pop("ssl.truststore.certificates", None)
        path.write_text(javaproperties.dumps(properties))
        return ["--kafka-config", str(path)]

    def submission(self, access, *options):
        """The arguments of the `stoplab` command that submits the job to this cluster."""
        arguments = ["cluster", "submit", access.bootstrap, *self.settings(access), "--master", self.master]
        return [*arguments, "--checkpoints", "/tmp/checkpoints", "--no-connectors", *options]

    @contextmanager
    def job(self, access, *options):
        command = [sys.executable, "-m", "stoplab", *self.submission(access, *options)]
        with subprocess.Popen(command, env=self.environment) as submitted:
            try:
                cluster.check(access, seconds=200)
                yield
            finally:
                self.container.exec_run(["bash", "-c", "kill -9 $(</tmp/driver)"])
                submitted.wait()


@contextmanager
def standalone():
    port = cluster.free_port()
    master = f"spark://127.0.0.1:{port}"
    daemon = "spark-class org.apache.spark.deploy"
    # A worker that finds no master waits several seconds before it tries again.
    script = f"""
        mkdir /tmp/conf && cp /etc/stream/log4j2.properties /tmp/conf
        printf '%s\\n' 'spark.master.rest.enabled false' 'spark.ui.enabled false' >/tmp/conf/spark-defaults.conf
        {daemon}.master.Master --host 127.0.0.1 --port {port} --webui-port 0 &
        until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.2; done
        for n in 1 2; do
            {daemon}.worker.Worker {master} --cores 2 --memory 1g --webui-port 0 --work-dir /tmp/$n &
        done
        wait"""
    with tempfile.TemporaryDirectory() as folder:
        container = engine.client().containers.run(
            images.build(),
            ["bash", "-c", script],
            detach=True,
            init=True,
            user="root",
            cpu_shares=8192,  # as the bundled job has
            network_mode="host",
            volumes=[f"{folder}:{folder}:ro"],
            environment={"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_CONF_DIR": "/tmp/conf", "JDK_JAVA_OPTIONS": QUICK_JVM},
            labels={engine.OWNER_LABEL: engine.owner()},
        )
        try:
            wrapper = Path(folder, "spark-submit")
            inside = 'echo $$ >/tmp/driver; exec spark-submit "$@"'
            wrapper.write_text(f"#!/bin/sh\nexec docker exec {container.id} bash -c '{inside}' - \"$@\"\n")
            wrapper.chmod(0o755)
            yield Standalone(container, master, Path(folder))
        finally:
            container.remove(force=True)
