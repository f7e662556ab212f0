from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from judder.errors import InputError
from judder.pipeline.training import train_health
from judder.records.chunk import LogEntry
from judder.records.machine_settings import Limits
from judder.records.plant import Plant, parse_plant
from judder.records.times import MINUTE
from judder.simulation import MillingMachine
from tests.support.accuracy import recorded_cuts
from tests.support.inputs.machining_passes import CUTTING, list_wear_by_cut, make_pass, make_records
from tests.support.pipeline_driver import (
    StatusTracker,
    create_pipeline,
    feed_records,
    get_column,
    run_pipeline,
)

NEW_TOOL_LEVELS = [1, 1, 1]


def run_cuts(*steps, settings=CUTTING, unit="N"):
    cuts = [step if isinstance(step, str) else make_pass(step, 16) for step in steps]
    return run_pipeline(make_records(cuts, unit, named=True), settings)


def list_cut_conditions(results):
    """Return the condition of the last non-idle row of each cut."""
    condition_by_cut = {row.cut: row.condition for row in results.rows if row.state != "idle"}
    return list(condition_by_cut.values())


def test_first_tool_is_scored_from_third_cut_with_two_cut_debounce():
    results = run_cuts(*NEW_TOOL_LEVELS, 1.15, 1.15, 1.35, 1.35)
    assert list_cut_conditions(results) == [*["unknown"] * 2, "ok", "ok", "watch", "watch", "alarm"]
    assert list_wear_by_cut(results.rows)[2:] == pytest.approx([0, 15, 15, 35, 35], abs=1)
    assert results.rows[-1].reason == "tool wear: 35% over the fresh tool, limit 30%"
    assert not any(get_column(results.rows, "urgent"))


@pytest.mark.parametrize("outlier_level", [0.6, 1.8])
@pytest.mark.parametrize("outlier_index", range(6))
def test_single_outlier_cut_affects_neither_alarm_nor_reference(outlier_index, outlier_level):
    results = run_cuts(*(outlier_level if cut == outlier_index else 1 for cut in range(8)))
    assert not results.alarms
    assert list_wear_by_cut(results.rows)[-1] == pytest.approx(0, abs=1)


def test_single_light_cut_does_not_clear_alarm():
    assert list_cut_conditions(run_cuts(*NEW_TOOL_LEVELS, 1.4, 1.4, 1, 1.4, 1, 1))[4:] == [
        "alarm"
    ] * 4 + ["ok"]


def test_next_tool_uses_previous_reference_until_its_own_is_learned():
    results = run_cuts(*NEW_TOOL_LEVELS, 2.5, 2.5, "tool-changed", 1.1, 1.1, 1.1, 1.1)
    assert list_wear_by_cut(results.rows)[5:] == pytest.approx([10, 10, 0, 0], abs=1)
    assert (results.rows[-1].life, results.rows[-1].life_cut) == ("T1 #2", 4)
    assert list_cut_conditions(results)[5:] == ["ok"] * 4


def test_worn_replacement_tool_alarms_until_relearn():
    results = run_cuts(
        *NEW_TOOL_LEVELS, 1.5, 1.5, "tool-changed", *[1.5] * 4, "relearn", *[1.5] * 3
    )
    assert list_cut_conditions(results)[6:] == ["alarm"] * 3 + ["unknown"] * 2 + ["ok"]


@pytest.mark.parametrize(
    ("level_at_change", "level", "condition"),
    [
        (1.2, 1.2, "alarm"),
        (1.8, 1.4, "ok"),
        (1.8, 1.6, "watch"),
        (1.03, 1.1, "ok"),
        (3, 1.4, "alarm"),
    ],
)
def test_wear_limits_are_learned_only_from_typical_tool_changes(level_at_change, level, condition):
    life = [*NEW_TOOL_LEVELS, level_at_change, level_at_change, "tool-changed"]
    assert list_cut_conditions(run_cuts(*life * 2, *NEW_TOOL_LEVELS, level, level))[-1] == condition


def test_tool_changes_at_learned_limit_do_not_shift_it():
    training_lives = [*NEW_TOOL_LEVELS, 1.6, 1.6, "tool-changed"] * 2
    lives_changed_at_limit = [*NEW_TOOL_LEVELS, 1.4, 1.4, "tool-changed"] * 4
    assert (
        list_cut_conditions(
            run_cuts(*training_lives, *lives_changed_at_limit, *NEW_TOOL_LEVELS, 1.45, 1.45)
        )[-1]
        == "watch"
    )


