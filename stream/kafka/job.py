"""The Spark job: every lab's events in, and a feed's counts out the moment that its step is complete.

Run by spark-submit. Its arguments are a JSON file of Kafka's client properties, which may hold a password, and the
events topic's number of partitions.

The job resumes from no checkpoint. Nobody waits for a step for longer than OUTAGE, so a new run reads just that far
back, and the readers drop what it repeats.
"""

import json
import sys
import time
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.protobuf.functions import from_protobuf, to_protobuf

from stoplab.common.priorities import SEVERE_PRIORITIES
from stoplab.stream.contract import COUNTS_TOPIC, EVENTS_TOPIC, LEAD, OUTAGE, SKEW, SLOTS

SETTINGS = {
    "spark.shuffle.streaming.networkBufferMaxWaitTimeMs": "2",
    # The session starts once all the executors that were asked for are there, or Spark gives up on them.
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.sql.streaming.minBatchesToRetain": "2",
    # Spark deletes a checkpoint's changelog only after a snapshot, by default every tenth, and RocksDB frees expired
    # state only when it compacts. Without these two, the files grow for hours.
    "spark.sql.streaming.stateStore.minDeltasForSnapshot": "1",
    "spark.sql.streaming.stateStore.rocksdb.compactOnCommit": "true",
    "spark.sql.streaming.stateStore.providerClass": (
        "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
    ),
    "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": "true",
    "spark.sql.streaming.stateStore.rocksdb.boundedMemoryUsage": "true",
    "spark.sql.streaming.stateStore.rocksdb.maxMemoryUsageMB": "96",
}
CHECKPOINT_INTERVAL = ("spark.stoplab.checkpointInterval", "5 minutes")  # state is cleared only at a checkpoint
STEP = ("lab", "feed", "step", "step_end")


def read_events(spark: SparkSession, kafka: dict[str, str], protos: bytes) -> DataFrame:
    """The well-formed events whose step ends near the time at which the broker took them."""
    records = (
        spark.readStream.format("kafka")
        .options(**kafka)
        .option("subscribe", EVENTS_TOPIC)
        .option("startingTimestamp", round((time.time() - OUTAGE - LEAD) * 1000))
        .option("startingOffsetsByTimestampStrategy", "latest")
        .option("failOnDataLoss", "false")  # a lost event leaves its step incomplete, which is how it should show
        .load()
    )
    options = {"mode": "PERMISSIVE", "emit.default.values": "true", "upcast.unsigned.ints": "true"}
    event = from_protobuf("value", "stoplab.Event", binaryDescriptorSet=protos, options=options)
    return (
        records.select(event.alias("event"), sql.unix_micros("timestamp").alias("taken_us"))
        .select("event.*", "taken_us")
        .where(
            """feed = 'ALERTS' AND alert IS NOT NULL OR feed = 'LOGINS' AND login IS NOT NULL
            OR feed IN ('ALERTS', 'LOGINS') AND marker.sensors > 0"""
        )
        # All labs share one watermark. This keeps any event from pushing it past another that the filter admits.
        .where(f"step_end_us BETWEEN taken_us - {SKEW * 10**6} AND taken_us + {SKEW * 10**6}")
        .withColumn("step_end", sql.timestamp_micros("step_end_us"))
        .withWatermark("step_end", f"{2 * SKEW + 1} seconds")
    )


def count_steps(events: DataFrame) -> DataFrame:
    severe = sql.col("alert.priority").isin(*SEVERE_PRIORITIES)
    return (
        events.dropDuplicates([*STEP, "sensor", "sequence"])
        .groupBy(*STEP)
        .agg(
            sql.count_if(severe).alias("severe"),
            sql.count_if(~severe).alias("warning"),
            sql.sum(sql.coalesce("login.attempts", sql.lit(0))).alias("logins"),
            sql.max("marker.sensors").alias("sensors"),
            sql.count("marker.sensors").alias("markers"),
            sql.sum(sql.coalesce("marker.events", sql.lit(-1))).alias("awaited"),
        )
        .where("markers = sensors AND awaited = 0")
        .select("lab", "feed", "step", sql.unix_micros("step_end").alias("step_end_us"), "severe", "warning", "logins")
    )


def main(properties: Path, partitions: int) -> None:
    kafka = {f"kafka.{key}": value for key, value in json.loads(properties.read_bytes()).items()}
    slots = SLOTS * partitions
    settings = SETTINGS | {"spark.sql.shuffle.partitions": partitions, "spark.cores.max": slots}
    spark = SparkSession.builder.appName("stoplab").config(map=settings).getOrCreate()
    if spark.sparkContext.defaultParallelism < slots:
        print(
            f"Error: Spark offers too few slots. The job's stages all run at once, so it needs {slots}: {SLOTS} for "
            f"each partition of {EVENTS_TOPIC}. Add a worker, free some cores, or raise SPARK_WORKER_CORES "
            "(a slot needs no core of its own).",
            file=sys.stderr,
        )
        sys.exit(2)
    protos = Path(__file__).with_name("events.desc").read_bytes()
    counts = count_steps(read_events(spark, kafka, protos))
    value = to_protobuf(sql.struct(*counts.columns), "stoplab.Counts", binaryDescriptorSet=protos)
    (
        counts.select(sql.col("lab").alias("key"), value.alias("value"))
        .writeStream.format("kafka")
        .options(**kafka)
        .option("kafka.linger.ms", 0)
        .option("kafka.enable.idempotence", "false")
        .option("topic", COUNTS_TOPIC)
        .outputMode("update")
        .trigger(realTime=spark.conf.get(*CHECKPOINT_INTERVAL))
        .start()
        .awaitTermination()
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
