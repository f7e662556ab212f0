"""The InfluxQL fragments that the dashboards share.

Throughout this package, a list of columns or tags is one string with spaces between the names.
"""

from judder.records.times import MILLISECOND
from judder.storage.influx.client import ALL_TIME_CONDITION
from judder.storage.influx.line_protocol import LIVE_RUN, WORKER_REPORT_TTL

IS_LIVE = f"\"run\" = '{LIVE_RUN}'"
IS_IN_SERVICE = '"retired" = false'
IS_ALARM_CHANGE = '"kind" =~ /^(raised|escalated|eased|cleared)$/'
# This ignores the start of the dashboard's range, so that a silent sensor does not disappear.
IS_BEFORE_RANGE_END = "time <= ${__to}ms"

# `${__to}` comes from the browser's clock, which may be fast, and InfluxQL cannot compare a field
# with `now()`. So the variable `server` holds the time of the newest worker report, subtracted
# from `_FAR_FUTURE_MS`. With no report it is empty, and only the browser's clock applies.
_FAR_FUTURE_MS = 10**13
SERVER_CLOCK_QUERY = f"""
    SELECT {_FAR_FUTURE_MS + WORKER_REPORT_TTL // MILLISECOND} - last("due") AS "server"
    FROM "worker" WHERE time > now() - 1m AND time <= now()"""
_SERVER_TIME_MS = f"{_FAR_FUTURE_MS} - 0${{server:regex}}"

# The field `due` of a status or a worker report is the time in ms at which it becomes stale.
IS_REPORTING = f'("due" >= ${{__to}} OR "due" >= {_SERVER_TIME_MS})'
IS_SILENT = f'"due" < ${{__to}} AND "due" < {_SERVER_TIME_MS}'


def match_variable(column: str, variable: str = "") -> str:
    """Build the condition that `column` equals a dashboard variable, by default of the same name.

    It uses Grafana's `regex` format, which is the only one that escapes every character.
    """
    return f'"{column}" =~ /^${{{variable or column}:regex}}$/'


chosen = match_variable  # the name that the docs of 0.2.0 give


def join_conditions(*conditions: str) -> str:
    """Join the non-empty `conditions` with AND."""
    return " AND ".join(filter(None, conditions))


def quote_columns(columns: str) -> str:
    """Convert `a b` to `"a", "b"`."""
    return ", ".join(f'"{column}"' for column in columns.split())


def build_tag_values_query(measurement: str, tag: str, where: str = "") -> str:
    where = join_conditions(where, ALL_TIME_CONDITION)
    return f'SHOW TAG VALUES FROM "{measurement}" WITH KEY = "{tag}" WHERE {where}'


def build_sensor_status_source(columns: str, where: str = "", tag_filter: str = "") -> str:
    """Build the clauses after FROM that give the latest status of each sensor in service.

    `tag_filter` applies before the latest status is selected, and `where` applies after. The
    subquery has a single selector, so all `columns` come from one point and none is stale.
    """
    return f"""(SELECT last("state") AS "state", {quote_columns(f"due retired {columns}")}
        FROM "sensor_status" WHERE {join_conditions(tag_filter, IS_BEFORE_RANGE_END)}
        GROUP BY "machine", "sensor") WHERE {join_conditions(IS_IN_SERVICE, where)}"""


def build_time_series_query(
    select: str, measurement: str, where: str, group_by: str = "", fill: str = "none"
) -> str:
    """Build a query that aggregates over each `$__interval` of the dashboard's time range."""
    groups = ", ".join(filter(None, ["time($__interval)", quote_columns(group_by)]))
    return f"""SELECT {select} FROM "{measurement}" WHERE {where} AND $timeFilter
        GROUP BY {groups} fill({fill})"""


def build_condition_rank_query(where: str, group_by: str = "") -> str:
    """Build a query for the highest condition rank in each interval.

    An interval with no row gives -1, so that a silent machine's colour ends at its last row.
    """
    return build_time_series_query('max("rank")', "machine", where, group_by, fill="-1")
