import numpy as np
import pytest

from judder.records.machine_settings import Gear, Limits, MachineSettings
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from tests.support.inputs.signals import amplify_band, make_velocity_tone
from tests.support.pipeline_driver import get_column, list_transitions, make_chunks, run_pipeline


def test_levels_match_synthetic_signal():
    (row,) = run_pipeline(make_chunks([1 + 0.5 * np.sin(np.arange(4000) * np.pi / 20)])).rows
    assert (row.rms, row.peak, row.kurtosis) == pytest.approx((0.5 / 2**0.5, 0.5, 1.5), rel=1e-4)
    assert row.band_1 == pytest.approx(20 * np.log10(row.rms), abs=0.01)


@pytest.mark.parametrize("frequency", [24.7, 49.5, 333, 940])
def test_velocity_matches_synthetic_tone(frequency):
    out_of_band = make_velocity_tone(3, 2500, 8192) + make_velocity_tone(3, 3, 8192)
    (row,) = run_pipeline(make_chunks([make_velocity_tone(4, frequency, 8192) + out_of_band])).rows
    assert row.velocity_rms == pytest.approx(4, rel=0.01)


def test_velocity_signal_is_not_integrated():
    window = 0.2 * 2**0.5 * np.sin(2 * np.pi * 50 * np.arange(8192) / 10_000)
    (row,) = run_pipeline(make_chunks([window], unit="in/s")).rows
    assert (row.unit, row.velocity_rms) == ("mm/s", pytest.approx(5.08, rel=0.01))


def test_low_speed_velocity_band_starts_at_2_hz():
    chunks = make_chunks([make_velocity_tone(5, 5, 65_536)], rpm=300.0)
    assert run_pipeline(chunks).rows[0].velocity_rms == pytest.approx(5, rel=0.01)


def test_shaft_orders_match_synthetic_tones():
    window = sum(
        make_velocity_tone(amplitude, 24.6 * order, 16_384)
        for order, amplitude in ((1, 3), (2, 1.5), (3, 0.5))
    )
    (row,) = run_pipeline(make_chunks([window]), MachineSettings(rpm=1500)).rows
    assert (row.order_1, row.order_2, row.order_3) == pytest.approx((3, 1.5, 0.5), rel=0.02)


@pytest.mark.parametrize(
    ("velocity", "zone", "condition"),
    [(0.3, "A", "unknown"), (2.2, "B", "unknown"), (3.6, "C", "watch"), (7.1, "D", "alarm")],
)
def test_iso_zones_apply_while_learning(noise, velocity, zone, condition):
    windows = noise(10, 0.05) + make_velocity_tone(velocity, 50)
    row = run_pipeline(make_chunks(windows), MachineSettings(iso_class="medium-rigid")).rows[-1]
    assert (row.state, row.iso_zone, row.condition) == ("learning", zone, condition)
    assert condition == "unknown" or f"ISO zone {zone}" in row.reason


def test_alarm_eases_and_clears_as_velocity_decreases(noise):
    windows = np.vstack(
        [noise(45, 0.05) + make_velocity_tone(amplitude, 50) for amplitude in (7, 3.5, 2)]
    )
    results = run_pipeline(make_chunks(windows), MachineSettings(iso_class="medium-rigid"))
    assert [alarm.change for alarm in results.alarms] == ["raised", "escalated", "eased", "cleared"]


@pytest.mark.parametrize(
    ("sampling", "expected_note"),
    [({"rate": 40_000}, "8,000 samples"), ({"rate": 1600}, "2,000 Hz"), ({"unit": "raw"}, "unit")],
)
def test_unmeasurable_velocity_band_gives_no_iso_zone(healthy, sampling, expected_note):
    (row,) = run_pipeline(
        make_chunks(healthy[:1], **sampling), MachineSettings(iso_class="small")
    ).rows
    assert row.iso_zone is None
    assert expected_note in row.note


def test_configured_rms_limits_apply(healthy):
    settings = MachineSettings(limits=Limits(rms_watch=0.05, rms_alarm=0.5))
    rows = run_pipeline(make_chunks(np.vstack([healthy[:10], 5 * healthy[10:20]])), settings).rows
    assert list_transitions(rows) == ["watch", "alarm"]
    assert rows[-1].reason.endswith("g, limit 0.5")


@pytest.mark.parametrize("rpm", [None, 2970.0])
def test_unbalance_alarms_by_velocity_or_shaft_order(healthy, rpm):
    windows = np.vstack([healthy[:200], healthy[200:220] + make_velocity_tone(5, 49.5)])
    row = run_pipeline(make_chunks(windows, rpm=rpm)).rows[-1]
    assert row.condition == "alarm"
    assert row.reason.startswith("1× shaft speed up" if rpm else "velocity up")


