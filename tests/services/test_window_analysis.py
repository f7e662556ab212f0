"""The traces behind the analyst's charts, on signals with known spectra."""

import numpy as np
import pytest

from judder.records.chunk import Chunk
from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY
from judder.services.waveforms import select_baseline_window
from judder.services.window_analysis import WindowAnalyzer
from judder.simulation import START
from judder.storage.influx.archive import ArchivedWindow

RATE = 8000.0
TIME = np.arange(16_000) / RATE
VELOCITY_RMS = 4.0  # mm/s, at 25 Hz
ACCELERATION_RMS = VELOCITY_RMS * 2 * np.pi * 25 / 9806.65  # g


def make_analyzer(samples, unit="g", **chunk_fields):
    chunk = Chunk("m", "s", START, RATE, unit, samples.astype("<f4").tobytes(), **chunk_fields)
    return WindowAnalyzer(chunk, MachineSettings())


@pytest.mark.parametrize(
    ("sensor_unit", "rms"),
    [("g", ACCELERATION_RMS), ("m/s2", ACCELERATION_RMS * 9.80665), ("mm/s", VELOCITY_RMS)],
)
@pytest.mark.parametrize(
    ("quantity", "level", "unit"),
    [("velocity", VELOCITY_RMS, "mm/s"), ("acceleration", ACCELERATION_RMS, "g")],
)
def test_tone_has_the_same_level_in_every_sensor_unit_and_view(
    sensor_unit, rms, quantity, level, unit
):
    tone = make_analyzer(rms * 2**0.5 * np.sin(2 * np.pi * 25 * TIME + 1), sensor_unit, rpm=1500)
    for axis in ("hz", "orders"):
        spectrum = tone.compute_trace("spectrum", quantity, axis)
        assert spectrum.values.argmax() * spectrum.step == pytest.approx(25, rel=1e-3)
        assert spectrum.values.max() == pytest.approx(level, rel=0.01)
    waveform = tone.compute_trace("waveform", quantity, "hz")
    assert (spectrum.unit, waveform.unit) == (f"{unit} RMS", unit)
    assert waveform.values.std() == pytest.approx(level, rel=0.01)
    assert np.abs(waveform.values).max() == pytest.approx(level * 2**0.5, rel=0.05)


def test_force_is_not_converted_to_velocity():
    force = make_analyzer(np.sin(TIME), "N")
    assert force.compute_trace("spectrum", "velocity", "hz").unit == "N RMS"


def test_order_spectrum_stays_sharp_in_a_run_up_with_tachometer_pulses():
    revolutions = 20 * TIME + 4 * TIME**2
    pulses = tuple(np.interp(np.arange(1, int(revolutions[-1])), revolutions, TIME))
    run_up = make_analyzer(np.sin(2 * np.pi * 7 * revolutions), pulses=pulses)
    orders = run_up.compute_trace("spectrum", "acceleration", "orders")
    hertz = run_up.compute_trace("spectrum", "acceleration", "hz")
    assert "tachometer" in run_up.speed.source
    peak_frequency = orders.values.argmax() * orders.step
    assert peak_frequency / run_up.speed.frequency == pytest.approx(7, abs=0.02)
    assert orders.values.max() > 3 * hertz.values.max()


def test_zero_signal_has_a_zero_envelope_spectrum():
    analyzer = make_analyzer(0 * TIME, rpm=1500)
    assert not analyzer.compute_trace("envelope", "velocity", "orders").values.any()


def test_baseline_window_matches_the_regime_the_speed_and_the_period_between_resets():
    def make_window(day, rpm, regime=None):
        return ArchivedWindow(START + day * DAY, "s", "baseline", "ok", 1, 0, 0, regime, rpm)

    expected = make_window(-3, 1490)
    candidates = [make_window(-9, 1500), make_window(-5, 1500, "loaded"), make_window(-4, 900)]
    candidates += [expected, make_window(-2, 1500), make_window(3, 1500)]
    chunk = make_analyzer(TIME).record
    assert (
        select_baseline_window(candidates, [START - 6 * DAY, START + DAY], chunk, 1500) == expected
    )
    assert select_baseline_window(candidates, [START - DAY, START + DAY], chunk, 1500) is None
