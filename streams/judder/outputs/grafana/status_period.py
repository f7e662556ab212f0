"""Limits the period in which the Fleet dashboard searches for the latest statuses.

InfluxDB reads each series and field in every weekly shard of a query's period, and only a condition
of the outermost query limits that period. So one query of three fields covers all time, and finds
the oldest status that is still current. The panels' queries start there.
"""

from judder.outputs.grafana.layout import GrafanaJson, build_hidden_variable
from judder.outputs.grafana.queries import IS_BEFORE_RANGE_END, IS_IN_SERVICE
from judder.records.silence import MAX_MISSED_INTERVALS
from judder.records.times import DAY, MILLISECOND, SECOND

# A variable cannot hold a point's time, so a lower bound in ms is derived from `due`. That follows
# the time by three intervals, or by a day while the interval is unknown.
_OLDEST_STATUS_QUERY = f"""
    SELECT round(min("due") - max("interval") * {MAX_MISSED_INTERVALS * SECOND // MILLISECOND}
        - {2 * DAY // MILLISECOND}) AS "oldest"
    FROM (SELECT last("due") AS "due", "interval", "retired" FROM "sensor_status"
        WHERE {IS_BEFORE_RANGE_END} GROUP BY "machine", "sensor") WHERE {IS_IN_SERVICE}"""
IS_IN_STATUS_PERIOD = "time >= 0${oldest:regex}ms"  # all time, if the variable is empty


def build_status_period_variable() -> GrafanaJson:
    """Build the hidden variable that `IS_IN_STATUS_PERIOD` requires."""
    return build_hidden_variable("oldest", _OLDEST_STATUS_QUERY)
