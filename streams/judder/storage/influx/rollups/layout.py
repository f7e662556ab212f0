"""A rollup, and its fields in the measurements `health_1m`, `health_1h` and `health_cuts`."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

import msgspec

from judder.errors import JudderError
from judder.records.literals import CONDITIONS
from judder.records.times import DAY, HOUR, MILLISECOND, MINUTE
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.line_protocol import FieldValue, encode_point

type SensorKey = tuple[str, str]  # machine and sensor

MINUTE_ROLLUPS = "health_1m"
HOUR_ROLLUPS = "health_1h"
CUT_ROLLUPS = "health_cuts"
MAX_MINUTE_ROLLUP_SPAN = 14 * DAY  # a longer period is read from hour rollups
# Every row has `state`, and only a waveform's row has `rate`.
ROW_COLUMN, WAVEFORM_COLUMN = "state", "rate"
LABEL_COLUMNS = ("unit", "iso_zone", "fault", "diagnosis")
CUT_COLUMNS = ("life", "life_cut")  # they identify a cut
_MINUTE_LABEL_COLUMNS = LABEL_COLUMNS[:2]
# InfluxDB does not store a float's trailing zero bits, so rounding makes it a third of its size.
_MINUTE_MANTISSA_BITS = 15
_ROUNDING_FACTOR = 2.0 ** (sys.float_info.mant_dig - _MINUTE_MANTISSA_BITS) + 1
_LINES_PER_WRITE = 1000  # a request with many new series or fields can time out


class Statistics(NamedTuple):
    """The statistics of one column in one time bucket."""

    minimum: float
    mean: float
    maximum: float
    value_count: int


class Rollup(msgspec.Struct):
    """The summary of one sensor's rows in one time bucket."""

    time: int  # the bucket's start
    row_count: int
    waveform_count: int = 0  # the rows that are of a waveform
    running_count: int = 0  # the rows in which the machine ran
    rank: int = 0  # of the worst condition
    statistics: dict[str, Statistics] = {}  # by column
    labels: dict[str, str] = {}  # the worst `iso_zone`, and the last of the other `LABEL_COLUMNS`
    # These two apply to an hour rollup.
    has_minutes: bool = False  # whether the hour has minute rollups
    has_rows: bool = True  # false once its rows may have been deleted


class CutRollup(NamedTuple):
    """The rows of one machining cut in one hour."""

    time: int  # of the first, so that further rows overwrite the point
    life: str
    life_cut: int
    wear: float  # of the last


def floor_time(time: int, width: int = HOUR) -> int:
    return time - time % width


def ceil_time(time: int, width: int = HOUR) -> int:
    return time + -time % width


def _merge_statistics(parts: Sequence[Statistics]) -> Statistics:
    """Return the statistics of the union of `parts`, which are of disjoint rows."""
    if len(parts) == 1:
        return parts[0]
    minima, means, maxima, counts = zip(*parts, strict=True)
    count = sum(counts)
    return Statistics(min(minima), math.sumprod(means, counts) / count, max(maxima), count)


def merge_rollups(time: int, parts: Sequence[Rollup]) -> Rollup:
    """Return the rollup at `time` of `parts`, which are disjoint and in time order."""
    if len(parts) == 1:
        return msgspec.structs.replace(parts[0], time=time)
    columns = {column for part in parts for column in part.statistics}
    labels = {name: value for part in parts for name, value in part.labels.items()}
    if "iso_zone" in labels:
        labels["iso_zone"] = max(part.labels.get("iso_zone", "") for part in parts)
    return Rollup(
        time,
        sum(part.row_count for part in parts),
        sum(part.waveform_count for part in parts),
        sum(part.running_count for part in parts),
        max(part.rank for part in parts),
        {
            column: _merge_statistics(
                [part.statistics[column] for part in parts if column in part.statistics]
            )
            for column in columns
        },
        labels,
    )


def build_sensor_filter(sensors: Iterable[SensorKey]) -> tuple[str, dict[str, str]]:
    """Return the InfluxQL condition that selects `sensors`, and its parameters.

    A sensor's name is common to many machines, so InfluxDB is slow to match it once for each.
    """
    params: dict[str, str] = {}
    machine_terms: dict[str, list[str]] = {}
    for index, (machine, sensor) in enumerate(sensors):
        params[f"m{index}"] = machine
        machine_terms.setdefault(sensor, []).append(f'"machine" = $m{index}')
    terms = []
    for index, (sensor, alternatives) in enumerate(machine_terms.items()):
        params[f"s{index}"] = sensor
        terms.append(f'("sensor" = $s{index} AND ({" OR ".join(alternatives)}))')
    return f"({' OR '.join(terms)})", params


def get_sensor_key(row: QueryRow) -> SensorKey:
    return row["machine"], row["sensor"]


