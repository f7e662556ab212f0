"""A sensor's charts over time: its condition, its indicators and its band levels."""

from collections.abc import Iterator, Sequence

import numpy as np

from judder.pipeline.limits.grading import ALARM_SEVERITY, WATCH_SEVERITY
from judder.pipeline.limits.iso import get_iso_class, get_velocity_limits
from judder.pipeline.limits.reasons import format_band
from judder.records.display_units import DisplayUnits
from judder.records.machine_settings import MachineSettings
from judder.records.result_text import convert_reason
from judder.records.results import BAND_COUNT
from judder.records.times import SECOND
from judder.records.units import DISPLACEMENT_UNIT
from judder.reports.html.axes import ChartAxis, build_linear_axis, build_log_axis, build_time_axis
from judder.reports.html.bucketed_series import BucketedSeries
from judder.reports.html.charts import (
    Chart,
    ChartMarker,
    ChartSeries,
    build_value_axis,
    downsample_by_maximum,
)
from judder.reports.html.history import TIMELINE_STATUSES, SensorHistory
from judder.reports.html.operating_points import BAND_NAMES, OperatingPointHistory
from judder_models.arrays import FloatArray
from judder_models.health.space import MIN_DANGER_CV, MIN_NORMAL_CV

# Seconds; a shorter axis shows the time since the start instead of UTC.
_MAX_RELATIVE_DURATION = 120


