import time
from typing import Annotated, Any, Literal

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, KafkaConfig
from stoplab.common.errors import StoplabError


def command(
    action: Literal["build", "start", "stop", "submit", "check"],
    kafka: Annotated[str | None, typer.Argument(help="submit, check: your broker's HOST:PORT.")] = None,
    options: Annotated[list[str] | None, typer.Argument(help="submit: after --, options for spark-submit.")] = None,
    kafka_config: KafkaConfig = None,
    master: Annotated[str | None, typer.Option(help="submit: Spark's master, such as spark://HOST:7077.")] = None,
    checkpoints: Annotated[str | None, typer.Option(help="submit: a folder or URL that all workers share.")] = None,
    partitions: Annotated[int, typer.Option(min=1, max=1000, help="submit: partitions of new topics.")] = 1,
    connectors: Annotated[bool, typer.Option(help="submit: have Spark fetch its connectors from Maven.")] = True,
    spark_submit: Annotated[str, typer.Option(help="submit: your cluster's spark-submit.")] = "spark-submit",
    as_json: Json = False,
) -> None:
    """Run Kafka and Spark: build, start or stop the bundled pair, or submit the job to your own and check it."""
    from stoplab.stream.kafka import cluster, images, submit
    from stoplab.stream.kafka.client_properties import load_access

    began = time.perf_counter()
    if action in ("submit", "check") and not kafka:
        raise StoplabError(f"Name your Kafka broker: stoplab cluster {action} HOST:PORT.")
    if action not in ("submit", "check") and (kafka or kafka_config):
        raise StoplabError(f"`cluster {action}` is for the bundled Kafka and Spark, and takes no address or settings.")
    values: dict[str, Any]
    if action == "build":
        image = images.build(output.say)
        values, text = {"image": image}, f"The image {image} is ready."
    elif action == "start":
        started = cluster.start(output.say)
        values = {"network": started.network, "bootstrap": started.bootstrap, "inside": started.inside}
        values["seconds"], text = time.perf_counter() - began, f"Kafka and Spark are ready at {started.bootstrap}."
    elif action == "stop":
        stopped = cluster.stop()
        values, text = {"stopped": stopped}, "Removed Kafka and Spark." if stopped else "No cluster is running."
    elif action == "check":
        brokers = cluster.check(load_access(str(kafka), kafka_config))
        values, text = {"brokers": brokers}, f"A probe came back through Spark and {', '.join(brokers)}."
    elif not master or not checkpoints:
        raise StoplabError("Give --master, Spark's address, and --checkpoints, a folder that all its workers share.")
    else:
        access = load_access(str(kafka), kafka_config)
        status = submit.submit(access, master, checkpoints, partitions, connectors, spark_submit, options or ())
        values, text = {"status": status}, f"The job ended with status {status}."
    output.result(as_json, values, text)
    raise typer.Exit(values.get("status", 0))