def encode_sensor_point(
    measurement: str,
    key: SensorKey,
    fields: Mapping[str, FieldValue],
    time: int,
    floats: Mapping[str, float] | None = None,
) -> bytes:
    return encode_point(measurement, {"machine": key[0], "sensor": key[1]}, fields, time, floats)


def encode_minute_rollup(key: SensorKey, rollup: Rollup) -> bytes:
    """Encode `rollup` with a relative error of at most 2^-15, which keeps four decimal digits."""
    fields = _build_common_fields(rollup)
    fields |= {name: rollup.labels.get(name) for name in _MINUTE_LABEL_COLUMNS}
    # Veltkamp's splitting rounds the mantissa.
    floats = {
        name: (scaled := value * _ROUNDING_FACTOR) - (scaled - value)
        for name, value in _build_statistics_fields(rollup).items()
    }
    return encode_sensor_point(MINUTE_ROLLUPS, key, fields, rollup.time, floats)


def encode_hour_rollup(key: SensorKey, rollup: Rollup) -> bytes:
    fields = _build_common_fields(rollup) | rollup.labels
    fields |= {
        "has_minutes": rollup.has_minutes,
        "has_rows": rollup.has_rows,
        "is_final": False,  # true once the expiry has deleted the hour's rows, or retained them
        "end": (rollup.time + HOUR) // MILLISECOND,  # a dashboard variable cannot select `time`
    }
    return encode_sensor_point(
        HOUR_ROLLUPS, key, fields, rollup.time, _build_statistics_fields(rollup)
    )


def encode_cut_rollup(key: SensorKey, cut: CutRollup) -> bytes:
    fields: dict[str, FieldValue] = {"life": cut.life, "life_cut": cut.life_cut, "wear": cut.wear}
    return encode_sensor_point(CUT_ROLLUPS, key, fields, cut.time)


def write_points(db: InfluxDatabase, lines: Sequence[bytes]) -> None:
    """Write `lines`. Raise `JudderError` if one is rejected for another cause than its age."""
    for batch in batched(lines, _LINES_PER_WRITE, strict=False):
        for rejected in db.write(batch):
            if "beyond retention policy" not in rejected.reason:
                raise JudderError(f"InfluxDB rejected a rollup: {rejected.reason}")


def query_stored_rollups(
    db: InfluxDatabase, width: int, sensors: Iterable[SensorKey], start: int, stop: int
) -> dict[tuple[SensorKey, int], Rollup]:
    """Return the rollups of `width` from `start` to before `stop`, by sensor and time."""
    sensor_filter, params = build_sensor_filter(sensors)
    rows = db.query(
        f'SELECT * FROM "{MINUTE_ROLLUPS if width == MINUTE else HOUR_ROLLUPS}" '
        f"WHERE {sensor_filter} AND time >= $start AND time < $stop GROUP BY *",
        {**params, "start": start, "stop": stop},
    )
    return {(get_sensor_key(row), row["time"]): decode_rollup(row) for row in rows}


def _decode_statistics(row: QueryRow, column: str) -> Statistics | None:
    """Return None if the stored rollup `row` lacks `column`, or is only partly written."""
    values = [row.get(f"{column}_{suffix}") for suffix in ("min", "mean", "max")]
    count = row.get(f"{column}_count") or row.get("rows")
    minimum, mean, maximum = values
    if minimum is None or mean is None or maximum is None or not count:
        return None
    return Statistics(float(minimum), float(mean), float(maximum), count)


def decode_rollup(row: QueryRow) -> Rollup:
    columns = (name.removesuffix("_max") for name in row if name.endswith("_max"))
    return Rollup(
        row["time"],
        row.get("rows") or 0,
        row.get("waveforms") or 0,
        row.get("running") or 0,
        row.get("rank") or 0,
        {column: item for column in columns if (item := _decode_statistics(row, column))},
        {name: row[name] for name in LABEL_COLUMNS if row.get(name)},
        has_minutes=bool(row.get("has_minutes")),
        has_rows=row.get("has_rows") is not False,
    )


def _build_common_fields(rollup: Rollup) -> dict[str, FieldValue]:
    fields: dict[str, FieldValue] = {
        "rows": rollup.row_count,
        "waveforms": rollup.waveform_count,
        "running": rollup.running_count,
        "rank": rollup.rank,
        "condition": CONDITIONS[rollup.rank],
    }
    return fields | {
        f"{column}_count": item.value_count
        for column, item in rollup.statistics.items()
        if item.value_count != rollup.row_count
    }


def _build_statistics_fields(rollup: Rollup) -> dict[str, float]:
    fields = {}
    for column, (minimum, mean, maximum, _) in rollup.statistics.items():
        fields[f"{column}_min"] = minimum
        fields[f"{column}_mean"] = mean
        fields[f"{column}_max"] = maximum
    return fields
