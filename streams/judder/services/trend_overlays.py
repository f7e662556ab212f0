"""What a trend chart shows beside its points: the unit, the limits and the operators' actions."""

from typing import NamedTuple

from judder.errors import JudderError
from judder.pipeline.output.learned_limits import decode_learned_limits
from judder.records.machine_settings import MachineSettings
from judder.registry.model_index import ModelIndex
from judder.services.alarms import OperatorAction
from judder.services.component_metrics import describe_component_metrics
from judder.services.trend_limits import LimitLine, list_limit_lines
from judder.services.trends import METRICS, get_metric_unit, read_latest_levels
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.scoring_context import ScoringContext, query_scoring_context
from judder.storage.influx.statuses import query_learned_limits
from judder.storage.influx.trends import PointsBySensor

_MARKED_EVENTS = ("note", "repaired", "false-alarm", "reopen", "relearn", "tool-changed")
_MAX_MARKS = 200
_METRICS_WITHOUT_LEARNED_LIMITS = ("severity", "rpm", "load", "md", "cv", "battery")
_METRICS_WITHOUT_BASELINE = (*_METRICS_WITHOUT_LEARNED_LIMITS, "temperature", "wear")


class TrendLimits(NamedTuple):
    """The limit lines of one metric."""

    lines_by_sensor: dict[str, list[LimitLine]]
    note: str | None  # the operating point at which they apply, or why some are missing


def read_units(
    db: InfluxDatabase, settings: MachineSettings, machine: str, metric: str, sensors: list[str]
) -> dict[str, str]:
    """Return the stored unit of ``metric`` for each of ``sensors``, or "" if it is unknown."""
    if metric not in METRICS:
        described = describe_component_metrics(settings, sensors).get(metric)
        return dict.fromkeys(sensors, described.scaled_unit if described else "")
    has_sensor_unit = not (METRICS[metric].unit or METRICS[metric].scale_note)
    levels = read_latest_levels(db, machine) if has_sensor_unit else {}
    return {
        sensor: get_metric_unit(metric, levels[sensor].unit if sensor in levels else "")
        for sensor in sensors
    }


def read_trend_limits(
    db: InfluxDatabase,
    models: ModelIndex | None,
    settings: MachineSettings,
    machine: str,
    metric: str,
    points_by_sensor: PointsBySensor,
    end: int,
) -> TrendLimits:
    """Return the limits at each sensor's last running row up to ``end``, by today's plant file.

    ``models`` is None while Kafka is down.
    """
    lines_by_sensor, note, learned_texts = {}, None, {}
    if points_by_sensor and metric not in _METRICS_WITHOUT_LEARNED_LIMITS:
        learned_texts = query_learned_limits(db, machine, end)
    for sensor, points in points_by_sensor.items():
        context, model = ScoringContext(), None
        if metric == "wear" or metric not in _METRICS_WITHOUT_BASELINE:
            context = query_scoring_context(db, machine, sensor, metric, points[0].time, end)
        if context.model_id and metric not in _METRICS_WITHOUT_BASELINE:
            try:
                if models is None:
                    raise JudderError("Kafka is down.")
                model = models.find_model(machine, context.model_id)
            except JudderError:
                note = "The baseline's limits are not known now"
        learned = decode_learned_limits(learned_texts.get(sensor))
        lines = list_limit_lines(settings, sensor, metric, context, model, learned)
        lines_by_sensor[sensor] = lines
        if metric == "wear" and len(learned.wear_bases) > 1 and lines[0].source != "custom":
            note = note or f"Limits of the tool {context.regime or 'without a name'}"
        elif any(line.is_relative for line in lines):
            note = note or _describe_operating_point(settings, context)
    return TrendLimits(lines_by_sensor, note)


def select_marked_actions(
    actions: list[OperatorAction], sensor: str | None, start: int, end: int
) -> list[OperatorAction]:
    """Return the period's latest actions that have a note or can explain a change of level."""
    return [
        action
        for action in actions
        if start <= action.event.time <= end
        and (action.event.kind in _MARKED_EVENTS or action.event.note)
        and (not sensor or action.event.sensor in (None, sensor))
    ][-_MAX_MARKS:]


def _describe_operating_point(settings: MachineSettings, context: ScoringContext) -> str | None:
    """Describe what the baseline's lines apply to, if the machine has several operating points."""
    conditions = []
    if context.regime:
        conditions.append(f"the regime {context.regime}")
    if context.rpm and not settings.rpm:
        conditions.append(f"{context.rpm:,.0f} rpm")
    if context.load is not None:
        conditions.append(f"a load of {context.load:g}")
    return f"Baseline at {' and '.join(conditions)}" if conditions else None
