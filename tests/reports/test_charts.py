import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.records.times import SECOND
from judder.reports.html.axes import ChartAxis, build_linear_axis, build_log_axis, build_time_axis
from judder.reports.html.bucketed_series import BucketedSeries
from judder.reports.html.charts import Chart, ChartMarker, ChartSeries, downsample_by_maximum
from judder.reports.html.signal_charts import (
    PowerSpectrum,
    build_spectrum_chart,
    build_velocity_chart,
)
from judder_models.features.spectra import compute_power_spectra

UNIT_AXIS = ChartAxis(0, 1, [])


@given(st.floats(-1e30, 1e30), st.floats(0, 1e30), st.booleans())
def test_linear_axis_covers_range_with_few_distinct_ticks(low, span, extend_to_ticks):
    axis = build_linear_axis(low, low + span, extend_to_ticks)
    tolerance = 1e-6 * (axis.high - axis.low)
    assert axis.low - tolerance <= low <= low + span <= axis.high + tolerance
    assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 7


def test_log_and_time_axes_have_round_ticks():
    assert [text for _, text in build_log_axis(0.3, 40).ticks] == ["100", "10", "1", "0.1"]
    assert [text for _, text in build_time_axis(80_000, 130_000).ticks] == [
        "2 Jan",
        "03:00",
        "06:00",
        "09:00",
        "12:00",
    ]


def test_nan_splits_path_and_isolated_point_is_drawn_as_dot():
    series = ChartSeries(np.array([0, 0.25, 0.5, 1]), np.array([0, 1, np.nan, 0.5]))
    assert (
        Chart("", "", [series], UNIT_AXIS, UNIT_AXIS).render_path(series)
        == "M0 300l250-300M1000 150l0 0"
    )


def test_overlapping_marker_labels_get_separate_rows():
    markers = [
        ChartMarker(0.1, "BPFO"),
        ChartMarker(0.12, "BPFI"),
        ChartMarker(0.99, "last"),
        ChartMarker(2, "beyond"),
    ]
    layout = Chart("", "", [], UNIT_AXIS, UNIT_AXIS, markers=markers).arrange_markers()
    assert [position for _, *position in layout] == [[0, False], [1, False], [0, True]]


def test_downsampling_preserves_narrow_peak():
    x, y = downsample_by_maximum(np.arange(10_001), 1.0 * (np.arange(10_001) == 7777), 100)
    assert len(x) <= 100
    assert (x[y.argmax()], y.max()) == (7777, 1)


def test_tone_is_plotted_at_its_rms_level_and_velocity():
    tone = np.float32([2**0.5 * 0.1 * np.sin(2 * np.pi * 50 * np.arange(4000) / 4000)])
    spectra = [PowerSpectrum("", compute_power_spectra(tone)[0], 4000)]
    (levels,) = build_spectrum_chart(spectra, "g", 500, "").series
    (velocity,) = build_velocity_chart(spectra, "g", 3000, 500).series
    assert (levels.x[levels.y.argmax()], levels.y.max()) == pytest.approx((50, -20), abs=0.01)
    assert velocity.y.max() == pytest.approx(3.122, abs=0.002)


@given(st.integers(1, 3000))
def test_bucketed_series_is_bounded_and_preserves_single_spike(batch_size):
    times, values = np.arange(3000) * SECOND, np.ones((3000, 1))
    values[1234], values[2000:2500] = 50, np.nan
    trend = BucketedSeries(("rms",))
    for start in range(0, 3000, batch_size):
        trend.add(times[start : start + batch_size], values[start : start + batch_size], 100)
    seconds, low, mean, high = trend.get_curve("rms")
    assert 50 <= len(seconds) <= 100
    assert (np.nanmin(low), np.nanmedian(mean), np.nanmax(high)) == (1, 1, 50)
    assert np.isnan(mean[(seconds > 2050) & (seconds < 2450)]).all()
