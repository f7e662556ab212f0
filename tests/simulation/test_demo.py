"""Checks the demo's conditions and diagnoses against the injected faults."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from judder.analysis.scoring import score_records
from judder.records.times import HOUR, MINUTE
from judder.simulation import START, demo

# machine → (hour of the fault's onset, final condition, fault name)
INJECTED_FAULTS = {
    "pump-2": (60, "alarm", "outer_race"),
    "gearbox-1": (60, "alarm", "gear_tooth"),
    "fan-1": (54, "alarm", "unbalance"),
    "mill-1": (56, "alarm", None),
    "pump-5": (0, "watch", "misalignment"),
}


@pytest.fixture(scope="module")
def demo_run():
    """The demo's `rows` and alarm `changes`, each by machine."""
    rows, changes = defaultdict(list), defaultdict(list)
    for _, results in score_records(demo.generate_records(), demo.build_catalog()):
        assert not results.rejected_entries + results.late_rows
        for row in results.rows:
            rows[row.machine].append(row)
        for change in results.alarms:
            changes[change.machine].append(change.change)
    return SimpleNamespace(rows=rows, changes=changes)


@pytest.mark.parametrize("machine", INJECTED_FAULTS)
def test_injected_fault_is_detected_only_after_onset(demo_run, machine):
    onset_hour, condition, fault = INJECTED_FAULTS[machine]
    rows = [row for row in demo_run.rows[machine] if row.sensor != "free-end"]
    assert (rows[-1].condition, rows[-1].fault) == (condition, fault)
    assert {row.fault for row in rows} <= {None, fault}
    before = [row for row in rows if row.time < START + onset_hour * HOUR]
    assert not [row for row in before if row.fault or row.condition in ("watch", "alarm")]
    assert demo_run.changes[machine].count("raised") == (3 if machine == "mill-1" else 1)


def test_other_machines_have_no_alarm_fault_or_note(demo_run):
    rows, changes = demo_run.rows, demo_run.changes
    assert changes.keys() == INJECTED_FAULTS.keys()
    assert {row.fault for machine in rows.keys() - INJECTED_FAULTS for row in rows[machine]} == {
        None
    }
    assert {row.note for machine in rows for row in rows[machine]} == {None}
    assert {rows[name][-1].condition for name in ("pump-1", "compressor-1", "mixer-1")} == {"ok"}


def test_stopped_machine_is_idle_and_flat_sensor_is_faulty(demo_run):
    assert demo_run.rows["pump-3"][-1].state == "idle"
    assert demo_run.rows["pump-4"][-1].state == "sensor_fault"


def test_crack_diagnosis_follows_crack_growth(demo_run):
    grades = [row.diagnosis for row in demo_run.rows["gearbox-1"]]
    assert not {"slight-crack", "serious-crack"} & set(grades[: 60 * 4])
    assert grades[60 * 4 : 82 * 4].count("slight-crack") >= 0.9 * 22 * 4
    assert grades[-1] == "serious-crack"


def test_records_resume_from_any_time():
    since, until = 70 * HOUR + 7 * MINUTE, 73 * HOUR
    uninterrupted = [
        (record.machine, record.time)
        for record in demo.generate_records(since=69 * HOUR, until=until)
    ]
    resumed = [
        (record.machine, record.time) for record in demo.generate_records(since=since, until=until)
    ]
    assert resumed == [(machine, time) for machine, time in uninterrupted if time >= START + since]


@pytest.mark.slow
def test_record_count_matches_generated_records():
    assert sum(1 for _ in demo.generate_records()) == demo.RECORD_COUNT
