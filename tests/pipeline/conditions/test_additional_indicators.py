"""An additional indicator takes one function and one table row."""

from itertools import islice

import numpy as np
import pytest
from msgspec.structs import replace

from judder.pipeline.catalog import Catalog
from judder.pipeline.extract.indicators import Indicator
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.policy import Limit
from judder.pipeline.training import train_health
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from tests.support.accuracy.twelve_weeks.evaluation import LAYOUTS, build_scenario_input
from tests.support.condition_scenarios import (
    INTERVALS,
    RAISED,
    RATE,
    add_scatter,
    get_baseline_count,
    get_confirmation_count,
    list_conditions,
    make_readings,
    make_windows,
    parametrize_intervals,
)
from tests.support.pipeline_driver import create_pipeline, feed_records, make_chunks, run_pipeline

TONE_FREQUENCY = 3000


def measure_tone(block):
    """Return the RMS within 5 Hz of ``TONE_FREQUENCY``."""
    frequencies = block.line_spacing[:, None] * np.arange(block.power.shape[1])
    return np.sqrt((block.power * (abs(frequencies - TONE_FREQUENCY) <= 5)).sum(axis=1))


RELATIVE_TONE = Indicator("whine", "g", measure_tone, rise_limit=Limit(4, 6))


def make_tone_chunks(levels, interval, machine="pump"):
    """Return chunks with a tone of ``levels`` g RMS, which no standard indicator detects.

    The tone is added to a band that has 0.15 g of noise, and from which its lines are removed.
    """
    spectra = np.fft.rfft(make_windows([1.6] * len(levels), high_rms=0.3))
    frequencies = np.linspace(0, RATE / 2, spectra.shape[1])
    windows = np.fft.irfft(spectra * (abs(frequencies - TONE_FREQUENCY) > 20))
    tone = np.sqrt(2) * np.sin(2 * np.pi * TONE_FREQUENCY * np.arange(windows.shape[1]) / RATE)
    windows += add_scatter(levels, 0.03)[:, None] * tone
    return make_chunks(windows, RATE, interval, machine=machine)


def make_step_chunks(interval, normal_level=0.005, machine="pump"):
    """Return chunks whose tone rises by 18 dB. The last three must be in alarm."""
    counts = get_baseline_count(interval), get_confirmation_count(interval) + 2
    return make_tone_chunks(np.repeat([normal_level, 8 * normal_level], counts), interval, machine)


@parametrize_intervals()
@pytest.mark.parametrize("normal_level", [0.0005, 0.005])
def test_indicator_alarms_on_a_rise_above_its_baseline(interval, normal_level):
    chunks = make_step_chunks(interval, normal_level)
    assert feed_records(create_pipeline(), chunks).alarms == []

    rows = feed_records(create_pipeline(indicators=(RELATIVE_TONE,)), chunks).rows
    healthy_rows = rows[: get_baseline_count(interval)]
    assert not RAISED.intersection(list_conditions(healthy_rows))
    assert healthy_rows[-1].condition == "ok"
    assert list_conditions(rows[-3:]) == ["alarm"] * 3
    assert "whine" in rows[-1].reason


@parametrize_intervals("10s", "30d")
@pytest.mark.parametrize(("level", "expected"), [(0.015, "watch"), (0.04, "alarm")])
def test_absolute_limit_of_an_indicator_needs_no_baseline(interval, level, expected):
    indicator = Indicator("whine", "g", measure_tone, limit=Limit(0.01, 0.03))
    chunks = make_tone_chunks([level] * 8, interval)
    row = feed_records(create_pipeline(indicators=(indicator,)), chunks).rows[-1]
    assert row.condition == expected
    assert "whine" in row.reason


def test_indicator_applies_only_to_the_machines_that_it_selects():
    """The machines share each batch, and have one, two and no additional indicators."""
    indicators = (
        Indicator(
            "constant",
            "g",
            lambda block: np.ones(len(block.rpm)),
            rise_limit=Limit(4, 6),
            applies_to=lambda settings: settings.type == "blower",
        ),
        Indicator(
            "whine",
            "g",
            measure_tone,
            rise_limit=Limit(4, 6),
            applies_to=lambda settings: settings.type in ("blower", "compressor"),
        ),
    )
    machines = {name: MachineSettings(type=name) for name in ("compressor", "blower", "pump")}
    chunks = [
        chunk for name in machines for chunk in make_step_chunks(INTERVALS["4h"], machine=name)
    ]
    pipeline = Pipeline(Catalog.from_plant(Plant(machines=machines), ()), indicators=indicators)
    rows = feed_records(pipeline, sorted(chunks, key=lambda chunk: chunk.time)).rows
    assert {row.machine: (row.condition, "whine" in (row.reason or "")) for row in rows} == {
        "compressor": ("alarm", True),
        "blower": ("alarm", True),
        "pump": ("ok", False),
    }


