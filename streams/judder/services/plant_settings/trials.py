"""The alarms that an absolute limit would have raised on a sensor's history.

The pipeline's compiled step replays the stored values. Operators' events are left out.
"""

import math

from judder.pipeline.extract import indicators
from judder.pipeline.limit_replay import LimitReplay
from judder.records.machine_settings import MachineSettings
from judder.records.times import format_duration
from judder.records.units import DISPLACEMENT_UNIT
from judder.services.errors import NotFoundError
from judder.services.plant_settings.trial_history import read_column_history
from judder.services.plant_settings.trial_results import (
    Trial,
    TrialEpisode,
    TrialSubject,
    list_episodes,
    select_chart_points,
)
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.scoring_context import query_scoring_context
from judder.storage.influx.trends import query_latest_rows
from judder.text import format_count

# By the quantity of a limit: its column of the rows, and its index among a record's values.
LIMIT_COLUMNS = {
    "velocity": ("velocity_rms", indicators.VELOCITY_VALUE),
    "rms": ("rms", indicators.RMS_VALUE),
    "temperature": ("temperature", indicators.TEMPERATURE_VALUE),
    "displacement": ("displacement_pp", indicators.DISPLACEMENT_VALUE),
}


def get_effective_limits(
    settings: MachineSettings, sensor: str, quantity: str, rpm: float | None = None
) -> tuple[float | None, float | None]:
    """Return the watch and alarm limits that apply, whether they are set or are defaults."""
    rule = LimitReplay(settings, sensor, LIMIT_COLUMNS[quantity][1], rpm).rule
    watch, alarm = (rule.limit.watch, rule.limit.alarm) if rule else (math.inf, math.inf)
    return (watch if watch < math.inf else None), (alarm if alarm < math.inf else None)


def run_limit_trial(db: InfluxDatabase, subject: TrialSubject, quantity: str) -> Trial:
    """Try the limits of ``quantity``. Raises ``NotFoundError`` if the sensor has no such values."""
    machine, sensor, period, settings, saved_settings = subject
    column, value_index = LIMIT_COLUMNS[quantity]
    latest_rows = query_latest_rows(db, machine, ()).get(sensor, [])
    sensor_unit = next((row.unit for row in latest_rows if row.unit), "")
    if quantity == "velocity" and sensor_unit == DISPLACEMENT_UNIT:
        raise NotFoundError(f"No velocity limit applies to {sensor}, which is a proximity probe.")
    rpm = None
    if quantity == "displacement" and not settings.rpm:  # its ISO limits depend on the speed
        rpm = query_scoring_context(db, machine, sensor, column, *period).rpm
    replay, saved = (
        LimitReplay(item, sensor, value_index, rpm) for item in (settings, saved_settings)
    )
    thresholds = replay.list_thresholds() + saved.list_thresholds()
    history = read_column_history(db, machine, sensor, column, period, thresholds)
    if not history.buckets:
        raise NotFoundError(f"The sensor {sensor} has no {quantity} values in this period.")

    def list_limit_episodes(limit: LimitReplay) -> list[TrialEpisode]:
        levels = limit.compute_levels(history.inputs, history.values)
        return list_episodes(history.inputs["time"], history.values, levels)

    points = select_chart_points([(bucket.time, bucket.maximum) for bucket in history.buckets])
    value_count = sum(bucket.value_count for bucket in history.buckets)
    notes = [f"It is based on {format_count(value_count, 'stored value')}."]
    if value_count > len(points):
        notes.append("The chart shows the highest in each interval.")
    if history.estimated_duration:
        notes.append(
            f"For {format_duration(history.estimated_duration)} in which the values crossed a "
            "limit, their averages were used, so some alarms may be missing."
        )
    if replay.rule is None:
        notes.append(f"No {quantity} limit applies to this sensor.")
    if settings.kind == "cutting":
        notes.append("It counts time, whereas a machine tool's alarm needs consecutive cuts.")
    return Trial(
        points,
        *get_effective_limits(settings, sensor, quantity, rpm),
        list_limit_episodes(replay),
        list_limit_episodes(saved) if saved.rule else None,
        notes,
        sensor_unit,
    )
