"""Builds a dashboard's top-level JSON: its panel grid, variables and annotations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from judder.outputs.grafana.queries import SERVER_CLOCK_QUERY

type GrafanaJson = dict[str, Any]

DATA_SOURCE = {"type": "influxdb", "uid": "judder"}
LINK_FLAGS = dict.fromkeys(["asDropdown", "includeVars", "keepTime", "targetBlank"], False)
_GRID_WIDTH = 24
_HIDDEN_VARIABLE = {"hide": 2, "refresh": 2, "skipUrlSync": True}  # queried on every refresh


class PanelRow(NamedTuple):
    """Panels of equal width, side by side."""

    height: int  # in grid units
    panels: Sequence[GrafanaJson]


def build_dashboard(
    name: str,
    description: str,
    variables: Sequence[GrafanaJson],
    rows: Sequence[PanelRow],
    annotations: Sequence[GrafanaJson] = (),
    default_range: str = "7d",
) -> GrafanaJson:
    """Build the dashboard whose uid is `judder-` followed by `name` in lower case."""
    panels: list[GrafanaJson] = []
    top = 0
    for row in rows:
        width = _GRID_WIDTH // len(row.panels)
        for index, panel in enumerate(row.panels):
            position = {"x": index * width, "y": top, "w": width, "h": row.height}
            panels.append({"id": len(panels) + 1, "gridPos": position, **panel})
        top += row.height
    navigation = {"type": "dashboards", "tags": ["judder"], "title": "", "tooltip": "", "icon": ""}
    return {
        "uid": f"judder-{name.lower()}",
        "title": f"Judder: {name}",
        "description": description,
        "tags": ["judder"],
        "schemaVersion": 41,
        "timezone": "browser",
        "time": {"from": f"now-{default_range}", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,
        "links": [navigation | LINK_FLAGS],
        "templating": {"list": list(variables)},
        "annotations": {"list": list(annotations)},
        "panels": panels,
    }


def build_variable(name: str, query: str, label: str = "") -> GrafanaJson:
    """Build a variable for selecting one of the query's values."""
    return {
        "type": "query",
        "name": name,
        "label": label or name.capitalize(),
        "datasource": DATA_SOURCE,
        "query": collapse_whitespace(query),
        "refresh": 1,  # when the dashboard loads
        "sort": 7,  # natural order: pump-2 before pump-10
    }


def build_multi_value_variable(name: str, query: str) -> GrafanaJson:
    """Build a variable for selecting several values. Its All also matches rows without the tag."""
    return _build_variable_set_to_all(name, query) | {"allValue": ".*"}


def build_hidden_variable(name: str, query: str) -> GrafanaJson:
    """Build a hidden variable with the query's one value, or an empty one."""
    return build_variable(name, query) | _HIDDEN_VARIABLE


def build_hidden_list_variable(name: str, query: str) -> GrafanaJson:
    """Build a hidden variable with all of the query's values, since InfluxQL has no joins."""
    return _build_variable_set_to_all(name, query) | _HIDDEN_VARIABLE


def build_server_clock_variable() -> GrafanaJson:
    """Build the hidden variable that `queries.IS_REPORTING` and `queries.IS_SILENT` require."""
    return build_hidden_variable("server", SERVER_CLOCK_QUERY)


def build_annotation(name: str, color: str, where: str) -> GrafanaJson:
    """Build an annotation that marks the matching rows of the measurement `alarms`."""
    # Grafana uses the column before the text column as the title.
    query = f'SELECT "kind", "html" FROM "alarms" WHERE {where} AND $timeFilter'
    target = {"refId": "Anno", "query": query, "textColumn": "html"}
    return {
        "name": name,
        "datasource": DATA_SOURCE,
        "enable": True,
        "iconColor": color,
        "target": target | {"fromAnnotations": True, "rawQuery": True},
    }


def collapse_whitespace(query: str) -> str:
    return " ".join(query.split())


def _build_variable_set_to_all(name: str, query: str) -> GrafanaJson:
    current = {"text": ["All"], "value": ["$__all"]}
    return build_variable(name, query) | {"multi": True, "includeAll": True, "current": current}
