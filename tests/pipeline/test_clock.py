"""Detection of clock skew from arrival times, as distinct from backlogs and replays."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from judder.pipeline.admission.clock import SensorClock
from judder.records.chunk import LogEntry
from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, HOUR, MINUTE, SECOND, parse_time
from judder.services.coverage.blind_spots import find_sensor_blind_spots
from judder.simulation import START, Fault, RotatingMachine, Sampling, merge_by_time
from tests.support.pipeline_driver import StatusTracker

LAG_TO_2001 = START - parse_time("2001-01-01")
INTERVALS = [SECOND, 10 * MINUTE, 4 * HOUR]


def make_pump(interval, *faults, **sampling):
    return RotatingMachine(
        "pump", sampling=Sampling(interval, window=2048, **sampling), faults=faults
    )


def make_live_entries(chunks, clock_lag=0):
    """Return entries appended 0.5 s after sampling, with timestamps `clock_lag` ns behind."""
    return [
        LogEntry(replace(chunk, time=chunk.time - clock_lag), chunk.time + SECOND // 2)
        for chunk in chunks
    ]


def make_burst_entries(chunks, arrival_time):
    return [LogEntry(chunk, arrival_time + 10**6 * index) for index, chunk in enumerate(chunks)]


def list_blind_spots(tracker, now):
    blind_spots = find_sensor_blind_spots(tracker.sensors.values(), now, now)
    return [(spot.kind, spot.reason) for spot in blind_spots if spot.is_persistent]


@pytest.fixture
def tracker():
    return StatusTracker(MachineSettings(baseline=40))


@pytest.mark.parametrize("interval", INTERVALS)
@pytest.mark.parametrize("step", [2 * HOUR, 30 * DAY, LAG_TO_2001])
def test_backward_clock_step_still_alarms_and_overwrites_no_row(tracker, interval, step):
    machine = make_pump(interval, Fault("outer_race", 1.0, 101 * interval))
    before = tracker.process(make_live_entries(machine.chunks(100 * interval)))
    after = tracker.process(make_live_entries(machine.chunks(200 * interval, 100 * interval), step))
    assert after.rows[-1].condition == "alarm" and after.alarms[-1].condition == "alarm"
    assert len(after.late_rows) <= max(2, 16 * SECOND // interval)
    times = [row.time for row in before.rows + after.rows]
    assert all(earlier < later for earlier, later in pairwise(times))
    [(kind, reason)] = list_blind_spots(tracker, START + 200 * interval)
    assert kind == "clock" and "behind their arrival" in reason
    if step > interval:
        assert abs(times[-1] - (START + 199 * interval)) < SECOND
        assert "clock was set back" in after.rows[-1].note

    # After the clock is corrected, rows use the chunk timestamps again.
    corrected_chunks = list(machine.chunks(210 * interval, 200 * interval))
    assert [row.time for row in tracker.process(make_live_entries(corrected_chunks)).rows] == [
        chunk.time for chunk in corrected_chunks
    ]
    assert list_blind_spots(tracker, START + 210 * interval) == []


@pytest.mark.parametrize("interval", INTERVALS)
@pytest.mark.parametrize("clock_lag", [10 * MINUTE, LAG_TO_2001, -8 * MINUTE])
def test_clock_skew_is_reported_without_retiming_or_false_silence(tracker, interval, clock_lag):
    for entry in make_live_entries(make_pump(interval).chunks(60 * interval), clock_lag):
        [row] = tracker.process([entry]).rows
        assert row.time == entry.record.time
        assert {kind for kind, _ in list_blind_spots(tracker, entry.appended + interval)} <= {
            "clock"
        }
    [(_, reason)] = list_blind_spots(tracker, entry.appended)
    assert ("behind" if clock_lag > 0 else "ahead of") in reason
    assert [
        kind for kind, _ in list_blind_spots(tracker, entry.appended + 3 * interval + 90 * SECOND)
    ] == ["silent"]
    # The timestamp jump at the clock correction (up to years) must not raise an alarm.
    later = tracker.process(
        make_live_entries(make_pump(interval).chunks(1100 * SECOND + 70 * interval, 60 * interval))
    )
    assert later.rows[-1].condition == "ok" and later.alarms == []
    assert list_blind_spots(tracker, later.rows[-1].time) == []


def test_correcting_fast_clock_marks_at_most_16_rows_late(tracker):
    machine = make_pump(SECOND)
    tracker.process(make_live_entries(machine.chunks(MINUTE), -8 * MINUTE))
    after = tracker.process(make_live_entries(machine.chunks(20 * MINUTE, MINUTE)))
    assert len(after.late_rows) <= 16
    assert after.rows[-1].time == START + 20 * MINUTE - SECOND and after.rows[-1].note is None


@pytest.mark.parametrize("interval", INTERVALS)
def test_burst_of_old_chunks_stays_late_after_long_silence(tracker, interval):
    tracker.process(make_live_entries(make_pump(interval).chunks(600 * interval, 500 * interval)))
    state = tracker.sensors["pump", "sensor"]
    faulty = list(make_pump(interval, Fault("outer_race", 1.0)).chunks(100 * interval))
    for attempt in range(1, 4):
        results = tracker.process(
            make_burst_entries(faulty, START + 600 * interval + attempt * DAY)
        )
        assert (len(results.late_rows), results.rows, results.alarms) == (100, [], [])
    assert tracker.sensors["pump", "sensor"] == state


@pytest.mark.parametrize("interval", [SECOND, 4 * HOUR])
def test_real_time_replay_stays_late_while_sensor_is_live(tracker, interval):
    live = make_live_entries(make_pump(interval).chunks(70 * interval + 5 * MINUTE))
    faulty = make_pump(SECOND, Fault("outer_race", 1.0), start=START + 65 * interval + SECOND // 3)
    replayed = make_live_entries(faulty.chunks(5 * MINUTE), 30 * DAY)
    results = tracker.process(sorted(live + replayed, key=lambda entry: entry.appended))
    assert (len(results.late_rows), results.alarms) == (len(replayed), [])


@pytest.mark.parametrize("speed", [0.5, 2, 20])
def test_replay_at_different_speed_stays_late(tracker, speed):
    tracker.process(make_live_entries(make_pump(SECOND).chunks(DAY + MINUTE, DAY)))
    replayed = [
        LogEntry(chunk, START + DAY + HOUR + round((chunk.time - START) / speed))
        for chunk in make_pump(SECOND).chunks(10 * MINUTE)
    ]
    assert tracker.process(replayed).rows == []


@pytest.mark.parametrize(("clock_lag", "expected_kinds"), [(0, []), (3 * HOUR, ["clock"])])
def test_hourly_upload_skew_is_measured_from_newest_window(tracker, clock_lag, expected_kinds):
    hourly = [
        LogEntry(entry.record, (entry.appended // HOUR + 1) * HOUR)
        for entry in make_live_entries(
            make_pump(10 * MINUTE, start=START + MINUTE).chunks(12 * HOUR), clock_lag
        )
    ]
    tracker.process(hourly)
    assert [kind for kind, _ in list_blind_spots(tracker, hourly[-1].appended)] == expected_kinds


def test_backlog_is_neither_clock_skew_nor_silence(tracker):
    tracker.process(make_live_entries(make_pump(MINUTE).chunks(HOUR)))
    for entry in make_burst_entries(make_pump(MINUTE).chunks(5 * HOUR, HOUR), START + 5 * HOUR):
        tracker.process([entry])
        assert list_blind_spots(tracker, entry.appended) == []


def test_lagging_sensor_is_not_silent_beside_synchronized_sensor(tracker):
    chunks = merge_by_time(make_pump(MINUTE, sensors=("de", "nde")).chunks(2 * HOUR))
    entries = [make_live_entries([chunk], HOUR * (chunk.sensor == "nde"))[0] for chunk in chunks]
    assert "silent" not in {row.state for row in tracker.process(entries).machines[3:]}
    assert tracker.machines["pump"].condition == "ok"


def test_clock_step_is_invariant_to_batching_and_restarts():
    machine = make_pump(SECOND, Fault("outer_race", 1.0, 70 * SECOND))
    entries = make_live_entries(machine.chunks(MINUTE)) + make_live_entries(
        machine.chunks(2 * MINUTE, MINUTE), 2 * HOUR
    )
    entries.append(entries[-1])
    reference_tracker, restarted_tracker = (
        StatusTracker(MachineSettings(baseline=40)) for _ in range(2)
    )
    expected, rows = reference_tracker.process(entries), []
    for start in range(0, len(entries), 7):
        rows += restarted_tracker.process(entries[start : start + 7]).rows
        restarted_tracker.restart("pump")
    assert rows == expected.rows and expected.duplicate_count == 1
    assert restarted_tracker.sensors == reference_tracker.sensors


@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 0, -HOUR, 70 * SECOND]), st.integers(0, 40))))
def test_row_time_is_bounded_by_chunk_and_arrival_times(steps):
    clock, latest_row_time, arrival_time, error = SensorClock(), 0, START, 0
    for jump, seconds in steps:
        arrival_time, error = arrival_time + seconds * SECOND, min(error + jump, 0)
        row_time = clock.assign_row_time(
            arrival_time + error, -error, arrival_time, latest_row_time, 10 * SECOND
        )
        assert arrival_time + error <= row_time <= arrival_time + 20 * SECOND
        latest_row_time = max(latest_row_time, row_time)
