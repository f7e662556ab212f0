"""The trend of any stored indicator of one sensor, for other programs."""

from typing import NamedTuple

from judder.errors import InputError
from judder.records.machine_settings import MachineSettings
from judder.services.component_metrics import describe_component_metrics
from judder.services.errors import NotFoundError
from judder.services.trend_downsampling import (
    METRICS_WORSE_WHEN_LOW,
    check_period,
    describe_extremes,
)
from judder.services.trends import read_latest_levels
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.rollups.reading import RollupPoint, RollupReader
from judder.storage.influx.trends import MetricPoint, MetricSeries, list_numeric_columns

MAX_INDICATOR_ROWS = 10_000
# The columns whose unit is fixed. Those of `_SENSOR_UNIT_COLUMNS` are in the unit of the rows.
_UNIT_BY_COLUMN = {
    **dict.fromkeys(("velocity_rms", "order_1", "order_2", "order_3"), "mm/s"),
    **dict.fromkeys((f"band_{number}" for number in range(1, 9)), "dB"),
    **dict.fromkeys(("wear", "battery"), "%"),
    "displacement_pp": "um",
    "envelope": "gE",
    "temperature": "°C",
    "rpm": "rpm",
    "trend_rate": "dB/day",
}
_SENSOR_UNIT_COLUMNS = ("rms", "peak")


class IndicatorTrend(NamedTuple):
    """One indicator over a period. A point is a row, or the worst value of a rollup."""

    sensor: str
    unit: str | None
    points: list[MetricPoint]
    rollups: list[RollupPoint]  # one for each point, or none if the points are rows
    downsampling_note: str | None  # describes the points if they are of rollups


def read_indicator_trend(
    db: InfluxDatabase,
    settings: MachineSettings,
    machine: str,
    sensor: str | None,
    indicator: str,
    period: tuple[int, int],
) -> IndicatorTrend:
    """Read `indicator` in the `period` in ns. `sensor` is optional if the machine has only one."""
    levels_by_sensor = read_latest_levels(db, machine)
    if not levels_by_sensor:
        raise NotFoundError(f"No row of the machine {machine!r} is stored.")
    listing = f"Its sensors are {', '.join(map(repr, sorted(levels_by_sensor)))}."
    if not sensor and len(levels_by_sensor) > 1:
        raise InputError(f"`sensor` is required for the machine {machine!r}", listing)
    sensor = sensor or next(iter(levels_by_sensor))
    if sensor not in levels_by_sensor:
        raise NotFoundError(f"The machine {machine!r} has no sensor {sensor!r}.", listing)

    units: dict[str, str | None] = dict.fromkeys(("severity", "kurtosis", "md", "cv", "load"))
    units |= _UNIT_BY_COLUMN | dict.fromkeys(_SENSOR_UNIT_COLUMNS, levels_by_sensor[sensor].unit)
    units |= {
        name: row.unit for name, row in describe_component_metrics(settings, [sensor]).items()
    }
    # The database also has the indicators of earlier plant files.
    if indicator not in units and indicator not in list_numeric_columns(db):
        raise InputError(f"unknown indicator {indicator[:80]!r}", f"Use one of {', '.join(units)}.")
    trend = IndicatorTrend(sensor, units.get(indicator), [], [], None)

    check_period(*period)
    reader = RollupReader(db, machine, sensor, indicator, *period)
    if not reader.expired_ranges:
        series = MetricSeries(db, machine, sensor, indicator)
        points = series.query_first_points(*period, MAX_INDICATOR_ROWS + 1).get(sensor, [])
        if len(points) <= MAX_INDICATOR_ROWS:
            return trend._replace(points=points)
    width, rollups_by_sensor = reader.read_rollups(MAX_INDICATOR_ROWS)
    rollups, is_low_worse = rollups_by_sensor.get(sensor, []), indicator in METRICS_WORSE_WHEN_LOW
    points = [
        MetricPoint(item.time, item.minimum if is_low_worse else item.maximum) for item in rollups
    ]
    note = describe_extremes(indicator, width)
    return trend._replace(points=points, rollups=rollups, downsampling_note=note)