@parametrize_intervals("4h", "30d")
def test_indicator_state_survives_a_restart_after_every_record(interval):
    chunks = make_step_chunks(interval)
    expected = feed_records(create_pipeline(indicators=(RELATIVE_TONE,)), chunks).rows
    rows, snapshot = [], None
    for chunk in chunks:
        pipeline = create_pipeline(indicators=(RELATIVE_TONE,))
        if snapshot:
            pipeline.restore(0, "pump", snapshot)
        rows += feed_records(pipeline, [chunk]).rows
        snapshot = pipeline.snapshot(0, "pump")
    assert rows == expected
    assert rows[-1].condition == "alarm"


CONSTANT = Indicator("constant", "g", lambda block: np.ones(len(block.rpm)), Limit(4, 6))


def run_in_phases(*phases, settings=None):
    """Feed each phase's records to a pipeline with its indicators. Return the last results."""
    snapshot = results = None
    for indicators, records in phases:
        pipeline = create_pipeline(settings, indicators=indicators)
        if snapshot:
            pipeline.restore(0, records[0].machine, snapshot)
        results = feed_records(pipeline, records)
        snapshot = pipeline.snapshot(0, records[0].machine)
    return results


@parametrize_intervals()
@pytest.mark.parametrize("normal_count", [3, 20])
def test_added_indicator_is_evaluated_from_its_first_few_records(interval, normal_count):
    count, step_count = get_baseline_count(interval), get_confirmation_count(interval)
    levels = [0.005] * (count + normal_count) + [0.04] * (step_count + 30)
    chunks = make_tone_chunks(levels, interval)
    rows = run_in_phases(((), chunks[:count]), ((RELATIVE_TONE,), chunks[count:])).rows
    assert set(list_conditions(rows[:normal_count])) == {"ok"}
    assert set(list_conditions(rows[-31:])) == {"alarm"}
    assert "whine" in rows[-1].reason


@parametrize_intervals("10s", "30d")
@pytest.mark.parametrize(
    ("before", "after"),
    [((RELATIVE_TONE,), (CONSTANT, RELATIVE_TONE)), ((CONSTANT, RELATIVE_TONE), (RELATIVE_TONE,))],
    ids=["added", "removed"],
)
def test_indicator_keeps_its_baseline_when_another_one_changes(interval, before, after):
    count, chunks = get_baseline_count(interval), make_step_chunks(interval)
    rows = run_in_phases((before, chunks[:count]), (after, chunks[count:])).rows
    assert list_conditions(rows[-3:]) == ["alarm"] * 3


def test_added_indicator_is_published_once_it_is_learned():
    chunks = make_tone_chunks([0.005] * 320, INTERVALS["10s"])
    results = run_in_phases(((), chunks[:160]), ((RELATIVE_TONE,), chunks[160:]))
    assert all(row.md is not None for row in results.rows)
    (learned,) = results.learned
    pipeline = create_pipeline(indicators=(RELATIVE_TONE,), learn=False)
    pipeline.adopt(0, "pump", learned.model)
    louder = make_tone_chunks([0.012] * 8, INTERVALS["10s"])
    assert feed_records(pipeline, louder).rows[-1].condition == "alarm"


def test_added_indicator_follows_the_speed_of_a_drive():
    def measure_shaft_orders(block):
        orders = (
            block.line_spacing[:, None] * np.arange(block.power.shape[1]) * 60 / block.rpm[:, None]
        )
        return np.sqrt((block.power * (abs(orders - 2) < 0.2)).sum(axis=1))

    indicator = Indicator("second order", "g", measure_shaft_orders, Limit(4, 6))
    chunks, settings = build_scenario_input("a drive", 0, LAYOUTS[0])
    chunks = list(islice(chunks, 120))
    results = run_in_phases(((), chunks[:60]), ((indicator,), chunks[60:]), settings=settings)
    assert set(list_conditions(results.rows)) == {"ok"}


def test_model_without_an_indicator_still_scores():
    chunks = make_tone_chunks([0.005] * 200, INTERVALS["10s"])
    model = train_health(chunks[:40])
    rows = feed_records(create_pipeline(None, [model], indicators=(RELATIVE_TONE,)), chunks).rows
    assert {(row.model, row.condition, row.note) for row in rows} == {(model.id, "ok", None)}


@parametrize_intervals("10min", "30d")
def test_quantity_that_a_sensor_starts_to_send_gets_a_baseline(interval):
    count = get_baseline_count(interval)
    velocities = add_scatter([1.0] * (count + 4) + [6.0] * get_confirmation_count(interval), 0.05)
    readings = [
        replace(
            reading,
            rms=0.2 + 0.001 * (index % 7),
            velocity_rms=None if index < count else reading.velocity_rms,
        )
        for index, reading in enumerate(make_readings(velocities, interval))
    ]
    conditions = list_conditions(run_pipeline(readings).rows)
    assert (conditions[count + 3], conditions[-1]) == ("ok", "alarm")
