import numpy as np
import pytest
from msgspec.structs import replace

from judder.records.chunk import Chunk
from judder.simulation import MillingMachine
from judder_models.features.chatter import measure_asynchronous_power
from judder_models.features.spectra import compute_power_spectra
from tests.support.inputs.machining_passes import (
    CUTTING,
    RPM,
    list_wear_by_cut,
    make_pass,
    make_records,
)
from tests.support.pipeline_driver import get_column, make_chunks, run_pipeline


def test_reports_chatter_frequency_in_first_cut():
    mill = MillingMachine(tool_faults=((0, "chatter"),))
    (alarm,) = run_pipeline(mill.records(1), CUTTING).alarms
    assert (alarm.condition, alarm.fault) == ("watch", "chatter")
    assert alarm.reason.startswith("chatter at 1,137 Hz: ")


@pytest.mark.parametrize("first_chatter_cut", [1, 8])
def test_chatter_is_not_wear_or_breakage_and_clears_after_stable_cut(first_chatter_cut):
    tool_faults = tuple((cut, "chatter") for cut in range(first_chatter_cut, first_chatter_cut + 4))
    mill = MillingMachine(tools=(("T1", None),), sends_cut_names=True, tool_faults=tool_faults)
    results = run_pipeline(mill.records(16))
    assert [(alarm.change, alarm.condition) for alarm in results.alarms] == [
        ("raised", "watch"),
        ("cleared", "ok" if first_chatter_cut > 2 else "unknown"),
    ]
    assert mill.moment(results.alarms[1].time).cut == first_chatter_cut + 4
    assert max(abs(wear or 0) for wear in list_wear_by_cut(results.rows)) < 10


@pytest.mark.parametrize("rpm_factor", [0.985, 1.015, 1.27, 0.61])
def test_rpm_error_causes_no_false_chatter(rpm_factor):
    results = run_pipeline(make_records([make_pass()] * 3, rpm=rpm_factor * RPM), CUTTING)
    assert not results.alarms
    assert list_wear_by_cut(results.rows)[-1] is not None


def test_missing_rpm_adds_chatter_note():
    records = [
        replace(record, rpm=None) for record in MillingMachine().records(1) if type(record) is Chunk
    ]
    notes = set(get_column(run_pipeline(records, CUTTING).rows, "note"))
    assert "no search for chatter without the spindle's speed: give `rpm`" in notes


@pytest.mark.parametrize("seed", range(20))
def test_kernel_measures_tone_position_and_power_fraction_at_any_speed(seed):
    rng = np.random.default_rng(seed)
    revolutions, order = rng.uniform(16, 90), rng.integers(2, 15) + rng.uniform(0.3, 0.7)
    phase = 2 * np.pi * revolutions * np.arange(4096) / 4096
    forced = sum(np.sin(harmonic * phase) for harmonic in (1, 4, 8, 12))
    window = forced + 2 * np.sin(order * phase) + rng.normal(0, 0.05, 4096)
    (power,) = compute_power_spectra(window[None].astype(np.float32))
    measurement = measure_asynchronous_power(power, revolutions * rng.uniform(0.99, 1.01))
    assert measurement.tone_position == pytest.approx(order * revolutions, abs=0.3)
    assert (measurement.power_fraction, measurement.tone_fraction) == pytest.approx(
        (0.5, 0.5), abs=0.02
    )


def test_kernel_returns_none_for_too_few_revolutions_or_harmonics():
    assert measure_asynchronous_power(np.ones(513, np.float32), 7.9) is None
    assert measure_asynchronous_power(np.ones(513, np.float32), 130) is None


def make_tone_chunks(rpm, orders, window=512):
    """Return a cut at 1,650 Hz with a weak spindle line, and tones of (order, amplitude)."""
    phase = 2 * np.pi * rpm / 60 * np.arange(24 * window) / 1650
    signal = sum(amplitude * np.sin(order * phase) for order, amplitude in ((1, 0.3), *orders))
    signal += np.random.default_rng(0).normal(0, 0.03, len(signal))
    return make_chunks(signal.reshape(-1, window), 1650, None, rpm=1.008 * rpm, cut="c1")


@pytest.mark.parametrize("window", [512, 1025])
@pytest.mark.parametrize(
    ("rpm", "harmonic"), [(6900, 8), (6900, 12), (6900, 16), (6000, 12), (4000, 16)]
)
def test_aliased_harmonic_is_not_chatter_but_tone_beside_it_is(rpm, harmonic, window):
    assert not run_pipeline(make_tone_chunks(rpm, [(4, 0.5), (harmonic, 1)], window)).alarms
    chunks = make_tone_chunks(rpm, [(4, 0.5), (harmonic, 1), (5.6, 1.2)], window)
    (alarm,) = run_pipeline(chunks).alarms
    assert alarm.reason.startswith(f"chatter at {5.6 * rpm / 60:.0f} Hz")
