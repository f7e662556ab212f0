"""Builds stat, graph and timeline panels, and their thresholds, styles and transformations."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from judder.outputs.grafana.layout import DATA_SOURCE, GrafanaJson, collapse_whitespace
from judder.records.results import CONDITION_RANK

GRAY = "#8e8e8e"
CONDITION_COLORS = {"ok": "green", "unknown": "blue", "watch": "orange", "alarm": "red"}
# For panels that show the current status. A range such as "Today" ends in the future, when every
# sensor would be silent. This override makes it end now. It does not affect an absolute range.
CURRENT_STATUS_RANGE = {"timeFrom": "30d", "hideTimeOverride": True}
_LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
_TOOLTIP = {"mode": "multi", "sort": "none"}


def build_panel(
    panel_type: str,
    title: str,
    description: str,
    queries: Mapping[str, str],
    field_defaults: GrafanaJson,
) -> GrafanaJson:
    """Build a panel. `queries` maps each series alias to its query; the alias "" gives a table."""
    return {
        "type": panel_type,
        "title": title,
        "description": description,
        "datasource": DATA_SOURCE,
        "targets": build_targets(queries),
        "fieldConfig": {"defaults": field_defaults, "overrides": []},
    }


def build_targets(queries: Mapping[str, str], ref_id_suffix: str = "") -> list[GrafanaJson]:
    return [
        {
            "refId": ref_id + ref_id_suffix,
            "rawQuery": True,
            "query": collapse_whitespace(query),
            "resultFormat": "time_series" if alias else "table",
            "alias": alias,
        }
        for ref_id, (alias, query) in zip(ascii_uppercase, queries.items(), strict=False)
    ]


def build_stat(
    title: str,
    description: str,
    query: str,
    unit: str,
    thresholds: GrafanaJson,
    empty_text: str = "0",
) -> GrafanaJson:
    """Build a panel with one current value.

    It shows `empty_text` for an empty result, which is what InfluxDB returns for a count of 0.
    """
    field_defaults = {
        "unit": unit,
        "decimals": 0,
        "noValue": empty_text,
        "thresholds": thresholds,
        "color": {"mode": "thresholds"},
    }
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "colorMode": "background",
        "graphMode": "none",
        "textMode": "value",
    }
    panel = build_panel("stat", title, description, {title: query}, field_defaults)
    return panel | CURRENT_STATUS_RANGE | {"options": options}


def build_graph(
    title: str,
    description: str,
    queries: Mapping[str, str],
    unit: str,
    thresholds: GrafanaJson | None = None,
    styles: Mapping[str, GrafanaJson] | None = None,
    is_log_scale: bool = False,
) -> GrafanaJson:
    """Build a time series panel, with dashed lines at `thresholds` and `styles` by series name."""
    custom: GrafanaJson = {"showPoints": "auto", "pointSize": 4}
    field_defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": custom}
    if thresholds:
        values = [step["value"] for step in thresholds["steps"][1:]]
        custom |= {"thresholdsStyle": {"mode": "dashed"}}
        custom |= {"axisSoftMin": min(values), "axisSoftMax": max(values)}
        field_defaults["thresholds"] = thresholds
    if is_log_scale:
        custom["scaleDistribution"] = {"type": "log", "log": 10}
    panel = build_panel("timeseries", title, description, queries, field_defaults)
    panel["fieldConfig"]["overrides"] = build_overrides(styles or {})
    return panel | {"maxDataPoints": 600, "options": {"legend": _LEGEND, "tooltip": _TOOLTIP}}


def build_xy_graph(
    title: str,
    description: str,
    query: str,
    x_column: str,
    unit: str,
    styles: Mapping[str, GrafanaJson],
) -> GrafanaJson:
    """Build a panel that plots the query's other columns against `x_column`."""
    panel = build_graph(title, description, {"": query}, unit, styles=styles)
    panel["options"] = panel["options"] | {"xField": x_column}
    transformations = [sort_by_column(x_column), arrange_columns([x_column], hidden=["Time"])]
    return panel | {"type": "trend", "transformations": transformations}


def build_timeline(
    title: str, description: str, queries: Mapping[str, str], mappings: Sequence[GrafanaJson] = ()
) -> GrafanaJson:
    """Build a state timeline panel. `mappings` gives each value's text and colour."""
    field_defaults = {
        "unit": "string",
        "color": {"mode": "fixed", "fixedColor": "purple"},
        "mappings": list(mappings),
        "custom": {"fillOpacity": 80, "lineWidth": 1},
    }
    options = {
        "mergeValues": True,
        "showValue": "auto",
        "rowHeight": 0.85,
        "legend": _LEGEND | {"showLegend": False},
        "tooltip": _TOOLTIP | {"mode": "single"},
    }
    panel = build_panel("state-timeline", title, description, queries, field_defaults)
    # Long intervals avoid gaps: a sensor may send only hourly, and the measurement `machine` may
    # have only one row per minute.
    return panel | {"maxDataPoints": 80, "interval": "2m", "options": options}


def build_condition_timeline(
    title: str, description: str, queries: Mapping[str, str]
) -> GrafanaJson:
    """Build a timeline of the results of `queries.build_condition_rank_query`."""
    conditions = {
        str(rank): (name, CONDITION_COLORS[name]) for name, rank in CONDITION_RANK.items()
    }
    mappings = build_value_mappings({"-1": ("no data", GRAY)} | conditions)
    return build_timeline(title, description, queries, mappings)


def build_thresholds(base_color: str, *steps: tuple[float, str]) -> GrafanaJson:
    """Build thresholds from the colour of the lowest values and (lower bound, colour) steps."""
    all_steps: list[tuple[float | None, str]] = [(None, base_color), *steps]
    return {
        "mode": "absolute",
        "steps": [{"value": value, "color": color} for value, color in all_steps],
    }


def build_value_mappings(displays: Mapping[str, tuple[str, str]]) -> list[GrafanaJson]:
    """Build value mappings from the (text, colour) in which to display each value."""
    options = {value: {"text": text, "color": color} for value, (text, color) in displays.items()}
    return [{"type": "value", "options": options}]


def build_color_style(color: str) -> GrafanaJson:
    return {"color": {"mode": "fixed", "fixedColor": color}}


def build_overrides(styles: Mapping[str, GrafanaJson]) -> list[GrafanaJson]:
    """Build field overrides from the properties to set for each field name."""
    return [
        {
            "matcher": {"id": "byName", "options": name},
            "properties": [{"id": key, "value": value} for key, value in style.items()],
        }
        for name, style in styles.items()
    ]


def sort_by_column(column: str, descending: bool = False) -> GrafanaJson:
    """Build the transformation that sorts the rows by `column`."""
    return {"id": "sortBy", "options": {"sort": [{"field": column, "desc": descending}]}}


def arrange_columns(leading: Sequence[str], hidden: Sequence[str]) -> GrafanaJson:
    """Build the transformation that puts the columns `leading` first, and removes `hidden`."""
    options = {
        "indexByName": {name: index for index, name in enumerate(leading)},
        "excludeByName": dict.fromkeys(hidden, True),
        "renameByName": {},
    }
    return {"id": "organize", "options": options}
