"""Reads the values of a sensor's live rows that a trial replays."""

from collections.abc import Sequence
from typing import NamedTuple

from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.line_protocol import LIVE_RUN

MAX_PERIOD_ROWS = 10_000  # InfluxDB marks a longer series as partial


class RowValue(NamedTuple):
    time: int
    value: float
    state: str | None


def query_row_values(
    db: InfluxDatabase, machine: str, sensor: str, column: str, periods: Sequence[tuple[int, int]]
) -> list[RowValue]:
    """Return the rows that have ``column`` in each period (start, stop), in time order.

    ``column`` becomes part of the query text, so the caller must have validated it.
    """
    params: dict[str, object] = {"run": LIVE_RUN, "machine": machine, "sensor": sensor}
    statements = []
    for index, (start, stop) in enumerate(periods):
        params |= {f"start{index}": start, f"stop{index}": stop}
        statements.append(
            f'SELECT "{column}" AS "value", "state" FROM "health" WHERE "run" = $run '
            f'AND "machine" = $machine AND "sensor" = $sensor AND "{column}" > -1000000 '
            f"AND time >= $start{index} AND time < $stop{index} LIMIT {MAX_PERIOD_ROWS:d}"
        )
    rows = db.query(";".join(statements), params) if statements else []
    return [RowValue(row["time"], row["value"], row["state"]) for row in rows]


def query_newest_rows(
    db: InfluxDatabase,
    machine: str,
    sensor: str,
    columns: Sequence[str],
    period: tuple[int, int],
    max_row_count: int,
) -> list[QueryRow]:
    """Return the period's last rows that have the first of ``columns``, in time order.

    ``columns`` become part of the query text, so the caller must have validated them.
    """
    rows: list[QueryRow] = []
    (start, end), selected = period, ", ".join(f'"{column}"' for column in columns)
    while page_size := min(max_row_count - len(rows), MAX_PERIOD_ROWS):
        page = db.query(
            f'SELECT {selected} FROM "health" WHERE "run" = $run AND "machine" = $machine '
            f'AND "sensor" = $sensor AND "{columns[0]}" > -1000000 '
            f"AND time >= $start AND time <= $end ORDER BY time DESC LIMIT {page_size:d}",
            {"run": LIVE_RUN, "machine": machine, "sensor": sensor, "start": start, "end": end},
        )
        rows += page
        if len(page) < page_size:
            break
        end = page[-1]["time"] - 1
    return rows[::-1]
