import numpy as np

from judder.records.chunk import Event
from judder.records.machine_settings import MachineSettings
from judder.records.times import MINUTE, SECOND
from judder.simulation import START, merge_by_time
from tests.support.inputs.signals import insert_event, make_gain_steps, make_velocity_tone
from tests.support.pipeline_driver import list_transitions, make_chunks, run_pipeline


def test_episode_is_per_machine_and_names_leading_sensor(healthy):
    near = make_gain_steps(healthy, (1, 170), (1.55, 40), (5, 40), (1, 60), sensor="near")
    far = make_gain_steps(healthy, (1, 220), (2.5, 30), (1, 60), sensor="far")
    results = run_pipeline(merge_by_time(far, near), MachineSettings(site="north"))
    assert [(alarm.change, alarm.condition, alarm.sensor) for alarm in results.alarms] == [
        ("raised", "watch", "near"),
        ("escalated", "alarm", "near"),
        ("cleared", "ok", "near"),
    ]
    assert len({alarm.episode for alarm in results.alarms}) == 1
    assert len({alarm.id for alarm in results.alarms}) == 3
    assert list_transitions(results.machines) == ["unknown", "ok", "watch", "alarm", "ok"]
    assert results.machines[-1].site == "north"


def test_steady_machine_emits_one_status_per_minute(healthy):
    times = [
        status.time for status in run_pipeline(make_chunks(healthy[:140], interval=SECOND)).machines
    ]
    assert list(np.diff(times)) == [MINUTE, MINUTE]


def test_faulty_or_silent_sensor_takes_precedence_over_healthy(healthy):
    healthy_chunks = make_chunks(healthy[:250], sensor="good")
    flat_chunks = make_gain_steps(healthy, (1, 200), (0, 50), sensor="other")
    for other_chunks, state in ((flat_chunks, "sensor_fault"), (flat_chunks[:200], "silent")):
        last_status = run_pipeline(merge_by_time(healthy_chunks, other_chunks)).machines[-1]
        assert (last_status.condition, last_status.state, last_status.sensor) == (
            "unknown",
            state,
            "other",
        )


def test_ack_marks_alarm_without_clearing_it(healthy):
    chunks = insert_event(make_gain_steps(healthy, (1, 170), (3, 40)), 190, "ack", note="seen")
    results = run_pipeline([*chunks[:191], *chunks[190:]])  # duplicate delivery of the event
    assert [alarm.change for alarm in results.alarms] == ["raised", "acknowledged"]
    assert (results.machines[-1].condition, results.machines[-1].acknowledged) == ("alarm", True)
    assert [annotation.text for annotation in results.annotations if annotation.kind == "ack"] == [
        "acknowledged: seen"
    ]


def test_relearn_clears_alarm_and_reports_baseline_difference(healthy):
    results = run_pipeline(
        insert_event(make_gain_steps(healthy, (1, 170), (3.16, 230)), 200, "relearn")
    )
    assert list_transitions(results.rows) == ["unknown", "ok", "alarm", "unknown", "ok"]
    assert [alarm.change for alarm in results.alarms] == ["raised", "cleared"]
    assert "against the old one: RMS up 10 dB" in results.annotations[-1].text


def test_relearn_does_not_override_iso_limit(healthy):
    chunks = insert_event(make_chunks(healthy[:400] + make_velocity_tone(8, 120)), 200, "relearn")
    results = run_pipeline(chunks, MachineSettings(iso_class="medium-rigid"))
    assert list_transitions(results.rows) == ["watch", "alarm"]
    assert [alarm.change for alarm in results.alarms] == ["raised", "escalated"]
    assert len(results.learned) == 2


def test_relearn_during_stop_does_not_learn_standstill(healthy):
    chunks = make_gain_steps(healthy, (1, 170), (0.02, 200), (1, 160), unit="raw")
    rows = run_pipeline(insert_event(chunks, 180, "relearn")).rows
    assert list_transitions(rows, "state") == ["learning", "running", "idle", "learning", "running"]


def test_sensor_event_does_not_affect_other_sensors(healthy):
    chunks = list(merge_by_time(*(make_chunks(healthy[:180], sensor=name) for name in "xy")))
    rows = run_pipeline(insert_event(chunks, 340, "relearn", sensor="x")).rows
    assert [row.state for row in rows[-2:]] == ["learning", "running"]


def test_event_for_unknown_machine_adds_no_annotation():
    assert not run_pipeline([Event("nobody", START, "relearn")]).annotations


def test_relearn_during_stop_ignores_background_vibration(healthy):
    chunks = make_gain_steps(healthy, (4, 170), (0.7, 200), (4, 160))
    results = run_pipeline(insert_event(chunks, 180, "relearn"))
    assert list_transitions(results.rows, "state")[2:] == ["idle", "learning", "running"]
    assert not results.alarms


def test_relearn_discards_replaced_sensor(healthy):
    old_chunks = make_chunks(healthy[:10] + make_velocity_tone(8, 120), sensor="old")
    new_chunks = insert_event(make_chunks(healthy[:200], sensor="new")[10:], 30, "relearn")
    results = run_pipeline(old_chunks + new_chunks, MachineSettings(iso_class="medium-rigid"))
    assert [alarm.change for alarm in results.alarms] == ["raised", "escalated", "cleared"]
    assert results.machines[-1].condition == "ok"
