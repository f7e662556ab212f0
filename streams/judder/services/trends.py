"""A machine's metrics for charts and tables: trends, latest levels, and the effect of a repair."""

from collections.abc import Container, Iterable
from statistics import median
from typing import NamedTuple

from judder.errors import InputError
from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.machine_settings import MachineSettings
from judder.services.alarms import Alarm
from judder.services.trend_downsampling import MAX_SCANNED_ROWS, MetricTrend, read_downsampled_trend
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.trends import (
    COMPARISON_ROW_COUNT,
    LevelRow,
    list_numeric_columns,
    query_latest_rows,
    query_peak_severity,
    query_running_rows,
)


class MetricLabel(NamedTuple):
    """How a metric is shown."""

    title: str
    unit: str = ""  # empty if it has none, or if it is in the sensor's unit
    scale_note: str = ""  # explains a metric that has no unit


# The keys are columns of the rows.
METRICS = {
    "severity": MetricLabel("Severity", scale_note="1 is the alarm limit"),
    "velocity_rms": MetricLabel("Velocity", "mm/s RMS"),
    "displacement_pp": MetricLabel("Displacement", "um p-p"),
    "envelope": MetricLabel("Envelope level", "gE"),
    "rms": MetricLabel("Overall level"),
    "peak": MetricLabel("Peak"),
    "kurtosis": MetricLabel("Kurtosis", scale_note="3 is random noise"),
    **{f"order_{order}": MetricLabel(f"Velocity at {order}×", "mm/s RMS") for order in (1, 2, 3)},
    "temperature": MetricLabel("Temperature", "°C"),
    "rpm": MetricLabel("Speed", "rpm"),
    "load": MetricLabel("Load", scale_note="as sent"),
    "wear": MetricLabel("Tool wear", "%"),
    "md": MetricLabel("Mahalanobis distance", scale_note="1 is normal"),
    "cv": MetricLabel("Confidence value", scale_note="0 to 1"),
    "battery": MetricLabel("Battery", "%"),
}
_SCALE_BY_SENSOR_METRIC = {"rms": "RMS", "peak": "peak"}  # these are in the sensor's unit
# A continuous sensor has its components' indicators in only one row of every few seconds.
_RECENT_ROW_COUNT = 100


class SensorLevels(NamedTuple):
    """The medians of a sensor's metrics over one or more rows."""

    time: int  # this and the fields after `values` are those of the last row
    values: dict[str, float]
    unit: str
    condition: str
    has_waveform: bool
    is_cutting: bool


class RepairComparison(NamedTuple):
    """A sensor's levels before and after a repair."""

    sensor: str
    before: SensorLevels
    after: SensorLevels | None  # None until the machine has run again


def read_trend(
    db: InfluxDatabase,
    machine: str,
    sensor: str | None,
    metric: str,
    start: int,
    end: int,
    *,
    component_metrics: Container[str] = (),
    max_scanned_rows: int = MAX_SCANNED_ROWS,
) -> MetricTrend:
    """Read ``metric`` from ``start`` to ``end`` (ns), for one ``sensor`` or for each sensor.

    A long period is downsampled, as ``read_downsampled_trend`` describes.
    """
    if not (metric in METRICS or metric in component_metrics or metric in list_numeric_columns(db)):
        raise InputError(f"unknown metric {metric[:40]!r}", f"Use one of {', '.join(METRICS)}.")
    return read_downsampled_trend(db, machine, sensor, metric, start, end, max_scanned_rows)


def get_metric_unit(metric: str, sensor_unit: str) -> str:
    """Return the stored unit of one of ``METRICS``, with the scale of an amplitude."""
    if scale := _SCALE_BY_SENSOR_METRIC.get(metric):
        return f"{sensor_unit} {scale}".strip()
    return METRICS[metric].unit


def read_running_values(
    db: InfluxDatabase, machine: str, metrics: Iterable[str], now: int
) -> dict[str, dict[str, float]]:
    """Return the values of ``metrics`` when ``machine`` last ran, by sensor and metric."""
    time = now + MAX_CLOCK_LEAD
    rows_by_sensor = query_running_rows(
        db, machine, metrics, regime=None, side="until", time=time, limit=_RECENT_ROW_COUNT
    )
    return {
        sensor: {name: value for row in reversed(rows) for name, value in row.values.items()}
        for sensor, rows in rows_by_sensor.items()
    }


def read_latest_levels(db: InfluxDatabase, machine: str) -> dict[str, SensorLevels]:
    """Return the ``METRICS`` in the newest row of each sensor of ``machine``, by sensor name."""
    rows_by_sensor = query_latest_rows(db, machine, METRICS)
    return {sensor: _summarize_rows(rows) for sensor, rows in rows_by_sensor.items()}


def is_cutting_machine(settings: MachineSettings, levels: dict[str, SensorLevels]) -> bool:
    """Return whether the plant file declares a cutting machine, or its rows belong to cuts."""
    return settings.kind == "cutting" or any(item.is_cutting for item in levels.values())


def compare_repair_levels(db: InfluxDatabase, alarm: Alarm) -> list[RepairComparison]:
    """Compare each sensor at the alarm's peak with its first rows after the repair or tool change.

    Both sides use the alarm's regime. The alarm's sensor comes first. Without a repair, the result
    is empty.
    """
    repair = alarm.closing_action
    if repair is None or repair.event.kind not in ("repaired", "tool-changed"):
        return []
    repair_time = repair.event.sampled or repair.event.time
    peak = query_peak_severity(db, alarm.machine, alarm.start, repair_time)
    peak_time = peak.time if peak else alarm.start
    machine, regime, limit = alarm.machine, alarm.regime, COMPARISON_ROW_COUNT
    before = query_running_rows(
        db, machine, METRICS, regime=regime, side="until", time=peak_time, limit=limit
    )
    if alarm.end and not alarm.was_cleared_by(repair.event):
        repair_time = max(repair_time, alarm.end - 1)  # a fixed limit takes some rows to clear
    after = query_running_rows(
        db, machine, METRICS, regime=regime, side="after", time=repair_time, limit=limit
    )
    return [
        _compare_rows(sensor, before[sensor], after.get(sensor))
        for sensor in sorted(before, key=lambda sensor: sensor != alarm.sensor)
    ]


def _compare_rows(
    sensor: str, rows_before: list[LevelRow], rows_after: list[LevelRow] | None
) -> RepairComparison:
    before = _summarize_rows(rows_before)
    after = _summarize_rows(rows_after) if rows_after else None
    if after and after.unit != before.unit:
        # The repair replaced the sensor, so the metrics in the sensor's unit are not comparable.
        values = {
            name: value
            for name, value in after.values.items()
            if name not in _SCALE_BY_SENSOR_METRIC
        }
        after = after._replace(values=values)
    return RepairComparison(sensor, before, after)


def _summarize_rows(rows: list[LevelRow]) -> SensorLevels:
    last_row = max(rows, key=lambda row: row.time)
    medians = {
        name: median(values)
        for name in METRICS
        if (values := [row.values[name] for row in rows if name in row.values])
    }
    return SensorLevels(
        time=last_row.time,
        values=medians,
        unit=last_row.unit or "",
        condition=last_row.condition or "unknown",
        has_waveform=last_row.has_waveform,
        is_cutting=last_row.is_cutting,
    )
