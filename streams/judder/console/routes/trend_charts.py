"""``GET /api/trend-chart``, which serves the console's own trend charts and may change."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from judder.console.routes.downloads import build_csv_response, format_csv_cell
from judder.console.routes.responses import (
    CacheDependency,
    build_json_response,
    get_display_units,
    parse_period,
)
from judder.console.security.authorization import REQUIRE_VIEWER
from judder.console.wording import EVENT_LABELS
from judder.records.display_units import DisplayUnits
from judder.records.fault_labels import format_label
from judder.records.results import Annotation
from judder.records.times import MILLISECOND, format_time
from judder.services.component_metrics import ComponentMetric, describe_component_metrics
from judder.services.trend_overlays import read_trend_limits, read_units, select_marked_actions
from judder.services.trends import read_trend
from judder.storage.influx.trends import PointsBySensor

_QUANTITY_BY_UNIT = {
    "g": "acceleration",
    "mm/s": "velocity",
    "um": "displacement",
    "µm": "displacement",
}
_MARK_LABELS = {"note": "Note", "repaired": "Repair", "false-alarm": "False alarm"}
router = APIRouter(prefix="/api", dependencies=[REQUIRE_VIEWER])


@router.get("/trend-chart", include_in_schema=False)
def get_trend_chart(
    request: Request,
    cache: CacheDependency,
    machine: str,
    metric: str,
    sensor: str | None = None,
    start: Annotated[str | None, Query(alias="from")] = None,
    end: Annotated[str | None, Query(alias="to")] = None,
    output_format: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
) -> Response:
    """Get one metric over a period, in the caller's units. In JSON, times are Unix milliseconds."""
    db, settings, period = cache.db, cache.plant.get_settings(machine), parse_period(start, end)
    described = describe_component_metrics(settings, [sensor or "", *settings.sensors])
    trend = read_trend(db, machine, sensor, metric, *period, component_metrics=described)
    points_by_sensor = dict(sorted(trend.points_by_sensor.items()))
    described |= describe_component_metrics(settings, points_by_sensor)
    units = read_units(db, settings, machine, metric, list(points_by_sensor))
    display_units = get_display_units(request)
    if output_format == "csv":
        text = _format_csv(metric, points_by_sensor, units, display_units)
        return build_csv_response([machine], metric, text)

    models = request.app.state.model_index if cache.is_kafka_available else None
    limits = read_trend_limits(db, models, settings, machine, metric, points_by_sensor, period[1])
    convert = display_units.convert_value
    sensors = [
        {
            "sensor": name,
            "unit": display_units.get_label(units[name]),
            "points": [
                (point.time / MILLISECOND, convert(point.value, units[name])) for point in points
            ],
            "limits": [
                line._replace(value=convert(line.value, units[name]))._asdict()
                for line in limits.lines_by_sensor[name]
            ],
            "view": _select_signal_view(metric, described.get(metric), units[name]),
        }
        for name, points in points_by_sensor.items()
    ]
    actions = select_marked_actions(cache.get_cached_state().list_actions(machine), sensor, *period)
    return build_json_response(
        {
            "sensors": sensors,
            "marks": [_describe_mark(action.event) for action in actions],
            "note": ". ".join(filter(None, (trend.downsampling_note, limits.note))) or None,
        }
    )


def _format_csv(
    metric: str, points_by_sensor: PointsBySensor, units: dict[str, str], display: DisplayUnits
) -> str:
    rows = (
        f"{format_time(time)},{format_csv_cell(sensor)},"
        f"{display.convert_value(value, units[sensor])},{display.get_label(units[sensor])}\n"
        for sensor, points in points_by_sensor.items()
        for time, value in points
    )
    return f"time,sensor,{metric},unit\n{''.join(rows)}"


def _select_signal_view(
    metric: str, described: ComponentMetric | None, unit: str
) -> dict[str, str | None]:
    """Return the query parameters of the sensor page that show ``metric`` and its signal."""
    frequency = described.frequency if described else None
    view = {"metric": metric, "component": frequency.component if frequency else None}
    if described and described.is_envelope:
        return view | {"view": "envelope", "fault": frequency.kind if frequency else None}
    if metric in ("peak", "kurtosis"):
        view["view"] = "waveform"
    return view | {"quantity": _QUANTITY_BY_UNIT.get(unit.partition(" ")[0])}


def _describe_mark(event: Annotation) -> dict[str, object]:
    label = _MARK_LABELS.get(event.kind) or EVENT_LABELS[event.kind]
    details = (
        event.fault and format_label(event.fault),
        event.finding,
        event.note,
        event.work_order and f"work order {event.work_order}",
    )
    text = "; ".join(filter(None, details))
    heading = f"{label} by {event.by}" if event.by else label
    return {
        "time": event.time / MILLISECOND,
        "kind": event.kind,
        "label": label,
        "text": f"{heading}: {text}" if text else heading,
    }
