"""Rendering the console's templates, with the filters and functions that they call."""

from collections.abc import Mapping
from functools import cache, partial
from importlib.resources import files
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from judder import __version__
from judder.console import wording
from judder.console.static_files import build_static_url
from judder.outputs.grafana.links import build_fleet_url, build_machine_url
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS
from judder.records.display_units import METRIC_UNITS, DisplayUnits
from judder.records.fault_labels import format_label, format_trained_class
from judder.records.result_text import convert_evidence, convert_reason
from judder.records.times import DAY, MILLISECOND, format_duration, format_time
from judder.reports.advice import FAULT_ADVICE
from judder.services.alarms import Alarm
from judder.services.component_metrics import describe_component_metrics
from judder.services.coverage.blind_spots import BLIND_SPOT_TITLES
from judder.services.operator_actions import EVENT_EFFECTS
from judder.services.trends import METRICS, SensorLevels, get_metric_unit, is_cutting_machine
from judder.text import capitalize_first, format_count, format_number

_VELOCITY_FAULTS = (
    "unbalance",
    "misalignment",
    "looseness",
    "belt",
    "rotor_bar",
    "electrical",
    "oil_whirl",
    "vane_pass",
)
_FILTER_KEYS = ("site", "line", "type", "state", "find")
_PREFERRED_METRICS = ("wear", "displacement_pp", "velocity_rms", "rms", "envelope", "temperature")
_PERIOD_LABELS = {"1d": "Day", "7d": "Week", "30d": "Month", "90d": "Quarter", "365d": "Year"}


def render_template(
    template: str, display_units: DisplayUnits = METRIC_UNITS, /, **context: object
) -> str:
    """Render a file of ``templates/``. A variable that is missing from ``context`` is an error."""
    return _get_environment(display_units).get_template(template).render(context)


@cache
def _read_static_file(name: str) -> Markup:
    """Read a file of ``static/``, to inline it in a page."""
    return Markup(files("judder.console").joinpath("static", name).read_text(encoding="utf-8"))


def _build_url(path: str, /, **params: object) -> str:
    """Add the nonempty ``params`` as a query. Names can contain slashes, so no path has one."""
    query = {key: value for key, value in params.items() if value not in (None, "")}
    return f"{path}?{urlencode(query, quote_via=quote, safe=':')}" if query else path


def _build_filtered_url(path: str, query: Mapping[str, str], **params: object) -> str:
    """Add the filters of the current ``query`` to ``path``. ``params`` override them."""
    return _build_url(path, **{key: query.get(key) for key in _FILTER_KEYS} | params)


def _select_evidence_view(fault: str | None) -> dict[str, str | None]:
    """Return the query parameters of the sensor page's view that shows ``fault`` best."""
    if fault in BEARING_FAULTS:
        return {"view": "envelope", "fault": fault}
    return {"quantity": "velocity"} if fault in _VELOCITY_FAULTS else {"fault": fault}


def _select_metric(levels: Mapping[str, SensorLevels], alarm: Alarm | None = None) -> str:
    """Return the metric that shows ``alarm`` best, or else the preferred one in ``levels``."""
    if alarm and alarm.fault in BEARING_FAULTS:
        return "rms"
    if alarm and wording.is_temperature_alarm(alarm):
        return "temperature"
    available = {metric for sensor_levels in levels.values() for metric in sensor_levels.values}
    return next((metric for metric in _PREFERRED_METRICS if metric in available), "rms")


def _compute_trend_period(alarm: Alarm) -> tuple[int, int | None]:
    """Return the period that the trends of ``alarm`` show. An open alarm's period has no end."""
    margin = max((alarm.end or alarm.now) - alarm.start, DAY)
    return alarm.start - margin, min(alarm.end + margin // 2, alarm.now) if alarm.end else None


def _format_time_element(time: int) -> Markup:
    """Format a time in UTC, as an element that ``times.js`` converts to the browser's zone."""
    text = format_time(time // MILLISECOND * MILLISECOND)
    return Markup('<time datetime="{}">{} UTC</time>').format(text, text[:16].replace("T", " "))


def _format_optional_number(value: float | None) -> str:
    return "–" if value is None else format_number(value)


@cache
def _get_environment(display_units: DisplayUnits) -> jinja2.Environment:
    """Return the environment of a unit system. Imported macros see globals, but no context."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("judder.console"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "capitalize_first": capitalize_first,
        "convert_evidence": partial(convert_evidence, units=display_units),
        "convert_reason": partial(convert_reason, units=display_units),
        "format_advice": wording.format_advice,
        "format_count": format_count,
        "format_duration": format_duration,
        "format_growth": partial(wording.format_growth, units=display_units),
        "format_label": format_label,
        "format_number": _format_optional_number,
        "format_problem": partial(wording.format_problem, units=display_units),
        "format_time": format_time,
        "time_element": _format_time_element,
    }
    environment.globals |= {
        "build_fleet_url": build_fleet_url,
        "build_machine_url": build_machine_url,
        "build_filtered_url": _build_filtered_url,
        "build_url": _build_url,
        "compute_trend_period": _compute_trend_period,
        "display_units": display_units,
        "format_metric": wording.format_metric,
        "format_trained_class": format_trained_class,
        "is_cutting_machine": is_cutting_machine,
        "build_static_url": build_static_url,
        "read_static_file": _read_static_file,
        "describe_component_metrics": describe_component_metrics,
        "get_metric_unit": get_metric_unit,
        "select_evidence_view": _select_evidence_view,
        "select_metric": _select_metric,
        "BLIND_SPOT_REMEDIES": wording.BLIND_SPOT_REMEDIES,
        "BLIND_SPOT_TITLES": BLIND_SPOT_TITLES,
        "EVENT_EFFECTS": EVENT_EFFECTS,
        "EVENT_LABELS": wording.EVENT_LABELS,
        "FAULT_ADVICE": FAULT_ADVICE,
        "GROUP_LABELS": wording.GROUP_LABELS,
        "METRICS": METRICS,
        "PERIOD_LABELS": _PERIOD_LABELS,
        "STATE_LABELS": wording.STATE_LABELS,
        "STATE_REMEDIES": wording.STATE_REMEDIES,
        "URGENCY_LABELS": wording.URGENCY_LABELS,
        "VERSION": __version__,
    }
    return environment
