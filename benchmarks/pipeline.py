"""Time the pipelines with played sensors and no lab: python benchmarks/pipeline.py [pace|rate|standalone] [SECONDS]

pace        start-up, then 32 sensors at 4 steps a second through both pipelines at once, then a crash of each JVM
rate        more and more events a second through the bundled Kafka and Spark
standalone  the same through a standalone Spark master and two workers
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, TopicPartition

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from played_lab import PlayedLab, clock_from, watching
from standalone import standalone

from stoplab.cli.output import say, table
from stoplab.protos.events_pb2 import ALERTS, Alert
from stoplab.stream.contract import EVENTS_TOPIC
from stoplab.stream.embedded import EmbeddedReader
from stoplab.stream.kafka import cluster, images
from stoplab.stream.kafka.probe import sensor_step
from stoplab.stream.kafka.publisher import Publisher

WARM_UP = 8  # steps
RATES = (400, 2_000, 4_000, 8_000, 12_000, 16_000, 24_000, 32_000)
COLUMNS = ["steps", "wrong", "missing", "late", "p50 ms", "p95 ms", "max ms"]


def follow(reader, lab, seconds):
    """The row of COLUMNS for a lab that is playing. Times run from a step's end to the return of `get`."""
    wrong, missing, late, delays = 0, 0, 0, []
    for index in range(WARM_UP, WARM_UP + round(seconds / lab.clock.step_seconds)):
        step = reader.get(index)
        delays.append(1000 * (time.time() - lab.clock.end(index)))
        wrong += any(got not in (None, true) for got, true in zip(step.counts, lab.counts(index), strict=True))
        missing += None in step.counts
        late += step.late
    return [len(delays), wrong, missing, late, *np.percentile(delays, [50, 95, 100]).round(1)]


def usage():
    """CPU seconds so far and resident MB, of Kafka and Spark together."""
    script = "cat /proc/[0-9]*/stat 2>/dev/null"
    lines = b"".join(each.exec_run(["sh", "-c", script]).output for each in cluster.containers().values()).splitlines()
    fields = [line.rpartition(b")")[2].split() for line in lines]
    ticks = sum(int(each) for process in fields for each in process[11:15])
    pages = sum(int(process[21]) for process in fields)
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def disk_mb():
    folders = {"kafka": "topics", "spark": "scratch"}
    return {
        name: int(each.exec_run(["du", "-sm", folders[name]]).output.split()[-2])
        for name, each in cluster.containers().items()
    }


def pace(kafka, seconds):
    lab = PlayedLab(clock_from(1), hosts=31)
    with (
        watching(kafka, lab) as brokered,
        EmbeddedReader(lab.name, lab.clock) as embedded,
        lab.playing(embedded.add),
        ThreadPoolExecutor() as pool,
    ):
        (cpu_before, _), began = usage(), time.time()
        rows = pool.map(lambda reader: follow(reader, lab, seconds), (embedded, brokered))
        print(
            table(["pipeline", *COLUMNS], [[name, *row] for name, row in zip(("embedded", "kafka"), rows, strict=True)])
        )
        cpu, megabytes = usage()
        print(f"Kafka and Spark: {(cpu - cpu_before) / (time.time() - began):.3f} cores, {megabytes:.0f} MB")
        print(f"MB on disk: {disk_mb()}")
        for name, container in cluster.containers().items():
            container.exec_run(["bash", "-c", "kill -9 -1"])
            crashed = lab.clock.now() + 1
            step = brokered.get(crashed)
            verdict = "right" if step.counts == lab.counts(crashed) else f"not right: {step.counts}"
            print(f"{name} killed: after {time.time() - lab.clock.end(crashed - 1):.1f} s the next step is {verdict}")


def flood(access, clock, rate, seconds):
    """Another lab, whose sensors each close a step of 100 events, spread evenly over time."""
    sensors = max(1, round(rate * clock.step_seconds / 100))
    alerts = [Alert(priority=2, signature="LAB port scan", source="10.0.0.9", destination="10.0.1.2")] * 99
    with Publisher(access) as publisher:
        for turn in range(round(seconds / clock.step_seconds) * sensors):
            step, sensor = divmod(turn, sensors)
            time.sleep(max(0, clock.end(step - 1) + clock.step_seconds * sensor / sensors - time.time()))
            publisher.publish(sensor_step("flood", clock, step, ALERTS, str(sensor), sensors, alerts))


def taken(kafka):
    """How many events the broker has taken so far."""
    with KafkaConsumer(**kafka.access.for_python()) as consumer:
        return sum(consumer.end_offsets([TopicPartition(EVENTS_TOPIC, 0)]).values())


def rate(kafka, seconds):
    """A lab's delay while another floods the same partition. A rate holds if under 1% of the lab's steps are late."""
    rows = []
    with watching(kafka, lab := PlayedLab(hosts=31)) as reader:
        follow(reader, lab, seconds)  # while the JVMs compile
    for events in RATES:
        lab = PlayedLab(clock_from(2), hosts=31)
        arguments = (kafka.access, lab.clock, events, seconds + WARM_UP * lab.clock.step_seconds)
        other = multiprocessing.get_context("spawn").Process(target=flood, args=arguments)
        other.start()
        with watching(kafka, lab) as reader:
            reader.get(WARM_UP - 1)
            before, began = taken(kafka), time.time()
            steps, wrong, missing, late, *delays = follow(reader, lab, seconds)
            measured = round((taken(kafka) - before) / (time.time() - began))
        other.join()
        rows.append([events, measured, steps, wrong, missing, late, *delays])
        if late >= steps / 100:
            break
    print(table(["offered a second", "taken a second", *COLUMNS], rows))


def main(part="pace", seconds=None):
    os.environ["STOPLAB_OWNER"] = f"benchmark-{os.getpid()}"
    images.build(say)
    try:
        began = time.time()
        kafka = cluster.start()
        print(f"Ready in {time.time() - began:.1f} s, after {usage()[0]:.1f} CPU seconds")
        if part == "pace":
            pace(kafka, float(seconds or 20))
        elif part == "rate":
            rate(kafka, float(seconds or 5))
        else:
            cluster.containers()["spark"].kill()
            with standalone() as spark, spark.job(kafka.access):
                rate(kafka, float(seconds or 5))
    finally:
        began = time.time()
        cluster.stop()
        print(f"Stopped in {time.time() - began:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
