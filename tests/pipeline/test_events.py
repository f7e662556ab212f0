"""The `repaired` and `false-alarm` events, and escalation to urgent."""

import numpy as np
import pytest

from judder.records.machine_settings import Limits, MachineSettings
from judder.records.times import HOUR
from judder.simulation import Fault, RotatingMachine, Sampling
from tests.support.inputs.signals import (
    amplify_band,
    insert_event,
    make_gain_steps,
    make_velocity_tone,
)
from tests.support.pipeline_driver import get_column, list_transitions, make_chunks, run_pipeline


def list_alarm_changes(results):
    return [(alarm.change, alarm.condition, alarm.urgent) for alarm in results.alarms]


def test_urgent_escalation_resets_acknowledgement(healthy):
    results = run_pipeline(
        insert_event(make_gain_steps(healthy, (1, 170), (2.25, 30), (5, 20)), 190, "ack")
    )
    assert list_alarm_changes(results) == [
        ("raised", "alarm", False),
        ("acknowledged", "alarm", False),
        ("escalated", "alarm", True),
    ]
    assert (results.machines[-1].urgent, results.machines[-1].acknowledged) == (True, False)
    assert list_transitions(results.rows, "urgent") == [False, True]


@pytest.mark.parametrize(("velocity", "urgent"), [(5.5, False), (8, True)])
def test_velocity_far_above_zone_d_limit_is_urgent(healthy, velocity, urgent):
    chunks = make_chunks(healthy[:10] + make_velocity_tone(velocity, 120))
    row = run_pipeline(chunks, MachineSettings(iso_class="medium-rigid")).rows[-1]
    assert (row.condition, row.urgent) == ("alarm", urgent)


def test_successful_repair_clears_immediately_without_relearning(healthy):
    chunks = make_gain_steps(healthy, (1, 170), (3, 30), (1, 30))
    event_fields = {"by": "night shift", "finding": "spalled race", "work_order": "4711"}
    results = run_pipeline(insert_event(chunks, 200, "repaired", **event_fields))
    assert list_transitions(results.rows[199:]) == ["alarm", "ok"]
    assert results.rows[200].condition == "ok"
    assert len(results.learned) == 1
    assert results.annotations[-1].text == "repaired by night shift: spalled race; work order 4711"


def test_failed_repair_alarms_again_without_relearning(healthy):
    results = run_pipeline(
        insert_event(make_gain_steps(healthy, (1, 170), (2.25, 400)), 200, "repaired")
    )
    assert list_transitions(results.rows[199:]) == ["alarm", "watch", "alarm"]
    assert [alarm.change for alarm in results.alarms] == [
        "raised",
        "cleared",
        "raised",
        "escalated",
    ]
    assert len(results.learned) == 1


def test_false_alarm_accepts_only_dismissed_band(healthy):
    anomalous_windows = amplify_band(healthy[170:400], 3750, 4375, 10)
    later_windows = [healthy[400:450], amplify_band(healthy[450:470], 600, 1250, 10)]
    results = run_pipeline(
        insert_event(
            make_chunks(np.vstack([healthy[:170], anomalous_windows, *later_windows])),
            200,
            "false-alarm",
        )
    )
    assert results.rows[199].condition == "alarm"
    assert list_transitions(results.rows[200:450]) == ["ok"]
    assert results.rows[-1].condition == "alarm"
    assert len(results.learned) == 1


def test_dismissed_level_alarms_again_after_increase(healthy):
    rows = run_pipeline(
        insert_event(make_gain_steps(healthy, (1, 170), (2.25, 60), (6, 20)), 200, "false-alarm")
    ).rows
    assert list_transitions(rows[199:]) == ["alarm", "ok", "alarm"]


def test_false_alarm_without_open_episode_has_no_effect(healthy):
    chunks = make_gain_steps(healthy, (1, 170), (2.25, 20), (1, 100), (2.25, 20))
    assert run_pipeline(insert_event(chunks, 280, "false-alarm")).rows[-1].condition == "alarm"


@pytest.mark.parametrize(("event", "condition"), [("false-alarm", "ok"), ("repaired", "watch")])
def test_diagnosed_fault_is_dismissed_by_false_alarm_but_not_repair(event, condition):
    machine = RotatingMachine(
        sampling=Sampling(every=HOUR, window=8192), faults=(Fault("outer_race"),)
    )
    rows = run_pipeline(
        insert_event(list(machine.chunks(60 * HOUR)), 40, event), machine.settings
    ).rows
    assert (rows[39].condition, rows[39].fault) == ("watch", "outer_race")
    assert rows[-1].condition == condition


@pytest.mark.parametrize("event", ["repaired", "false-alarm", "relearn"])
@pytest.mark.parametrize(
    "settings",
    [
        MachineSettings(iso_class="medium-rigid"),
        MachineSettings(limits=Limits(rms_alarm=0.4)),
        MachineSettings(limits=Limits(temperature_alarm=55)),
    ],
)
def test_events_do_not_override_absolute_limits(healthy, event, settings):
    chunks = make_chunks(healthy[:60] + make_velocity_tone(6, 120), temperature=60.0)
    results = run_pipeline(insert_event(chunks, 30, event), settings)
    assert set(get_column(results.rows[5:], "condition")) == {"alarm"}
    assert [alarm.change for alarm in results.alarms] == ["raised", "escalated"]
