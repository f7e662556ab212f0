"""A status is written on each change and as a heartbeat, and silence stays correct."""

import numpy as np
import pytest
from msgspec.structs import replace

from judder.records.chunk import LogEntry
from judder.records.overall_values import OverallValues
from judder.records.silence import compute_silence_deadline
from judder.records.status import HEARTBEAT_INTERVAL
from judder.records.times import DAY, SECOND
from judder.simulation import START
from tests.support.pipeline_driver import StatusTracker


def make_entries(times, sensor="de", **values):
    values = {"velocity_rms": 1.5} | values
    return [LogEntry(OverallValues("pump", sensor, START + int(time), **values), START + int(time))
            for time in times]  # fmt: skip


def test_steady_sensor_gets_one_status_per_heartbeat():
    tracker = StatusTracker()
    entries = make_entries(np.arange(900) * SECOND)
    tracker.process(entries[:600])
    times = [
        status.time
        for entry in entries[600:]
        for status in tracker.process([entry]).sensor_statuses
    ]
    assert set(np.diff(times)) == {HEARTBEAT_INTERVAL}


@pytest.mark.parametrize(
    "gaps", [[1] * 100, [7] * 30, [20] * 20, [29] * 20, [600] * 9, [20] * 9 + [1] * 80 + [45] * 9]
)
def test_silence_is_never_early_and_at_most_one_heartbeat_late(gaps):
    tracker = StatusTracker()
    jitter = np.random.default_rng(0).uniform(0.9, 1.1, len(gaps))
    for entry in make_entries(np.cumsum(gaps * jitter) * SECOND):
        tracker.process([entry])
        for status in (tracker.sensors["pump", "de"], tracker.machines["pump"]):
            exact_deadline = compute_silence_deadline(entry.appended, status.interval)
            assert 0 <= status.silent_at - exact_deadline < HEARTBEAT_INTERVAL
            assert 0 <= entry.appended - status.time < HEARTBEAT_INTERVAL


def test_new_condition_is_written_before_the_heartbeat():
    tracker = StatusTracker()
    tracker.process(make_entries(np.arange(600) * SECOND))
    for entry in make_entries(np.arange(600, 700) * SECOND, velocity_rms=60.0):
        [row] = tracker.process([entry]).rows
        assert tracker.sensors["pump", "de"].condition == row.condition
        assert tracker.machines["pump"].condition == row.condition
    assert row.condition in ("watch", "alarm")


def test_low_battery_is_written_before_the_heartbeat():
    tracker = StatusTracker()
    tracker.process(make_entries(np.arange(600) * SECOND, battery=90.0))
    for entry in make_entries(np.arange(600, 620) * SECOND, battery=3.0):
        tracker.process([entry])
    assert tracker.sensors["pump", "de"].low_battery_since


def test_status_follows_a_backlog_that_arrives_at_once():
    tracker = StatusTracker()
    entries = make_entries(np.arange(200) * SECOND)
    tracker.process([replace(entry, appended=START + DAY) for entry in entries])
    assert entries[-1].record.time - tracker.sensors["pump", "de"].sampled < HEARTBEAT_INTERVAL
