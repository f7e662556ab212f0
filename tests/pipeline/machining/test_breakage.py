import numpy as np
import pytest
from msgspec.structs import replace

from judder.simulation import MillingMachine
from tests.support.inputs.machining_passes import (
    AIR,
    CUTTING,
    ENTRY,
    EXIT,
    RATE,
    WINDOW,
    get_window_index,
    list_wear_by_cut,
    make_pass,
    make_records,
)
from tests.support.pipeline_driver import get_column, run_pipeline

HEALTHY_PASSES = [make_pass()] * 6
PASS_LENGTH = len(make_pass())


def make_pass_with_gains(*gains):
    return [*AIR, *ENTRY, *[1] * 12, *gains, *[1] * (18 - len(gains)), *EXIT, *AIR]


def list_changes(results):
    return [(alarm.change, alarm.urgent) for alarm in results.alarms]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("tool_fault", ["chipped", "snapped"])
def test_simulated_breakage_alarms_within_same_cut(tool_fault, named):
    mill = MillingMachine(
        tools=(("T1", None),), sends_cut_names=named, tool_faults=((8, tool_fault),)
    )
    (alarm,) = run_pipeline(mill.records(9), CUTTING).alarms
    assert (alarm.condition, alarm.urgent) == ("alarm", tool_fault == "chipped")
    assert mill.moment(alarm.time).cut == 8


@pytest.mark.parametrize("named", [False, True])
def test_silent_snap_turns_urgent_when_program_continues(named):
    tools = ("T1", None), ("T2", None)
    mill = MillingMachine(tools=tools, sends_cut_names=named, tool_faults=((12, "snapped"),))
    results = run_pipeline(mill.records(14), CUTTING)
    assert list_changes(results) == [("raised", False), ("escalated", True)]
    assert results.alarms[1].regime == "T1"


@pytest.mark.parametrize("named", [False, True])
def test_burst_before_loss_of_contact_is_urgent_within_same_cut(named):
    snapped = [*AIR, *ENTRY, *[1] * 12, 5, *[0] * 8]
    results = run_pipeline(make_records([*HEALTHY_PASSES, snapped], named=named), CUTTING)
    assert list_changes(results) == [("raised", True)]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("unit", ["g", "N", "kW"])
@pytest.mark.parametrize(
    "hold_gains",
    [[0] * 14, [0.2] * 14, [0.7, 0.5, 0.35, 0.2, *[0] * 60]],
    ids=["abrupt", "rubbing", "long and gradual"],
)
def test_feed_hold_raises_nothing(hold_gains, unit, named):
    held = [*AIR, *ENTRY, *[1] * 10, *hold_gains, *[1] * 20, *EXIT, *AIR]
    results = run_pipeline(make_records([*HEALTHY_PASSES, held, held], unit, named), CUTTING)
    assert not results.alarms
    assert len({row.cut for row in results.rows} - {None}) == 8


@pytest.mark.parametrize("named", [False, True])
def test_abrupt_hold_past_end_of_cut_is_never_urgent_and_clears(named):
    held = [*AIR, *ENTRY, *[1] * 10, *[0] * 200, *[1] * 20, *EXIT, *AIR]
    results = run_pipeline(make_records([*HEALTHY_PASSES, held, make_pass()], named=named), CUTTING)
    assert list_changes(results) == [("raised", False), ("cleared", False)]
    assert get_window_index(results.alarms[1]) < 6 * PASS_LENGTH + 222


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("first_index", [0, 14])
def test_rapid_move_is_not_breakage_or_wear(first_index, named):
    records = make_records([make_pass()] * 9, named=named)
    shake = 8 * np.sin(2 * np.pi * 12 * np.arange(WINDOW) / RATE)
    for index in range(6 * PASS_LENGTH, len(records)):
        if first_index <= index % PASS_LENGTH < first_index + 20:
            samples = np.frombuffer(records[index].samples, "<f4") + shake
            records[index] = replace(records[index], samples=samples.astype("<f4").tobytes())
    results = run_pipeline(records, CUTTING)
    assert not results.alarms
    assert list_wear_by_cut(results.rows)[-1] == pytest.approx(0, abs=3)


def test_break_at_exit_is_reported_in_next_cut():
    snapped_late = [*AIR, *ENTRY, *[1] * 28, *[0] * 12]
    records = make_records([*HEALTHY_PASSES, snapped_late, [0] * PASS_LENGTH], named=True)
    (alarm,) = run_pipeline(records).alarms
    assert alarm.reason.endswith("cut c8 met no metal")


