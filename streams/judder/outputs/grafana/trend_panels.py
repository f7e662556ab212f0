"""Panels of one machine's columns, which read a long or expired range from the rollups.

InfluxQL cannot join measurements, so a series has one query for each source, and conditions on
hidden variables leave those that do not apply empty.
"""

from collections.abc import Mapping
from typing import NamedTuple

from judder.outputs.grafana.layout import GrafanaJson, build_hidden_variable
from judder.outputs.grafana.panels import build_graph, build_targets, build_timeline
from judder.outputs.grafana.queries import (
    IS_LIVE,
    build_time_series_query,
    join_conditions,
    match_variable,
)
from judder.records.times import HOUR, MILLISECOND
from judder.storage.influx.rollups.layout import (
    CUT_ROLLUPS,
    HOUR_ROLLUPS,
    MAX_MINUTE_ROLLUP_SPAN,
    MINUTE_ROLLUPS,
)
from judder.storage.influx.rollups.progress import ROLLUP_LOG

_MIN_ROLLUP_SPAN = 12 * HOUR  # from which a graph's interval is at least a minute
_SPAN = "${__to} - ${__from}"
_IS_LONG = f"{_SPAN} > {MAX_MINUTE_ROLLUP_SPAN // MILLISECOND}"
_IS_NOT_LONG = f"{_SPAN} <= {MAX_MINUTE_ROLLUP_SPAN // MILLISECOND}"
_MACHINE_FILTER = match_variable("machine")
# The leading zero makes a number of a variable that is empty. Times are in ms.
_SPARSE_HOUR_COUNT, _CHECKED_AT, _ROWS_FROM, _ROLLUPS_UNTIL = (
    f"0${{{name}:regex}}" for name in ("sparse_hours", "checked_at", "rows_from", "rollups_until")
)
_IS_ROLLED_UP = f"time < {_ROLLUPS_UNTIL}ms"
_IS_RECENT = f"time >= {_ROWS_FROM}ms"


class TrendQuery(NamedTuple):
    """Aggregates of the selected machine's live rows. A column may be a pattern, as in `/x$/`."""

    aggregates: Mapping[str, tuple[str, str]]  # the function and the column, by the result's name
    where: str = ""  # on tags, `unit` or `iso_zone`
    group_by: str = ""


def build_rollup_variables() -> list[GrafanaJson]:
    """Build the hidden variables that the panels of this module require, in dependency order.

    `rows_from` is the machine's lowest watermark, or empty if the range is best read from rows.
    `rollups_until` is the end of the hours that precede it or whose rows have expired.
    """
    hours = f"""FROM "{HOUR_ROLLUPS}" WHERE {_MACHINE_FILTER}
        AND time > ${{__from}}ms - 1h AND time <= ${{__to}}ms"""
    log = f'FROM "{ROLLUP_LOG}" WHERE {_MACHINE_FILTER}'
    queries = {
        "sparse_hours": f'SELECT count("rows") {hours} AND "has_minutes" = false',
        "checked_at": f"""SELECT min("at")
            FROM (SELECT last("checked_at") AS "at" {log} GROUP BY "sensor")""",
        "rows_from": f"""SELECT min("at")
            FROM (SELECT last("rolled_until") AS "at" {log} GROUP BY "sensor"),
            (SELECT min("invalid_from") AS "at" {log} AND time > {_CHECKED_AT}ms GROUP BY "sensor")
            WHERE {_CHECKED_AT} > 0 AND ({_IS_LONG}
            OR ({_SPAN} >= {_MIN_ROLLUP_SPAN // MILLISECOND} AND {_SPARSE_HOUR_COUNT} = 0))""",
        "rollups_until": f"""SELECT max("end") {hours}
            AND ("has_rows" = false OR "end" <= {_ROWS_FROM})""",
    }
    return [build_hidden_variable(name, query) for name, query in queries.items()]


