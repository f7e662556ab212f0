"""Closing, reopening and annotating an alarm."""

from functools import cache

import pytest
from msgspec.structs import replace

from judder.records.chunk import Event
from judder.records.machine_settings import Limits, MachineSettings
from judder.records.overall_values import OverallValues
from judder.records.plant import parse_plant
from judder.records.times import DAY, HOUR
from judder.simulation import START, Fault, RotatingMachine, Sampling
from judder.simulation.component_faults import ComponentFault
from judder.simulation.drivetrain import DrivetrainMachine
from tests.support.alarm_builders import make_alarms
from tests.support.pipeline_driver import create_pipeline, feed_records

CLOSURE_INDEX = 72
DRIVETRAIN_PLANT = """
[machines.pump]
rpm = 1480
baseline = 30
drivetrain = [{ type = "motor", bearings = [{ name = "DE", designation = "6205" }] }]
"""


@cache
def list_chunks(ends=10 * DAY):
    fault = Fault("outer_race", 0.3, begins=2 * DAY, grows=DAY, ends=ends)
    return list(
        RotatingMachine(sampling=Sampling(HOUR), faults=(fault,)).chunks(3 * DAY + 8 * HOUR)
    )


def send_event(pipeline, kind, after_chunk):
    """Return the alarm changes of an event, which is scored after a restart."""
    pipeline.restore(0, "pump", pipeline.snapshot(0, "pump"))
    event = Event("pump", after_chunk.time + len(kind), kind, note="text")
    return feed_records(pipeline, [event]).alarms


@pytest.mark.parametrize("kind", ["repaired", "false-alarm"])
def test_reopen_raises_the_same_episode_until_it_is_closed_again(kind):
    pipeline, chunks = create_pipeline(), list_chunks()
    changes = feed_records(pipeline, chunks[:CLOSURE_INDEX]).alarms
    last_chunk, before = chunks[CLOSURE_INDEX - 1], changes[-1]
    assert send_event(pipeline, "note", last_chunk) == []
    [cleared] = send_event(pipeline, kind, last_chunk)
    [raised] = send_event(pipeline, "reopen", last_chunk)
    assert (cleared.change, raised.change) == ("cleared", "raised")
    assert (raised.episode, raised.condition) == (before.episode, before.condition)
    assert raised.id not in {change.id for change in changes}
    later = feed_records(pipeline, chunks[CLOSURE_INDEX:])
    assert {row.condition for row in later.rows} == {before.condition}
    assert [change.change for change in send_event(pipeline, kind, chunks[-1])] == ["cleared"]


def test_reopen_raises_no_alarm_once_records_have_confirmed_the_repair():
    pipeline, chunks = create_pipeline(), list_chunks(ends=CLOSURE_INDEX * HOUR)
    feed_records(pipeline, chunks[:CLOSURE_INDEX])
    send_event(pipeline, "repaired", chunks[CLOSURE_INDEX - 1])
    feed_records(pipeline, chunks[CLOSURE_INDEX:])
    assert send_event(pipeline, "reopen", chunks[-1]) == []


def test_cleared_change_has_the_highest_severity_of_its_episode():
    pipeline, chunks = create_pipeline(), list_chunks()[:CLOSURE_INDEX]
    results = feed_records(pipeline, chunks)
    [cleared] = send_event(pipeline, "repaired", chunks[-1])
    worst_row = max(reversed(results.rows), key=lambda row: row.severity or 0)
    assert (cleared.peak_severity, cleared.peak_reason) == (worst_row.severity, worst_row.reason)
    assert cleared.peak_severity > results.alarms[-1].severity


@pytest.mark.parametrize("ending", ["repaired", "retire"])
def test_closed_alarm_keeps_the_component_of_a_fault_that_was_named_late(ending):
    settings = parse_plant(DRIVETRAIN_PLANT).get_settings("pump")
    sampling = Sampling(HOUR, ("de",), 12_800.0, 16_384)
    fault = ComponentFault("outer_race", "motor", "DE", begins=34 * HOUR)
    machine = DrivetrainMachine(settings, "pump", sampling=sampling, faults=(fault,))
    # The temperature raises the alarm, and has its peak, before the defect begins.
    chunks = [
        replace(chunk, temperature=400.0 if 28 <= hour < 33 else 120.0 if hour >= 28 else 40.0)
        for hour, chunk in enumerate(machine.chunks(40 * HOUR))
    ]
    # A limit would keep the alarm open until the records after the repair.
    cooled = [replace(chunk, time=chunk.time + 40 * HOUR, temperature=40.0) for chunk in chunks[:8]]
    event = Event("pump", chunks[-1].time + 1, ending)
    records = [*chunks, event, *(cooled if ending == "repaired" else ())]
    results = feed_records(create_pipeline(settings), records)
    assert [change.fault for change in results.alarms[:-1]] == [None] * (len(results.alarms) - 1)
    for events in ([], [item for item in results.annotations if item.kind == ending]):
        [alarm] = make_alarms({"pump": tuple(results.alarms)}, *events)
        assert alarm.end
        assert (alarm.fault, alarm.component) == ("outer_race", "motor")


def test_reopen_restores_an_alarm_that_a_limit_had_kept_at_watch():
    pipeline = create_pipeline(MachineSettings(baseline=30, limits=Limits(rms_watch=0.5)))
    readings = [
        OverallValues("pump", "de", START + hour * HOUR, rms=level + hour % 3 / 1000)
        for hour, level in enumerate([0.2] * 40 + [0.55] * 8)
    ]
    before = feed_records(pipeline, readings).alarms[-1]
    [eased] = send_event(pipeline, "false-alarm", readings[-1])
    [restored] = send_event(pipeline, "reopen", readings[-1])
    assert (before.condition, eased.condition) == ("alarm", "watch")
    assert (restored.condition, restored.episode) == ("alarm", before.episode)
