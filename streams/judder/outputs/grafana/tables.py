"""Builds table panels, and defines the heading and format of each column for all of them."""

from collections.abc import Sequence

from judder.outputs.grafana.layout import GrafanaJson
from judder.outputs.grafana.links import MACHINE_CELL_LINK
from judder.outputs.grafana.panels import (
    CONDITION_COLORS,
    CURRENT_STATUS_RANGE,
    GRAY,
    arrange_columns,
    build_overrides,
    build_panel,
    build_value_mappings,
    sort_by_column,
)
from judder.outputs.grafana.queries import quote_columns


def _build_column_style(
    heading: str, width: int = 0, unit: str = "", decimals: int = 0
) -> GrafanaJson:
    """Build a column's properties. `width` 0 fills the remaining space, and no `unit` is text."""
    style: GrafanaJson = {"displayName": heading}
    if width:
        style["custom.width"] = width
    return style | ({"unit": unit, "decimals": decimals} if unit else {})


_STATE_DISPLAYS = {
    "sensor_fault": ("sensor fault", "purple"),
    "silent": ("sensor silent", "purple"),
}
_COLUMN_STYLES = {
    "Time": _build_column_style("Last seen", 130, "dateTimeFromNow"),
    "machine": _build_column_style("Machine", 180) | {"links": [MACHINE_CELL_LINK]},
    "label": _build_column_style("Label", 190) | {"custom.inspect": True},
    "criticality": _build_column_style("Criticality", 95),
    "at_site": _build_column_style("Site"),
    "at_line": _build_column_style("Line"),
    "condition": _build_column_style("Condition", 100)
    | {
        "mappings": build_value_mappings(
            {name: (name, color) for name, color in CONDITION_COLORS.items()}
        ),
        "color": {"mode": "fixed", "fixedColor": GRAY},
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
    },
    "urgent": _build_column_style("Urgent", 90)
    | {
        "mappings": build_value_mappings(
            {"true": ("Act now", "dark-red"), "false": ("–", "transparent")}
        ),
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
    },
    "clock_offset": _build_column_style("Behind by", unit="s", decimals=1),
    "state": _build_column_style("State", 110)
    | {"mappings": build_value_mappings(_STATE_DISPLAYS)},
    "severity": _build_column_style("Severity", 90, "percentunit"),
    "reason": _build_column_style("Reason") | {"custom.minWidth": 280, "custom.inspect": True},
    "cv": _build_column_style("CV", 70, "none", 2),
    "sensor": _build_column_style("Sensor", 120),
    "fault": _build_column_style("Fault", 120),
    "trend": _build_column_style("Trend", 80),
    "diagnosis": _build_column_style("Diagnosis", 130),
    "confidence": _build_column_style("Confidence", 105, "percentunit"),
    "learned": _build_column_style("Learned", 90, "percentunit"),
    "battery": _build_column_style("Battery", 80, "percent"),
    "note": _build_column_style("Note") | {"custom.inspect": True},
    "since": _build_column_style("Raised", 130, "dateTimeFromNow"),
    "acknowledged": _build_column_style("Acknowledged", 130)
    | {"mappings": build_value_mappings({"true": ("Yes", GRAY), "false": ("No", "orange")})},
    "interval": _build_column_style("Usually every", unit="s", decimals=1),
    "typical_rpm": _build_column_style("Speed", unit="rotrpm"),
    "typical_velocity": _build_column_style("Velocity RMS", unit="suffix: mm/s", decimals=2),
    "typical_acceleration": _build_column_style("Acceleration RMS", unit="suffix: g", decimals=3),
    "typical_displacement": _build_column_style("Displacement p-p", unit="suffix: µm"),
    "kind": _build_column_style("What", 130),
    "text": _build_column_style("Detail") | {"custom.inspect": True},
    "run": _build_column_style("Run", 140),
    "worker": _build_column_style("Worker"),
    "chunks_per_second": _build_column_style("Chunks a second", unit="none", decimals=1),
    "lag": _build_column_style("Records waiting", unit="locale"),
    "lag_seconds": _build_column_style("Behind by", unit="s"),
    "rejects": _build_column_style("Rejected", unit="locale"),
    "lost": _build_column_style("Lost", unit="locale"),
}


def build_status_table(
    title: str,
    description: str,
    query: str,
    columns: str,
    empty_text: str,
    sort_descending_by: Sequence[str] = (),
) -> GrafanaJson:
    """Build a table of the current status that displays `columns`, or `empty_text` if it is empty.

    The columns in `sort_descending_by` come most significant first, and need not be displayed.
    """
    visible_columns = columns.split()
    hidden_columns = [
        column
        for column in dict.fromkeys(["Time", *sort_descending_by])
        if column not in visible_columns
    ]
    # Grafana sorts by one column at a time, and its sort is stable.
    sorts = [sort_by_column(column, descending=True) for column in reversed(sort_descending_by)]
    # `noValue` is the text of both an empty table and an empty cell, so each column overrides it.
    field_defaults = {"unit": "string", "noValue": empty_text}
    styles = {column: _COLUMN_STYLES[column] | {"noValue": "–"} for column in visible_columns}
    panel = build_panel("table", title, description, {"": query}, field_defaults)
    panel["fieldConfig"]["overrides"] = build_overrides(styles)
    panel |= CURRENT_STATUS_RANGE
    return panel | {
        "options": {"showHeader": True, "cellHeight": "sm"},
        "transformations": [*sorts, arrange_columns(visible_columns, hidden_columns)],
    }


def build_alarm_log_table(title: str, description: str, where: str, columns: str) -> GrafanaJson:
    """Build a table of the latest 500 alarm changes and events in the dashboard's time range."""
    query = f"""SELECT {quote_columns(columns)} FROM "alarms" WHERE {where} AND $timeFilter
        ORDER BY time DESC LIMIT 500"""
    panel = build_status_table(title, description, query, f"Time {columns}", "None in this range")
    time_style = _build_column_style("Time", 170, "dateTimeAsIso")
    panel["fieldConfig"]["overrides"][:1] = build_overrides({"Time": time_style})
    return {key: value for key, value in panel.items() if key not in CURRENT_STATUS_RANGE}