@pytest.mark.parametrize("unit", ["N", "g"])
def test_plant_file_sets_wear_limits(unit):
    plant = parse_plant("[defaults]\nlimits = { wear_watch = 60, wear_alarm = 150 }")
    levels = [*NEW_TOOL_LEVELS * 3, 1.5, 1.5, 2.3, 2.3, 2.6, 2.6]
    actual = list_cut_conditions(run_cuts(*levels, settings=plant.get_settings("pump"), unit=unit))
    assert actual[-5::2] == ["ok", "watch", "alarm"]
    low_limit_settings = replace(CUTTING, limits=Limits(wear_alarm=8))
    assert (
        list_cut_conditions(
            run_cuts(*NEW_TOOL_LEVELS, 1.1, 1.1, settings=low_limit_settings, unit=unit)
        )[-1]
        == "alarm"
    )
    with pytest.raises(InputError, match="`wear_watch` is above `wear_alarm`"):
        parse_plant("[defaults]\nlimits = { wear_watch = 60, wear_alarm = 50 }")


def test_false_alarm_raises_limits_for_current_tool():
    results = run_cuts(*NEW_TOOL_LEVELS, 1.35, 1.35, "false-alarm", 1.35, 1.35, 1.7, 1.7)
    assert list_cut_conditions(results)[4:] == ["alarm", "ok", "ok", "ok", "alarm"]


def test_trained_model_provides_reference_for_already_worn_tool():
    model = train_health(make_records([make_pass()] * 4), plant=Plant(CUTTING))
    results = run_pipeline(make_records([make_pass(1.4)] * 2), CUTTING, [model])
    assert list_wear_by_cut(results.rows) == pytest.approx([40, 40], abs=2)
    assert results.rows[-1].condition == "alarm"


def test_simulated_tools_alarm_before_60_percent_of_final_wear():
    mill = MillingMachine(seed=7, tools=(("T1", 60),))
    alarms = run_pipeline(mill.records(180), CUTTING).alarms
    moments = [mill.moment(alarm.time) for alarm in alarms if alarm.condition == "alarm"]
    assert [(moment.life, 0.1 < moment.wear < 0.6) for moment in moments] == [
        (n, True) for n in range(3)
    ]


def test_release_0_1_0_snapshot_retains_baseline_and_alarm():
    """The snapshot holds the state of `MillingMachine(tools=(("T1", 40),))` after 36 cuts."""
    mill, pipeline = MillingMachine(tools=(("T1", 40),)), create_pipeline(CUTTING)
    snapshot_path = (
        Path(__file__).parents[2] / "fixtures/release_0_1_0/snapshots/cutting-snapshot.msgpack"
    )
    pipeline.restore(0, "mill", snapshot_path.read_bytes())
    worn_results = feed_records(pipeline, list(mill.records(39, since=36)))
    assert {row.condition for row in worn_results.rows} == {"alarm"}
    assert not worn_results.learned
    assert "cleared" not in get_column(worn_results.alarms, "change")
    assert min(row.wear for row in worn_results.rows if row.md) > 60
    assert not any(get_column(worn_results.rows, "urgent"))
    assert feed_records(pipeline, mill.records(44, since=39)).machines[-1].condition == "ok"


def test_wear_correlates_with_simulated_wear():
    mill = MillingMachine(seed=3, tools=(("T1", 40),))
    last_rows = {
        row.cut: row for row in run_pipeline(mill.records(40), CUTTING).rows if row.wear is not None
    }
    simulated_wear = [mill.moment(row.time).wear for row in last_rows.values()]
    assert np.corrcoef(simulated_wear, get_column(last_rows.values(), "wear"))[0, 1] >= 0.9


@pytest.mark.parametrize("named", [False, True])
def test_wear_correlates_with_measured_flank_wear(data, named):
    tool_lives = [
        recorded_cuts.evaluate_tool_life(data, tool, named=named)
        for tool in recorded_cuts.list_tools(data)
    ]
    assert np.median([life.compute_correlations("wear") for life in tool_lives]) >= 0.8
    for life in tool_lives:
        assert (life.find_flank_wear_at("alarm") or 1) >= 0.15
        assert life.flank_wear.max() < 0.3 or life.find_flank_wear_at("watch", "alarm") < 0.3
        assert not life.rows.urgent.any()


@pytest.mark.parametrize(("level", "condition"), [(1.0, "ok"), (1.5, "alarm")])
def test_sensor_status_agrees_with_the_machines_between_cuts_and_tools(level, condition):
    cuts = [make_pass(step, 16) for step in (1, 1, 1, level, level, 1, 1, 1, 1)]
    records = [
        replace(record, regime="T2") if int(record.cut[1:]) > 5 else record
        for record in make_records(cuts, "N", named=True)
    ]
    tracker = StatusTracker(CUTTING)
    # The last record is air cutting, and so late that it gets a status.
    entries = [LogEntry(record, record.time) for record in records[:-1]]
    rows = tracker.process([*entries, LogEntry(records[-1], records[-1].time + MINUTE)]).rows
    assert (rows[-1].state, rows[-1].condition) == ("idle", "unknown")
    [sensor], [machine] = tracker.sensors.values(), tracker.machines.values()
    assert (sensor.state, sensor.condition) == (machine.state, condition)
    assert machine.condition == condition
