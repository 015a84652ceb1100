import time
from typing import Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import Ids, Json, KafkaConfig, Name, Pipeline, Seed, Step
from stoplab.common.units import duration


def command(
    lab: Annotated[str, typer.Argument(help="small, paper, or the path of a lab.")] = "small",
    pipeline: Pipeline = "embedded",
    ids: Ids = "suricata",
    step: Step = "0.25s",
    cluster: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Use your own Kafka, on which the Spark job runs.")
    ] = None,
    kafka_config: KafkaConfig = None,
    name: Name = "default",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Start a lab, and return when it is ready."""
    from stoplab import launch, load_lab

    began = time.perf_counter()
    described, seconds = load_lab(lab), duration(step)
    options: dict[str, Any] = {"pipeline": pipeline, "ids": ids, "cluster": cluster, "kafka_config": kafka_config}
    running = launch(described, name=name, step_seconds=seconds, seed=seed, say=output.say, **options)
    running.close()
    values = {"name": name, "lab": described.name, "hosts": running.hosts, "seconds": time.perf_counter() - began}
    values |= {"ids": running.record.ids, "pipeline": running.record.pipeline, "step_seconds": seconds}
    text = f"The lab '{name}' is ready: {len(running.hosts)} hosts in {values['seconds']:.1f} s."
    output.result(as_json, values, text)
