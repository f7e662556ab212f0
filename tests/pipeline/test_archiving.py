"""Selection of waveforms for the archive."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from judder.pipeline.output.archiving import DAILY_QUOTA
from judder.records.chunk import Event, LogEntry
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import START, RotatingMachine, Sampling
from judder.simulation.duty import Duty
from judder.simulation.faults import Fault
from judder_models.diagnosis.folds import MIN_WINDOWS_PER_CLASS
from tests.support.pipeline_driver import StatusTracker, make_chunks, run_pipeline

PUMP = RotatingMachine(sampling=Sampling(HOUR))
FAULT_ONSET = 6 * DAY + 9 * HOUR
FAULTY_PUMP = replace(
    PUMP, faults=(Fault("outer_race", begins=FAULT_ONSET, ends=8 * DAY + 5 * HOUR),)
)


def make_log_entries(records):
    return [LogEntry(record, record.time, 0, offset) for offset, record in enumerate(records)]


def list_archived_windows(results):
    return [(waveform.chunk.time, waveform.reason) for waveform in results.waveforms]


def test_healthy_machine_archives_baseline_and_daily_windows():
    archived = list_archived_windows(
        StatusTracker().process(make_log_entries(PUMP.chunks(10 * DAY)))
    )
    reasons = Counter(reason for _, reason in archived)
    assert set(reasons) == {"daily", "baseline"}
    assert reasons["baseline"] <= 6
    assert min(time for time, reason in archived if reason == "baseline") < START + 2 * DAY
    assert {(time - START) // DAY for time, _ in archived} == set(range(10))
    assert sum(time >= START + 7 * DAY for time, _ in archived) == 3


def test_archives_windows_around_condition_change():
    results = StatusTracker().process(make_log_entries(FAULTY_PUMP.chunks(7 * DAY)))
    alarm_time, archived = results.alarms[0].time, dict(list_archived_windows(results))
    assert alarm_time > START + FAULT_ONSET
    assert archived[START + FAULT_ONSET] == "onset"
    assert archived[alarm_time] == "change"
    assert {alarm_time + HOUR, alarm_time + 2 * HOUR} <= archived.keys()


def test_archives_first_window_after_repair():
    repair = Event("pump", START + 8 * DAY + 5 * HOUR - MINUTE, "repaired")
    records = sorted([*FAULTY_PUMP.chunks(9 * DAY), repair], key=lambda record: record.time)
    archived = dict(list_archived_windows(StatusTracker().process(make_log_entries(records))))
    assert archived[repair.time + MINUTE] == "change"


def test_stopped_machine_archives_daily_window():
    stopped_pump = replace(PUMP, duty=Duty(stops=((4 * DAY, 9 * DAY),)))
    times = [
        time
        for time, _ in list_archived_windows(
            StatusTracker().process(make_log_entries(stopped_pump.chunks(10 * DAY)))
        )
    ]
    assert max(later - earlier for earlier, later in pairwise(times)) <= DAY + 2 * HOUR


def test_flapping_sensor_respects_daily_quota():
    windows = RotatingMachine().windows(8)[np.arange(1400) % 8]
    windows[200:][np.arange(1200) // 10 % 2 == 0] = 0
    results = StatusTracker().process(make_log_entries(make_chunks(windows, interval=MINUTE)))
    assert sum(a.state != b.state for a, b in pairwise(results.rows)) > 100
    assert DAILY_QUOTA <= len(results.waveforms) <= DAILY_QUOTA + 5


@pytest.mark.parametrize("batch_size", [1, 17])
def test_archive_is_invariant_to_batching_and_restarts(batch_size):
    entries, tracker, archived = make_log_entries(FAULTY_PUMP.chunks(7 * DAY)), StatusTracker(), []
    for start in range(0, len(entries), batch_size):
        archived += list_archived_windows(tracker.process(entries[start : start + batch_size]))
        tracker.restart("pump")
    assert archived == list_archived_windows(StatusTracker().process(entries))


def test_offline_recording_archives_nothing():
    assert run_pipeline(PUMP.chunks(2 * DAY)).waveforms == []


def test_snooze_preserves_condition_and_records_alarm_state():
    chunks = list(FAULTY_PUMP.chunks(7 * DAY))
    snooze = Event("pump", chunks[-1].time + 1, "snooze", by="planner", until=START + 9 * DAY)
    unsnoozed, snoozed = run_pipeline(chunks), run_pipeline([*chunks, snooze])
    annotation = snoozed.annotations[-1]
    assert snoozed.alarms == unsnoozed.alarms
    assert annotation.text == "snoozed until 2025-01-15T00:00:00Z by planner"
    assert (annotation.episode, annotation.changes) == (
        unsnoozed.alarms[0].episode,
        len(unsnoozed.alarms),
    )
    assert (annotation.severity, annotation.sampled) == (
        unsnoozed.rows[-1].severity,
        chunks[-1].time,
    )


def test_archives_enough_windows_to_train_on_a_job_within_one_day():
    flapping = [
        Fault("flat", begins=start * MINUTE, ends=(start + 10) * MINUTE) for start in (200, 230)
    ]
    defect = Fault("outer_race", 0.6, begins=300 * MINUTE, ends=330 * MINUTE)
    chunks = list(
        RotatingMachine(sampling=Sampling(MINUTE), faults=(*flapping, defect)).chunks(6 * HOUR)
    )
    repair = Event("pump", chunks[330].time - 1, "repaired")
    results = StatusTracker().process(make_log_entries([*chunks[:330], repair, *chunks[330:]]))
    before = [item for item in results.waveforms if item.condition in ("watch", "alarm")]
    after = [item for item in results.waveforms if item.chunk.time > repair.time]
    assert min(len(before), len(after)) >= MIN_WINDOWS_PER_CLASS
