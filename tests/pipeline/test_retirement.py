"""The `retire` event, the machine quota and the tracking of stop durations."""

import pytest
from msgspec.structs import replace

from judder.errors import RecordError
from judder.pipeline.admission import quota
from judder.pipeline.catalog import Catalog
from judder.pipeline.output.coverage import CoverageState
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.machine_settings import MachineSettings
from judder.records.plant import parse_plant
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import START, Fault, RotatingMachine, Sampling
from tests.support.pipeline_driver import StatusTracker

SAMPLING = Sampling(every=2 * MINUTE, window=1024)
END = START + 4 * HOUR


def make_log_entries(records):
    return [LogEntry(record, record.time) for record in records]


@pytest.fixture
def tracker():
    """Return a tracker in which sensor `old` was renamed to `new` during an alarm."""
    tracker = StatusTracker(MachineSettings(baseline=40))
    faulty_pump = RotatingMachine(
        "pump", sampling=SAMPLING, faults=(Fault("outer_race", 1.0, 90 * MINUTE),)
    )
    tracker.process(
        make_log_entries(replace(chunk, sensor="old") for chunk in faulty_pump.chunks(2 * HOUR))
    )
    healthy = RotatingMachine("pump", sampling=SAMPLING).chunks(4 * HOUR, 2 * HOUR)
    tracker.process(make_log_entries(replace(chunk, sensor="new") for chunk in healthy))
    assert tracker.machines["pump"].condition == "alarm"
    return tracker


def test_retiring_sensor_clears_its_alarm_and_keeps_other_baselines(tracker):
    results = tracker.process(make_log_entries([Event("pump", END, "retire", "old", by="Kim")]))
    assert [(change.change, change.condition) for change in results.alarms] == [("cleared", "ok")]
    assert results.annotations[0].text == "retired by Kim"
    assert [status.retired for status in tracker.sensors.values()] == [True, False]
    assert (tracker.machines["pump"].condition, tracker.machines["pump"].retired) == ("ok", False)


def test_retired_machine_clears_alarm_accepts_events_and_can_resume(tracker):
    results = tracker.process(make_log_entries([Event("pump", END, "retire")]))
    assert [change.change for change in results.alarms] == ["cleared"]
    assert (results.machines[-1].state, results.machines[-1].since) == ("retired", None)
    tracker.restart("pump")
    events = [Event("pump", END + 1, kind) for kind in ("ack", "repaired", "relearn", "retire")]
    assert tracker.process(make_log_entries(events)).alarms == []
    assert all(status.retired for status in (*tracker.sensors.values(), tracker.machines["pump"]))
    tracker.process(
        make_log_entries(RotatingMachine("pump", sampling=SAMPLING).chunks(6 * HOUR, 4 * HOUR + 1))
    )
    assert (tracker.machines["pump"].condition, tracker.machines["pump"].retired) == ("ok", False)


def test_event_updates_status_but_not_last_seen_time(tracker):
    last_seen_time = tracker.sensors["pump", "new"].time
    tracker.process(make_log_entries([Event("pump", END + DAY, "ack")]))
    assert tracker.machines["pump"].acknowledged
    tracker.process(make_log_entries([Event("pump", END + DAY, "repaired")]))
    assert {status.condition for status in tracker.sensors.values()} == {"unknown"}
    assert 0 < tracker.machines["pump"].time - last_seen_time < 10


def test_retire_rejects_regime():
    with pytest.raises(RecordError, match="`regime`"):
        Event("pump", END, "retire", regime="T1")


def test_machine_quota_admits_only_known_and_configured_machines(monkeypatch):
    def list_rejected_machines(pipeline, *records):
        results = pipeline.process([LogEntry(record, END) for record in records])
        return [rejection.entry.record.machine for rejection in results.rejected_entries]

    def make_machine_chunks(*names):
        return [replace(next(chunks), machine=name) for name in names]

    monkeypatch.setattr(quota, "MAX_MACHINES", 6)
    monkeypatch.setattr(quota, "MIN_MACHINES_PER_PARTITION", 1)
    chunks = RotatingMachine(sampling=SAMPLING).chunks(4 * HOUR)
    catalog = Catalog.from_plant(parse_plant("[machines.listed]"))
    original, restarted = Pipeline(catalog, partitions=2), Pipeline(catalog, partitions=2)
    assert list_rejected_machines(
        original, *make_machine_chunks("a", "b", "c", "d", "a", "listed")
    ) == ["d"]
    assert original.snapshot(0, "d") is None
    assert (
        list_rejected_machines(original, *(Event(name, END, "retire") for name in ("b", "c"))) == []
    )
    restarted.reserve(0, {name: original.snapshot(0, name) for name in ("a", "b", "c", "listed")})
    for pipeline in (original, restarted):
        assert list_rejected_machines(pipeline, *make_machine_chunks("e", "f", "b")) == ["f", "b"]


def test_stop_durations_are_recorded_and_exclude_data_gaps():
    coverage, time = CoverageState(), START
    for state, hours in [("running", 5), ("idle", 60), ("running", 5), ("idle", 2)]:
        for _ in range(hours):
            coverage.add_row(state, time := time + HOUR, HOUR, 0)
    assert coverage.stops == [60 * HOUR]
    coverage.add_row("idle", time + 90 * DAY, HOUR, 90 * DAY - 3 * HOUR)
    assert time + 90 * DAY - coverage.idle_since == 4 * HOUR
