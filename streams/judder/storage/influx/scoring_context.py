"""Reading the baseline and the operating point with which a sensor's rows were scored."""

from typing import NamedTuple

from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import LIVE_RUN
from judder.storage.influx.trends import list_search_periods


class ScoringContext(NamedTuple):
    """The fields of a row on which its limits depend."""

    model_id: str | None = None
    regime: str | None = None
    rpm: float | None = None
    load: float | None = None
    is_cutting: bool = False


def query_scoring_context(
    db: InfluxDatabase, machine: str, sensor: str, metric: str, start: int, end: int
) -> ScoringContext:
    """Return the context of the period's last running row that has ``metric``, or an empty one.

    ``metric`` becomes part of the query text, so the caller must have validated it.
    """
    query = (
        f'SELECT "{metric}" AS "value", "model", "regime", "rpm", "load", "cut", "life" '
        'FROM "health" WHERE "run" = $run AND "machine" = $machine AND "sensor" = $sensor '
        f"""AND ("state" = 'running' OR "state" = 'learning') AND "{metric}" > -1000000 """
        "AND time >= $start AND time <= $end ORDER BY time DESC LIMIT 1"
    )
    params = {"run": LIVE_RUN, "machine": machine, "sensor": sensor, "end": end}
    for search_start, _ in list_search_periods(start, end, "DESC"):
        for row in db.query(query, params | {"start": search_start}):
            is_cutting = bool(row["cut"] or row["life"])
            regime = row["regime"] or None
            return ScoringContext(row["model"], regime, row["rpm"], row["load"], is_cutting)
    return ScoringContext()