def test_reason_reports_band_and_increase(healthy):
    windows = np.vstack([healthy[:200], amplify_band(healthy[200:500], 3750, 4375, 12)])
    row = run_pipeline(make_chunks(windows)).rows[-1]
    assert (row.condition, row.reason) == ("alarm", "3.75–4.38 kHz up 12 dB, steady")
    assert row.severity > 1


def test_trend_rate_matches_simulated_growth(healthy):
    days = (np.arange(500) - 200).clip(0) / 24
    rows = run_pipeline(make_chunks(healthy[:500] * 10 ** (days / 20)[:, None], interval=HOUR)).rows
    assert rows[195].trend == "steady"
    assert (rows[-1].trend, rows[-1].trend_rate) == ("rising", pytest.approx(1, rel=0.2))


@pytest.mark.parametrize(
    ("interval", "burst_length"), [(HOUR, 2), (10 * SECOND, 2), (SECOND // 4, 40)]
)
def test_short_burst_raises_no_alarm(healthy, interval, burst_length):
    windows = healthy.copy()
    windows[400 : 400 + burst_length] *= 5
    assert not run_pipeline(
        make_chunks(windows, interval=interval), MachineSettings(baseline=300)
    ).alarms


def test_level_oscillating_around_limit_alarms_once(healthy):
    decibels = np.r_[np.zeros(170), 6 + 1.5 * np.sin(np.arange(430) / 8)]
    rows = run_pipeline(make_chunks(healthy * 10 ** (decibels / 20)[:, None], interval=MINUTE)).rows
    assert list_transitions(rows).count("alarm") == 1


@pytest.mark.parametrize(("decibels", "expects_alarm"), [(-10, False), (4, False), (6.5, True)])
def test_broadband_level_alarms_only_when_doubled(healthy, decibels, expects_alarm):
    windows = np.vstack([healthy[:170], healthy[170:220] * 10 ** (decibels / 20)])
    assert (run_pipeline(make_chunks(3 * windows)).rows[-1].condition == "alarm") == expects_alarm


def test_persistent_abnormal_stage_is_watch(healthy):
    rows = run_pipeline(make_chunks(np.vstack([healthy[:170], 0.5 * healthy[170:200]]))).rows[175:]
    assert "normal" not in get_column(rows, "stage")
    assert list_transitions(rows) == ["watch"]


def test_first_scored_window_is_debounced(healthy):
    windows = healthy[:160].copy()
    windows[150] *= 4
    assert not run_pipeline(make_chunks(windows, interval=HOUR)).alarms


def test_alarm_persists_across_regimes(healthy):
    def make_regime_chunks(regime, windows, day):
        return make_chunks(windows, interval=10 * MINUTE, regime=regime, start=10**18 + day * DAY)

    chunks = make_regime_chunks("a", healthy[:160], 0) + make_regime_chunks("b", healthy[:160], 2)
    rows = run_pipeline(
        chunks + make_regime_chunks("b", 3 * healthy[:10], 4) + make_regime_chunks("a", healthy, 5)
    ).rows[330:]
    assert list_transitions(rows) == ["alarm"]


def test_intermittent_fault_is_watch(healthy):
    windows = healthy[:300].copy()
    windows[170::3] *= 5
    row = run_pipeline(make_chunks(windows, interval=HOUR)).rows[-1]
    assert row.condition == "watch"
    assert row.reason.startswith("intermittent")


def test_high_frequency_reporting_gives_daily_trend_rate(healthy):
    days = np.arange(6000) * 15 * SECOND / DAY
    windows = np.tile(healthy, (10, 1)) * 10 ** (6 * days / 20)[:, None]
    row = run_pipeline(make_chunks(windows, interval=15 * SECOND)).rows[-1]
    assert (row.trend, row.trend_rate) == ("rising", pytest.approx(6, rel=0.3))


@pytest.mark.parametrize(("faulty_burst_count", "conditions"), [(1, []), (3, ["alarm", "ok"])])
def test_burst_of_windows_counts_as_one_measurement(healthy, faulty_burst_count, conditions):
    windows = healthy[:280].copy()
    windows[200 : 200 + 4 * faulty_burst_count] *= 4
    hours = range(70)
    bursts = [
        make_chunks(windows[4 * hour :][:4], interval=None, start=10**18 + hour * HOUR)
        for hour in hours
    ]
    results = run_pipeline(chunk for burst_length in bursts for chunk in burst_length)
    assert list(get_column(results.alarms, "condition")) == conditions
    assert results.rows[-1].interval == pytest.approx(3600, abs=1)


def test_zone_d_alarms_despite_clipping(noise):
    windows = (noise(10, 0.1) + make_velocity_tone(30, 50)).clip(-1, 1)
    row = run_pipeline(make_chunks(windows), MachineSettings(iso_class="small")).rows[-1]
    assert (row.state, row.condition) == ("sensor_fault", "alarm")


def test_geometry_without_rpm_adds_note(healthy):
    (row,) = run_pipeline(make_chunks(healthy[:1]), MachineSettings(gears=(Gear(20),))).rows
    assert "`rpm`" in row.note
