"""Checks on a trace that a lab writes, and waiting for it to grow."""

import time

import numpy as np

import stoplab
from stoplab.traces.events import read_events


def wait_for_rows(path, rows, going_on):
    while not path.exists() or path.read_text().count("\n") <= rows:
        assert going_on()
        time.sleep(0.02)


def assert_events_add_up(path, seen_share=0.9):
    """Each step is there once, and its counts are those of its raw events."""
    trace = stoplab.read_trace(path)
    assert all(episode.step.tolist() == list(range(len(episode))) for episode in trace.episodes())
    sums = {key: np.zeros(3, int) for key in zip(trace.episode.tolist(), trace.step.tolist(), strict=True)}
    for event in read_events(path):
        if event.channel in trace.channels and (event.episode, event.step) in sums:
            sums[event.episode, event.step][trace.channels.index(event.channel)] += event.count
    seen = trace.counts >= 0
    assert seen.mean() > seen_share
    assert (np.array(list(sums.values()))[seen] == trace.counts[seen]).all()


def stops_in(path, episode):
    return [each.signature for each in read_events(path) if each.channel == "stop" and each.episode == episode]
