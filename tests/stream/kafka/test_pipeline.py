"""The real broker and the real job."""

import random
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from google.protobuf.json_format import Parse
from played_lab import PlayedLab, assert_counted, clock_from, send, spoilt, watching

from stoplab import Defender, load_model, solve
from stoplab.protos.events_pb2 import Event
from stoplab.stream.embedded import EmbeddedReader
from stoplab.stream.kafka import cluster, publisher
from stoplab.stream.kafka.publisher import Publisher
from stoplab.stream.kafka.reader import KafkaReader

pytestmark = pytest.mark.docker
RECORDING = Path(__file__).with_name("lab_events.jsonl")  # the small lab's sensors during an attack
NO_EVENTS = [None, b"", b"\xff" * 9, b'{"lab": "json"}', b"\x0a\x02\xff\xfe", b"\x3a\x7f\x08", b"\x0b" * 5000]


def test_a_labs_recorded_events_give_the_same_steps_through_both_pipelines(kafka):
    recorded = [Parse(line, Event()) for line in RECORDING.read_text().splitlines()]
    steps = range(max(event.step for event in recorded) + 1)
    lab, clock = PlayedLab().name, clock_from(-len(steps) * 0.25)
    for event in recorded:
        event.lab, event.step_end_us = lab, clock.end_us(event.step)
    mixed = recorded * 2 + list(spoilt(recorded[::10]))
    random.Random(1).shuffle(mixed)
    values = [event.SerializeToString() for event in mixed]
    for place, value in enumerate(NO_EVENTS):
        values.insert(place * 100, value)

    with (
        EmbeddedReader(lab, clock) as clean,
        EmbeddedReader(lab, clock) as embedded,
        KafkaReader(kafka.access, lab, clock) as brokered,
    ):
        clean.add(recorded)
        embedded.add(mixed)
        send(kafka, lab, values)
        expected, *traces = (
            [(step.counts, step.events) for step in map(reader.get, steps)] for reader in (clean, embedded, brokered)
        )
    assert traces == [expected, expected]
    assert all(sum(channel) > 0 for channel in zip(*(counts for counts, _ in expected), strict=True))


def test_a_dead_sensor_makes_only_its_own_channel_missing(kafka):
    lab = PlayedLab()
    dead = {"host1": range(4, 16), "gateway": range(18, 22)}
    with watching(kafka, lab, keep=lambda event: event.step not in dead.get(event.sensor, ())) as reader:
        for step in range(24):
            severe, warning, logins = lab.counts(step)
            alerts = (None, None) if step in dead["gateway"] else (severe, warning)
            assert reader.get(step).counts == (*alerts, None if step in dead["host1"] else logins)
            assert time.time() < lab.clock.end(step) + 10


def test_labs_of_any_size_and_pace_join_and_leave(kafka):
    job = cluster.containers()["spark"].attrs["State"]["StartedAt"]
    steady = PlayedLab(clock_from(step_seconds=0.5), hosts=31)
    with watching(kafka, steady) as reader:
        for seed, (hosts, seconds) in enumerate([(1, 0.05), (8, 0.7)], 1):
            visitor = PlayedLab(clock_from(step_seconds=seconds), hosts, seed=seed)
            with watching(kafka, visitor) as visiting:
                assert_counted(visiting, visitor, range(3))
        assert_counted(reader, steady, range(steady.clock.now() + 1))
    assert cluster.containers()["spark"].attrs["State"]["StartedAt"] == job


def test_a_new_lab_under_an_old_name_sees_none_of_the_old_steps(kafka):
    old = PlayedLab()
    with watching(kafka, old) as still_running:
        assert_counted(still_running, old, range(3))
        new = replace(old, clock=clock_from(), seed=1)
        with watching(kafka, new, keep=lambda event: event.step != 1 or event.sensor != "gateway") as reader:
            assert_counted(reader, new, [0, 2, 3])
            assert reader.get(1).counts == (None, None, new.counts(1)[2])


def test_events_early_in_a_long_step_wait_until_the_job_will_take_them(kafka, monkeypatch):
    monkeypatch.setattr(publisher, "LEAD", 0.5)
    lab = PlayedLab(clock_from(2 - 3600, step_seconds=3600))
    with Publisher(kafka.access) as early, KafkaReader(kafka.access, lab.name, lab.clock) as reader:
        early.publish(lab.events(0))
        step = reader.get(0)
    assert step.counts == lab.counts(0)
    assert step.completed_at > lab.clock.end(0) - 0.5


@pytest.mark.parametrize("service", ["spark", "kafka"])
def test_after_a_crash_every_step_comes_once_and_no_stop_twice(kafka, crash, service):
    policy = solve(load_model("three-channels")).policy
    lab = PlayedLab()
    with watching(kafka, lab) as reader:
        steps = [reader.get(step) for step in range(6)]
        crash(service)
        crashed = lab.clock.now()
        while steps[-1].index < crashed + 4 or steps[-1].late:
            steps.append(reader.get(len(steps)))
        assert [len(step.events) for step in steps] == [len(lab.events(step.index)) for step in steps]
    assert cluster.containers()[service].attrs["RestartCount"] > 0
    assert steps[crashed + 1].late

    def stops(observations):
        defender, taken = Defender(policy, 0), []
        for step, counts in enumerate(observations):
            if defender.observe(counts):
                taken.append(step)
            if not defender.stops_left:
                defender.reset(0)
        return taken

    assert [step.counts for step in steps] == [lab.counts(step) for step in range(len(steps))]
    assert stops(step.counts for step in steps) == stops(map(lab.counts, range(len(steps)))) != []


def test_the_counts_come_from_spark(kafka):
    lab = PlayedLab(clock_from(-0.25))
    spark = cluster.containers()["spark"]
    with KafkaReader(kafka.access, lab.name, lab.clock, outage=2) as reader, ExitStack() as paused:
        spark.pause()
        paused.callback(spark.unpause)
        send(kafka, lab.name, [event.SerializeToString() for event in lab.events(0)])
        step = reader.get(0)
        assert step.counts == (None, None, None)
        assert len(step.events) == len(lab.events(0))