@pytest.mark.parametrize("prior_cut_count", [1, 2, 6])
@pytest.mark.parametrize(("unit", "gain"), [("g", 2), ("g", 0.5), ("N", 2.1), ("kW", 2)])
def test_sustained_step_alarms_within_same_cut(unit, gain, prior_cut_count):
    broken = make_pass_with_gains(6, *[gain] * 17)
    (alarm,) = run_pipeline(
        make_records([*HEALTHY_PASSES[:prior_cut_count], broken], unit), CUTTING
    ).alarms
    assert alarm.urgent
    assert get_window_index(alarm) < prior_cut_count * PASS_LENGTH + 39


@pytest.mark.parametrize("named", [False, True])
def test_toolpath_with_two_depths_is_not_breakage(named):
    cuts = [[*AIR, *ENTRY, *[1] * 24, *[2] * 16, *AIR]] * 7
    assert not run_pipeline(make_records(cuts, named=named), CUTTING).alarms


def test_detects_breakage_despite_clipping():
    records = make_records([*HEALTHY_PASSES, make_pass_with_gains(*[9] * 18)])
    clipped = [
        replace(record, samples=np.frombuffer(record.samples, "<f4").clip(-12, 12).tobytes())
        for record in records
    ]
    results = run_pipeline(clipped, CUTTING)
    assert "sensor_fault" in get_column(results.rows, "state")
    assert results.alarms[0].urgent


@pytest.mark.parametrize(
    "middle_gains",
    [[3, 3], [0.3, 0.3], np.geomspace(1, 2.5, 18)],
    ids=["hard spot", "hole", "ramp"],
)
def test_transient_or_ramp_is_not_breakage(middle_gains):
    results = run_pipeline(
        make_records([*HEALTHY_PASSES, make_pass_with_gains(*middle_gains), *HEALTHY_PASSES[:1]]),
        CUTTING,
    )
    assert not any(get_column(results.rows, "urgent"))


def test_step_repeated_in_every_cut_is_not_breakage():
    assert not run_pipeline(
        make_records([make_pass_with_gains(*[2] * 8)] * 8, "N", named=True)
    ).alarms


def test_false_alarm_accepts_recurring_step():
    stepped = make_pass_with_gains(*[2] * 8)
    results = run_pipeline(
        make_records([*HEALTHY_PASSES, stepped, "false-alarm", *[stepped] * 4], "N"), CUTTING
    )
    assert get_column(results.alarms, "change").tolist() == ["raised", "cleared"]


def test_short_cut_among_variable_lengths_is_not_breakage():
    cuts = [[*AIR, *[1] * length] for length in (30, 20, 40, 30, 25, 35, 8, 30)]
    assert not run_pipeline(make_records(cuts), CUTTING).alarms


def test_spindle_stop_during_cut_is_not_breakage():
    records = make_records([*HEALTHY_PASSES, make_pass()[:18], [0] * 80], named=False)
    records[-80:] = [replace(record, rpm=0.0) for record in records[-80:]]
    assert not run_pipeline(records, CUTTING).alarms


@pytest.mark.parametrize("unit", ["g", "N", "kW"])
@pytest.mark.parametrize("air_window_count", [10, PASS_LENGTH])
def test_named_cut_without_engagement_is_urgent(unit, air_window_count):
    records = make_records([*HEALTHY_PASSES[:3], [0] * air_window_count, AIR[:1]], unit, named=True)
    *earlier_alarms, alarm = run_pipeline(records).alarms
    assert [change.urgent for change in earlier_alarms] == [False] * (air_window_count > 10)
    assert (alarm.urgent, alarm.reason) == (True, "tool missing or broken: cut c4 met no metal")


def test_missing_tool_is_reported_when_other_tool_follows():
    tools = ("T1", None), ("T2", None)
    mill = MillingMachine(tools=tools, sends_cut_names=True, tool_faults=((6, "missing"),))
    records = [
        record
        for record in mill.records(8)
        if record.cut != "pass-7"
        or (record.time - mill.sampling.start) % mill.cycle_time < mill.cycle_time // 3
    ]
    (alarm,) = run_pipeline(records).alarms
    assert (alarm.urgent, alarm.regime) == (True, "T1")


@pytest.mark.parametrize(
    ("following_steps", "should_clear"),
    [
        (["tool-changed", make_pass()], True),
        (HEALTHY_PASSES[:3], True),
        ([make_pass(0.5)] * 4, False),
    ],
)
def test_breakage_persists_until_tool_change_or_two_healthy_cuts(following_steps, should_clear):
    results = run_pipeline(
        make_records([*HEALTHY_PASSES, make_pass_with_gains(*[0.5] * 18), *following_steps]),
        CUTTING,
    )
    assert (
        get_column(results.alarms, "change").tolist() == ["raised", "cleared"][: 1 + should_clear]
    )