class TrendChartBuilder:
    """A builder of charts that share one time axis, and that mark an open episode's start."""

    def __init__(self, first_time: int, last_time: int, raised_time: int | None) -> None:
        """The times are in ns since the epoch. `raised_time` is None without an open episode."""
        start, end = first_time / SECOND, last_time / SECOND
        is_relative = end - start < _MAX_RELATIVE_DURATION
        self.origin = start if is_relative else 0.0
        self.axis = (
            build_linear_axis(0, end - start) if is_relative else build_time_axis(start, end)
        )
        self.axis_title = "s" if is_relative else "UTC"
        self.markers = (
            [ChartMarker(raised_time / SECOND - self.origin, "raised")] if raised_time else []
        )

    def build_indicator_charts(
        self, sensor: SensorHistory, settings: MachineSettings
    ) -> Iterator[Chart]:
        """Yield a chart with its limits for each indicator that `sensor` has values of."""
        trends, unit = sensor.trends, sensor.last_row.unit
        stage_limits = [ChartMarker(MIN_NORMAL_CV, "danger"), ChartMarker(MIN_DANGER_CV, "failure")]
        sensor_limits = settings.get_limits(sensor.last_row.sensor)
        iso_class = get_iso_class(settings, sensor.last_row.sensor)
        velocity_limits = _build_limit_markers(*get_velocity_limits(sensor_limits, iso_class))
        displacement_limits = _build_limit_markers(
            sensor_limits.displacement_watch, sensor_limits.displacement_alarm
        )
        temperature_limits = _build_limit_markers(
            sensor_limits.temperature_watch, sensor_limits.temperature_alarm
        )
        for name, title, axis_unit, limits in (
            (
                "severity",
                "Severity",
                "fraction of the alarm limit",
                _build_limit_markers(WATCH_SEVERITY, ALARM_SEVERITY),
            ),
            (
                "rms",
                "RMS level",
                unit,
                _build_limit_markers(sensor_limits.rms_watch, sensor_limits.rms_alarm),
            ),
            ("md", "Distance from the baseline", "MD; about 1 when healthy", []),
            ("cv", "Confidence value", "CV", stage_limits),
            (
                "velocity_rms",
                "Velocity",
                "mm/s RMS",
                () if unit == DISPLACEMENT_UNIT else velocity_limits,
            ),
            ("displacement_pp", "Displacement", "um peak to peak", displacement_limits),
            ("envelope", "Envelope level", "gE", []),
            ("kurtosis", "Kurtosis", "3 for noise; impacts raise it", []),
            *[("peak", "Peak", unit, [])] * bool(sensor.overall_row),
            ("temperature", "Temperature", "°C", temperature_limits),
            ("battery", "Battery", "%", []),
        ):
            times, low, mean, high = trends.get_curve(name)
            if np.isfinite(mean).any():
                times = times - self.origin
                series = [ChartSeries(times, mean)]
                if np.any(high > low):
                    series.insert(0, ChartSeries(times, high, style="range", lower=low))
                include = [0, *(limit.value for limit in limits), *[1] * (name == "cv")]
                axis = build_value_axis(series, include, log_ratio=0 if name == "cv" else 50)
                if name == "severity" and axis.high > 4:
                    axis = build_log_axis(0.1, float(np.nanmax(high)))
                yield Chart(
                    title, axis_unit, series, self.axis, axis, self.axis_title, self.markers, limits
                )

    def build_condition_chart(self, trends: BucketedSeries) -> Chart:
        """Plot when each of `TIMELINE_STATUSES` occurred, as bars in separate lanes."""
        series = []
        for lane, name in enumerate(TIMELINE_STATUSES):
            times, _, _, occurred = trends.get_curve(name)
            lane_values = np.where(occurred > 0, lane, np.nan)
            # A bar needs only its two end points.
            is_interior = np.isfinite(
                lane_values + np.roll(lane_values, 1) + np.roll(lane_values, -1)
            )
            is_interior[[0, -1]] = False
            series.append(
                ChartSeries(
                    times[~is_interior] - self.origin, lane_values[~is_interior], style="bar"
                )
            )
        lanes = ChartAxis(-0.6, len(TIMELINE_STATUSES) - 0.4, list(enumerate(TIMELINE_STATUSES)))
        return Chart("Condition", "", series, self.axis, lanes, self.axis_title, size="low")

    def build_band_chart(
        self,
        history: OperatingPointHistory,
        reference: FloatArray,
        reference_name: str,
        units: DisplayUnits,
    ) -> Chart:
        """Plot each band's level relative to its `reference` level in dB, in separate lanes."""
        curves = [history.bands.get_curve(name) for name in BAND_NAMES]
        times = curves[0].seconds - self.origin
        changes = np.array([curve.mean for curve in curves]) - reference[:, None]
        lane_height = 5 * max(2, np.ceil(np.abs(np.nan_to_num(changes)).max() / 5))
        names = [
            convert_reason(format_band(band, history.point.rate), units)
            for band in range(BAND_COUNT)
        ]
        lane_origins = lane_height * np.arange(BAND_COUNT)[:, None] + np.zeros(len(times))
        series = [
            ChartSeries(times, origin + change, style="solid", lower=origin)
            for origin, change in zip(lane_origins, changes, strict=True)
        ]
        largest_changes = [
            f"{names[band]} {round(changes[band, -1]):+d} dB".replace("-", "−")
            for band in np.argsort(-abs(changes[:, -1]))[:3]
        ]
        return Chart(
            "Band levels",
            f"dB relative to {reference_name}",
            series,
            self.axis,
            ChartAxis(
                -0.7 * lane_height,
                BAND_COUNT * lane_height,
                list(zip(lane_origins[:, 0], names, strict=True)),
            ),
            self.axis_title,
            self.markers,
            caption=f"Lanes are {lane_height:.0f} dB apart. "
            f"Most changed at the end: {'; '.join(largest_changes)}.",
            size="tall",
        )


def build_sparkline(sensor: SensorHistory) -> Chart:
    """Plot the severity up to twice the alarm limit, for a cell of the fleet table."""
    times, _, mean, _ = sensor.trends.get_curve("severity")
    series = ChartSeries(*downsample_by_maximum(times, np.nan_to_num(mean, nan=-1), 60))
    series.y[series.y < 0] = np.nan
    return Chart(
        "Severity", "", [series], build_time_axis(times[0], times[-1]), ChartAxis(0, 2, [])
    )


def _build_limit_markers(watch: float | None, alarm: float | None) -> Sequence[ChartMarker]:
    return [
        ChartMarker(value, name) for value, name in ((watch, "watch"), (alarm, "alarm")) if value
    ]
