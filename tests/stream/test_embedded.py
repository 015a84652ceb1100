import random
import threading
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from played_lab import PlayedLab, clock_from, spoilt

from stoplab.common.priorities import alert_channel
from stoplab.protos.events_pb2 import LOGINS
from stoplab.stream import steps
from stoplab.stream.embedded import EmbeddedReader
from stoplab.stream.steps import Clock


def reader_of(lab, **options):
    return EmbeddedReader(lab.name, lab.clock, **options)


@given(st.integers(1, 2 * 10**15), st.integers(1000, 10**9), st.integers(0, 10**5))
def test_a_step_holds_its_start_and_not_its_end(origin_us, step_us, step):
    clock = Clock(origin_us, step_us)
    assert clock.at(clock.end(step)) == step + 1
    assert clock.at((clock.end_us(step) - 1) / 1e6) == step


def test_priorities_1_and_2_are_severe():
    assert [each for each in [None, *range(256)] if alert_channel(each) == "severe"] == [1, 2]


@given(st.integers(0, 1000), st.integers(1, 31))
def test_repeats_order_and_malformed_events_change_nothing(seed, hosts):
    lab = PlayedLab(hosts=hosts, seed=seed)
    events = lab.events(0) + lab.events(1)
    mixed = events * 2 + list(spoilt(events))
    random.Random(seed).shuffle(mixed)
    with reader_of(lab) as reader:
        reader.add(mixed)
        for step in map(reader.get, range(2)):
            assert step.counts == lab.counts(step.index)
            assert sorted(map(str, step.events)) == sorted(map(str, lab.events(step.index)))


@pytest.mark.parametrize("lost", ["alert", "login", "marker"])
def test_one_lost_event_makes_its_feed_missing_rather_than_calmer(lost, monkeypatch):
    monkeypatch.setattr(steps, "PATIENCE", 0.05)
    lab = PlayedLab(clock_from(-0.25))
    severe, warning, logins = lab.counts(0)
    events = lab.events(0)
    events.remove(next(event for event in reversed(events) if event.HasField(lost)))
    with reader_of(lab) as reader:
        reader.add(events)
        step = reader.get(0)
    assert step.counts == ((None, None, logins) if lost == "alert" else (severe, warning, None))
    assert step.late and step.completed_at is None


def test_a_step_is_late_only_once_the_next_has_ended():
    lab = PlayedLab(clock_from(-50, step_seconds=20))
    with reader_of(lab) as reader:
        reader.add(lab.events(0) + lab.events(1))
        assert [reader.get(0).late, reader.get(1).late] == [True, False]


def test_with_no_sensor_at_all_a_step_is_missing_after_the_outage():
    lab = PlayedLab()
    with reader_of(lab, outage=0.1) as reader:
        assert reader.get(0).counts == (None, None, None)
    assert time.time() >= lab.clock.end(0) + 0.1


def test_a_step_that_every_sensor_passed_over_is_not_taken_for_an_outage(monkeypatch):
    monkeypatch.setattr(steps, "PATIENCE", 0.05)
    lab = PlayedLab(clock_from(-0.5))
    with reader_of(lab, outage=10**6) as reader:
        reader.add(lab.events(1))
        assert reader.get(0).counts == (None, None, None) and reader.missed == 1
        assert reader.get(1).counts == lab.counts(1) and reader.missed == 0


def test_a_dead_feed_is_waited_for_once_and_again_after_it_returns(monkeypatch):
    monkeypatch.setattr(steps, "PATIENCE", 1.0)
    lab = PlayedLab(clock_from(-1, step_seconds=0.1))

    def seconds_without_a_host(step):
        reader.add(event for event in lab.events(step) if event.sensor != "host0")
        began = time.time()
        assert reader.get(step).counts == (*lab.counts(step)[:2], None)
        return time.time() - began

    with reader_of(lab) as reader:
        assert seconds_without_a_host(0) > 0.9 > seconds_without_a_host(1)
        reader.add(lab.events(2))
        assert reader.get(2).counts == lab.counts(2)
        assert seconds_without_a_host(3) > 0.9


def test_a_feed_whose_sensors_have_reported_is_not_given_up_while_its_counts_are_slow(monkeypatch):
    class SlowLogins(EmbeddedReader):
        def _take_counts(self, counts):
            threading.Timer(0.3 * (counts.feed == LOGINS), super()._take_counts, [counts]).start()

    monkeypatch.setattr(steps, "PATIENCE", 0.05)
    lab = PlayedLab(clock_from(-0.25))
    with SlowLogins(lab.name, lab.clock, outage=30) as reader:
        reader.add(lab.events(0))
        assert reader.get(0).counts == lab.counts(0)


def test_closing_releases_a_waiting_get():
    with reader_of(PlayedLab()) as reader:
        threading.Timer(0.05, reader.close).start()
        assert reader.get(10**6).counts == (None, None, None)


def test_memory_stays_flat_when_nobody_reads(monkeypatch):
    lab = PlayedLab(clock_from(step_seconds=2), hosts=1)
    reader = reader_of(lab)
    held = []
    tracemalloc.start()
    for step in range(1000):
        monkeypatch.setattr(time, "time", lambda step=step: lab.clock.end(step))
        reader.add(lab.events(step))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[999] < 2 * held[200]
    assert reader.get(999).counts == lab.counts(999)
    assert reader.get(0).counts == (None, None, None)
