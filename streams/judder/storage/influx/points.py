"""Reading, copying and deleting one machine's stored points, whatever their fields are."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from judder.errors import InputError, JudderError
from judder.records.times import MIN_TIME
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.deletion import SeriesDeleter
from judder.storage.influx.line_protocol import encode_point

type Tags = Mapping[str, str]

PAGE_SIZE = 10_000
_REQUIRED_FIELDS = {
    "health": "state",
    "machine": "condition",
    "spectrum": "frequency",
    "alarms": "text",
}


class StoredPoints:
    """The points of one measurement. A point is a row with its tags, and without null values."""

    def __init__(self, db: InfluxDatabase, name: str) -> None:
        self._db, self._name = db, name

    def read_points(self, tags: Tags, start: int, end: int) -> Iterator[QueryRow]:
        """Yield the points from ``start`` to ``end``, inclusive, in time order."""
        query = (
            f'SELECT * FROM "{self._name}" WHERE {_build_condition(tags)} '
            f"AND time >= $start AND time <= $end LIMIT {PAGE_SIZE}"
        )
        while start <= end:
            rows = self._db.query(query, {**tags, "start": start, "end": end})
            # The next page starts with the last time again, since that may have more points.
            start = rows[-1]["time"] if len(rows) == PAGE_SIZE else end + 1
            for row in rows:
                if row["time"] < start:
                    yield {key: value for key, value in row.items() if value is not None}

    def write_points(self, points: Iterable[QueryRow], run: str) -> None:
        """Store ``points`` with the tag ``run``."""
        if rejected := self._db.write([self._encode(point | {"run": run}) for point in points]):
            raise InputError(f"InfluxDB rejected a point of {self._name}: {rejected[0].reason}")

    def delete_points(self, tags: Tags, start: int, end: int) -> None:
        field, where = _REQUIRED_FIELDS[self._name], _build_condition(tags)
        SeriesDeleter(self._db, self._name, field, where, tags).delete_period(start, end + 1)

    def get_tags(self, point: QueryRow) -> dict[str, str]:
        """Return all tags of ``point``. One that it lacks is empty, which selects its absence."""
        return {key: point.get(key, "") for key in self._tag_keys}

    @cached_property
    def _tag_keys(self) -> list[str]:
        return sorted(row["tagKey"] for row in self._db.query(f'SHOW TAG KEYS FROM "{self._name}"'))

    @cached_property
    def _float_keys(self) -> set[str]:
        """The fields of type float. JSON returns a whole number without its decimal point."""
        rows = self._db.query(f'SHOW FIELD KEYS FROM "{self._name}"')
        return {row["fieldKey"] for row in rows if row["fieldType"] == "float"}

    def _encode(self, point: QueryRow) -> bytes:
        tags = self.get_tags(point)
        fields = {
            key: float(value) if key in self._float_keys else value
            for key, value in point.items()
            if key != "time" and key not in tags
        }
        return encode_point(self._name, tags, fields, point["time"])


def find_deletion_error(db: InfluxDatabase) -> str | None:
    """Return why the database cannot delete points, as InfluxDB 3 cannot, or None if it can."""
    try:
        db.query('DELETE FROM "probe" WHERE time <= $end', {"end": MIN_TIME})
    except JudderError as error:
        if not re.search("implemented|supported|authoriz|permission", error.cause):
            raise
        return error.cause
    return None


def _build_condition(tags: Tags) -> str:
    return " AND ".join(f'"{key}" = ${key}' for key in tags)