def build_trend_graph(
    title: str,
    description: str,
    queries: Mapping[str, TrendQuery],
    unit: str,
    thresholds: GrafanaJson | None = None,
    styles: Mapping[str, GrafanaJson] | None = None,
    is_log_scale: bool = False,
) -> GrafanaJson:
    """Build a graph as `panels.build_graph` does. The parts of a series share its colour."""
    panel = build_graph(title, description, {}, unit, thresholds, styles, is_log_scale)
    panel["fieldConfig"]["defaults"]["color"] = {"mode": "palette-classic-by-name"}
    is_finest = '"has_rows" = false AND "has_minutes" = false'
    uses_rollups = f"{_ROWS_FROM} > 0 AND {_ROLLUPS_UNTIL} > 0"
    sources = {
        "hours": (HOUR_ROLLUPS, f"{_IS_ROLLED_UP} AND ({_IS_LONG} OR ({is_finest}))"),
        "minutes": (MINUTE_ROLLUPS, f"{_IS_ROLLED_UP} AND {_IS_NOT_LONG}"),
        "rows": ("health", f"{_IS_RECENT} AND ({_ROWS_FROM} = 0 OR {_ROLLUPS_UNTIL} = 0)"),
        "recent": ("health", f"{_IS_RECENT} AND {uses_rollups}"),
    }
    panel["targets"] = _build_targets(queries, sources, "none")
    hide_from = {"legend": True, "tooltip": False, "viz": False}  # the rollups have the entry
    panel["fieldConfig"]["overrides"] += [
        {
            "matcher": {"id": "byFrameRefID", "options": target["refId"]},
            "properties": [{"id": "custom.hideFrom", "value": hide_from}],
        }
        for target in panel["targets"]
        if target["refId"].endswith("recent")
    ]
    return panel


def build_label_timeline(
    title: str, description: str, queries: Mapping[str, TrendQuery]
) -> GrafanaJson:
    """Build a timeline of text columns, which only hour rollups have."""
    sources = {
        "hours": (HOUR_ROLLUPS, f'{_IS_ROLLED_UP} AND ({_IS_LONG} OR "has_rows" = false)'),
        "rows": ("health", _IS_NOT_LONG),
        "recent": ("health", f"{_IS_RECENT} AND {_IS_LONG}"),
    }
    targets = _build_targets(queries, sources, "null")
    return build_timeline(title, description, {}) | {"targets": targets}


def build_cut_targets(where: str) -> list[GrafanaJson]:
    """Build the tables of `wear`, `life` and `life_cut`, of which two can have the same cut."""
    select = 'last("wear") AS "wear", "life", "life_cut"'
    sources = {
        "cuts": (CUT_ROLLUPS, _IS_ROLLED_UP),
        "rows": ("health", f"{IS_LIVE} AND {_IS_RECENT}"),
    }
    targets = []
    for source, (measurement, source_filter) in sources.items():
        conditions = join_conditions(_MACHINE_FILTER, where, source_filter)
        query = build_time_series_query(select, measurement, conditions)
        targets += build_targets({"": query}, f"_{source}")
    return targets


def _build_targets(
    queries: Mapping[str, TrendQuery], sources: Mapping[str, tuple[str, str]], fill: str
) -> list[GrafanaJson]:
    """Build a target for each of `queries` and `sources`, which are measurements with a filter."""
    targets = []
    for source, (measurement, source_filter) in sources.items():
        texts = {
            alias: _build_query(query, measurement, source_filter, fill)
            for alias, query in queries.items()
        }
        targets += build_targets(texts, f"_{source}")
    return targets


def _build_query(query: TrendQuery, measurement: str, source_filter: str, fill: str) -> str:
    is_rows = measurement == "health"
    expressions = []
    for name, (function, column) in query.aggregates.items():
        suffix = "" if is_rows or function == "last" else f"_{function}"
        is_pattern = column.startswith("/")
        field = f"{column.removesuffix('$/')}{suffix}$/" if is_pattern else f'"{column}{suffix}"'
        expressions.append(f'{function}({field}) AS "{name}"')
    where = join_conditions(IS_LIVE * is_rows, _MACHINE_FILTER, query.where, source_filter)
    return build_time_series_query(", ".join(expressions), measurement, where, query.group_by, fill)
