import numpy as np
import pytest
from msgspec.structs import replace

from judder.pipeline.snapshot import decode_snapshot
from judder.recordings import InputOptions, read_chunks
from judder.records.times import MINUTE
from judder.simulation import MillingMachine, Sampling
from tests.support.accuracy import recorded_cuts
from tests.support.inputs.machining_passes import (
    AIR,
    CUTTING,
    ENTRY,
    EXIT,
    list_wear_by_cut,
    make_pass,
    make_records,
)
from tests.support.pipeline_driver import create_pipeline, feed_records, get_column, run_pipeline


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("unit", ["g", "Pa", "N", "kW"])
def test_air_entry_and_exit_are_idle_and_steady_phase_is_not(unit, named):
    results = run_pipeline(make_records([make_pass()] * 5, unit, named), CUTTING)
    is_idle = (get_column(results.rows, "state") == "idle").reshape(5, -1)
    is_steady = np.array(make_pass()) == 1
    assert is_idle[:, np.array(make_pass()) == 0].all()
    assert (is_idle[1:] != is_steady).all()
    assert list_wear_by_cut(results.rows) == [None, None, *[pytest.approx(0, abs=2)] * 3]
    assert not results.alarms


@pytest.mark.parametrize("unit", ["g", "N", "kW"])
@pytest.mark.parametrize("skipped_count", [7, 15, 30, 37, 40])
@pytest.mark.parametrize("named", [False, True])
def test_stream_can_start_at_any_cut_phase(unit, skipped_count, named):
    partial_pass = make_pass()[skipped_count : -len(AIR)]
    results = run_pipeline(
        make_records([partial_pass, *[[0] * 14 + make_pass()] * 6], unit, named), CUTTING
    )
    is_idle = (get_column(results.rows, "state") == "idle")[-len(make_pass()) :]
    assert list(is_idle) == [gain != 1 for gain in make_pass()]
    assert list_wear_by_cut(results.rows)[-1] == pytest.approx(0, abs=2)
    assert not results.alarms


def test_stream_starting_in_steady_phase_is_not_idle():
    rows = run_pipeline(make_records([make_pass()[15:]]), CUTTING).rows
    assert "idle" not in get_column(rows[1:24], "state")


@pytest.mark.parametrize("unit", ["g", "N"])
def test_entry_and_exit_delimit_cuts_without_air_gap(unit):
    levels = [1, 1, 1, 1, 1.1, 1.2, 1.4, 1.5]
    cuts = [[*ENTRY, *[level] * 30, *EXIT[:3]] for level in levels]
    results = run_pipeline(make_records(cuts, unit), CUTTING)
    expected = [pytest.approx(100 * (level - 1), abs=2) for level in levels[2:]]
    assert list_wear_by_cut(results.rows) == [None, None, *expected]
    last_alarm = results.alarms[-1]
    assert (last_alarm.condition, last_alarm.urgent) == ("alarm" if unit == "N" else "watch", False)


def test_cut_names_delimit_cuts_without_plant_file():
    rows = run_pipeline(
        make_records([[level] * 8 for level in (1, 1, 1, 1.2)], "Nm", named=True)
    ).rows
    assert list(get_column(rows, "cut")) == [f"c{n}" for n in (1, 2, 3, 4) for _ in range(8)]
    assert list_wear_by_cut(rows)[2:] == [pytest.approx(0, abs=1), pytest.approx(20, abs=1)]


def test_unnamed_window_between_named_cuts_is_idle():
    records = make_records([AIR, [1] * 20] * 5, named=True)
    records = [
        replace(record, cut=None) if int(record.cut[1:]) % 2 else record for record in records
    ]
    results = run_pipeline(records)
    assert list_wear_by_cut(results.rows)[2:] == [pytest.approx(0, abs=2)] * 3
    assert {row.state for row in results.rows[6:] if row.cut is None} == {"idle"}
    assert not results.alarms


def test_unsegmented_signal_is_scored_for_wear():
    results = run_pipeline(
        make_records([np.r_[np.ones(400), np.linspace(1, 1.6, 600)]], "N"), CUTTING
    )
    assert [alarm.condition for alarm in results.alarms] == ["watch", "alarm"]
    assert all(alarm.reason.startswith("tool wear") for alarm in results.alarms)


@pytest.mark.parametrize("unit", ["g", "kW"])
def test_spindle_startup_and_warm_up_are_not_cuts(unit):
    records = make_records([[0] * 20, [0] * 600, *[make_pass()] * 5], unit)
    records[:20] = [replace(record, rpm=0.0, scale=0.01) for record in records[:20]]
    results = run_pipeline(records, CUTTING)
    assert not results.alarms
    assert list_wear_by_cut(results.rows)[-1] == pytest.approx(0, abs=2)


def test_sparse_windows_detect_wear_in_long_cuts():
    mill = MillingMachine(tools=(("T1", 30),), sampling=Sampling(MINUTE, ("spindle",)))
    alarms = run_pipeline(mill.records(29), CUTTING).alarms
    assert alarms[-1].condition == "alarm"
    assert all(mill.moment(alarm.time).wear > 0 and not alarm.urgent for alarm in alarms)


def test_rows_are_invariant_to_snapshot_position():
    mill = MillingMachine(tools=(("T1", 8),), sends_cut_names=True, tool_faults=((10, "chatter"),))
    records, rows, state = list(mill.records(13)), [], None
    for start in range(0, len(records), 7):
        pipeline = create_pipeline()
        if state:
            pipeline.restore(0, "mill", state)
        rows += feed_records(pipeline, records[start : start + 7]).rows
        state = pipeline.snapshot(0, "mill")
    assert rows == run_pipeline(records).rows
    assert decode_snapshot(state).sensors["spindle"].cuts.cut_number == 13


@pytest.mark.parametrize(
    ("channel", "unit"), [("vib_spindle", "raw"), ("vib_table", "raw"), ("smcDC", "A")]
)
def test_recorded_slow_exit_is_not_breakage(data, channel, unit):
    paths = [data / f"milling/nasa-case1-run{number}.csv" for number in (1, 2, 3)]
    options = InputOptions(250, unit, channels=(channel,), machine="mill", cuts=True)
    results = run_pipeline(read_chunks(paths, options))
    assert not results.alarms
    assert results.rows[-1].wear == pytest.approx(0, abs=12)


@pytest.mark.parametrize("unit", ["g", "A"])
def test_simulated_slow_exit_is_not_breakage(unit):
    cut = [*AIR, *np.linspace(0.2, 1, 6), *[1] * 24, *np.geomspace(0.9, 0.1, 10), *AIR]
    results = run_pipeline(make_records([cut] * 3, unit, named=True))
    assert not results.alarms
    assert results.rows[-1].wear == pytest.approx(0, abs=12)


@pytest.mark.parametrize("named", [False, True])
def test_detects_recorded_cuts_and_chatter(data, named):
    cuts = [
        recorded_cuts.evaluate_cut(path, named=named) for path in sorted((data / "cuts").iterdir())
    ]
    assert sum(cut.is_detected for cut in cuts) >= 27
    assert not any(cut.has_breakage_alarm for cut in cuts)
    chatter = {cut.name for cut in cuts if cut.chatter_reason}
    assert {f"CutsAlongX-T{percentage}_0p25IN_6900RPM" for percentage in (50, 75, 100)} <= chatter
    assert "CutsAlongX-T25_0p25IN_6900RPM" not in chatter
    assert len(chatter) <= 5
