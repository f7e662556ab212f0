"""Operations with no steady part, and the comparison of whole cycles."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from tests.support.accuracy import production_cycles
from tests.support.inputs.machining_passes import (
    CUTTING,
    RATE,
    RPM,
    WINDOW,
    list_wear_by_cut,
    make_pass,
    make_records,
)
from tests.support.pipeline_driver import create_pipeline, feed_records, get_column, run_pipeline

HOLES = [0, 0, 1, 1.5, 0, 0.8, 1] * 12
POCKET = [1, 1, 1, 1, 1.6, 1.9, 1, 1, 1, 0.6, 1.7, 1] * 7
CYCLES = pytest.mark.parametrize("cycle", [HOLES, POCKET], ids=["holes", "pocket"])


def scale_cycle(cycle, factor):
    return [factor * gain for gain in cycle]


def add_signal(records, amplitude_by_cut, generate_window):
    """Add ``generate_window()``, times the amplitude of its cut, to each chunk."""
    for record in records:
        samples = np.frombuffer(record.samples, "<f4")
        samples = samples + amplitude_by_cut.get(record.cut, 0) * generate_window()
        yield replace(record, samples=samples.astype("<f4").tobytes())


def generate_runout():
    return np.sin(2 * np.pi * RPM / 60 * np.arange(WINDOW) / RATE)


def list_last_conditions(results):
    """Return the condition of each cut's last row, with `ok` for an idle one's `unknown`."""
    conditions = {row.cut: row.condition.replace("unknown", "ok") for row in results.rows}
    return list(conditions.values())


@CYCLES
@pytest.mark.parametrize("unit", ["g", "N"])
def test_irregular_cycle_is_measured_as_a_whole(cycle, unit):
    cuts = [scale_cycle(cycle, factor) for factor in (1, 1, 1, 1, 1, 1, 1.1)]
    results = run_pipeline(make_records(cuts, unit, named=True))
    assert list_wear_by_cut(results.rows)[2:] == pytest.approx([0, 0, 0, 0, 10], abs=2)
    assert [row.state != "idle" for row in results.rows[-len(cycle) :]] == [*map(bool, cycle)]
    assert not results.alarms


@CYCLES
def test_unnamed_irregular_cycles_alarm_only_for_wear(cycle):
    cuts = [cycle] * 20 + [scale_cycle(cycle, factor) for factor in np.linspace(1, 1.8, 36)]
    results = run_pipeline(make_records(cuts, "N"), CUTTING)
    assert [alarm.condition for alarm in results.alarms] == ["watch", "alarm"]
    assert all(alarm.reason.startswith("tool wear") for alarm in results.alarms)
    assert results.alarms[0].time > results.rows[20 * len(cycle)].time


def test_unnamed_stretches_at_different_depths_are_not_wear():
    stretches = [(1, 14), (0.8, 30), (1.1, 18), (1.7, 28), (1.8, 12), (1.7, 22)]
    path = [gain for level, count in stretches for gain in (0, 0, 0, *[level] * count)]
    assert not run_pipeline(make_records([path] * 16, "N"), CUTTING).alarms


@CYCLES
def test_chipped_tool_in_irregular_cycle_is_urgent_within_it(cycle):
    chipped = [*cycle[:40], *scale_cycle(cycle[40:], 2.5)]
    (alarm,) = run_pipeline(make_records([*[cycle] * 6, chipped], named=True)).alarms
    assert alarm.urgent


@CYCLES
def test_irregular_cycle_tells_feed_hold_from_snapped_tool(cycle):
    held, snapped = [*cycle[:30], *[0] * 30, *cycle[30:]], [*cycle[:30], *[0] * 56]
    records = make_records([*[cycle] * 6, held, snapped, [0]], named=True)
    raised, escalated = run_pipeline(records).alarms
    assert (raised.condition, raised.urgent, escalated.urgent) == ("alarm", False, True)
    assert records[-len(snapped)].time < raised.time < records[-1].time


@pytest.mark.parametrize("cycle", [HOLES, make_pass()], ids=["holes", "pass"])
@pytest.mark.parametrize(
    ("amplitudes", "expected"),
    [
        ([0.7, 0, 0], ["watch", "ok", "ok"]),
        ([0.7] * 5, ["watch"] * 3 + ["ok"] * 2),
        ([1.8] * 5 + [0, 0], ["watch", *["alarm"] * 5, "ok"]),
    ],
    ids=["one cycle", "lasting small step", "lasting large step"],
)
def test_step_of_spindle_line_is_raised_within_its_cycle(cycle, amplitudes, expected):
    records = make_records([cycle] * (5 + len(amplitudes)), named=True)
    amplitude_by_cut = {f"c{6 + index}": value for index, value in enumerate(amplitudes)}
    results = run_pipeline(add_signal(records, amplitude_by_cut, generate_runout))
    assert list_last_conditions(results) == ["ok"] * 5 + expected
    assert "the line near 79 Hz" in results.alarms[0].reason


@pytest.mark.parametrize(
    ("gains_db", "expected"),
    [(np.linspace(0, 11, 19), "alarm"), ([0] * 9 + [9] * 10, "ok")],
    ids=["gradual", "step"],
)
def test_band_alarms_for_gradual_growth_but_not_for_drift(gains_db, expected):
    rng = np.random.default_rng(1)
    amplitudes = {f"c{n}": 0.2 * 10 ** (gain / 20) for n, gain in enumerate([0] * 5 + [*gains_db])}
    records = make_records([make_pass(0.2)] * 23, named=True)
    noise = add_signal(records, amplitudes, lambda: 0.3 * np.diff(rng.normal(size=WINDOW + 2), 2))
    tones = add_signal(noise, dict.fromkeys(amplitudes, 3), generate_runout)
    assert list_last_conditions(run_pipeline(tones))[-1] == expected


@pytest.mark.parametrize(("unit", "expected"), [("g", "ok"), ("N", "alarm")])
def test_lasting_step_is_drift_in_vibration_and_wear_in_force(unit, expected):
    cuts = [POCKET] * 5 + [scale_cycle(POCKET, 1.6)] * 4
    assert list_last_conditions(run_pipeline(make_records(cuts, unit, named=True)))[-1] == expected


def test_cycle_has_mean_md_of_its_windows_until_its_last_row():
    rows = run_pipeline(make_records([make_pass()] * 8, named=True)).rows
    assert (rows[-1].state, rows[-1].stage) == ("idle", "normal")
    assert rows[-1].md == pytest.approx(1, abs=0.5)
    assert np.std(get_column(rows[-25:], "md")) < 0.1


def test_rows_of_irregular_cycles_are_invariant_to_snapshots():
    cycles = make_records([*[HOLES] * 6, [*HOLES[:30], *[0] * 56], HOLES], named=True)
    records, rows = list(add_signal(cycles, {"c6": 0.7}, generate_runout)), []
    pipeline = create_pipeline()
    for start in range(0, len(records), 23):
        rows += feed_records(pipeline, records[start : start + 23]).rows
        state, pipeline = pipeline.snapshot(0, "pump"), create_pipeline()
        pipeline.restore(0, "pump", state)
    assert rows == run_pipeline(records).rows


@pytest.mark.slow
def test_recorded_production_cycles_are_separated(data):
    operations = production_cycles.list_operations(data)
    cycles = pd.concat(map(production_cycles.evaluate_operation, operations))
    good, bad = cycles[~cycles.is_bad], cycles[cycles.is_bad]
    assert good.is_alarm.mean() <= 0.05
    assert good.is_raised.mean() <= 0.12
    assert bad.is_raised.mean() >= 0.65
    assert not good.is_urgent.any()
