"""The site's row retention. It is stored in the database, so all workers apply the same."""

from judder.errors import InputError
from judder.records.times import DAY, SECOND, parse_duration
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import encode_point
from judder.storage.influx.points import find_deletion_error
from judder.storage.influx.rollups.layout import write_points

MIN_ROW_RETENTION = DAY
_MEASUREMENT = "row_retention"


def parse_row_retention(text: str) -> int | None:
    """Parse a duration to ns, or `forever` to None."""
    if text.strip().lower() == "forever":
        return None
    retention = parse_duration(text)
    if retention < MIN_ROW_RETENTION:
        raise InputError(f"--row-retention must be at least 1d, or `forever`, got {text!r}")
    return retention


def query_row_retention(db: InfluxDatabase) -> int | None:
    """Return the retention in ns, or None if rows never expire."""
    return _query_setting(db)[1] * SECOND or None


def store_row_retention(db: InfluxDatabase, retention: int | None) -> None:
    """Set the retention in ns. With None, rows never expire."""
    if retention and (cause := find_deletion_error(db)):
        raise InputError(
            f"the row retention was not set, because the database cannot delete rows: {cause}",
            "--row-retention needs InfluxDB 1 or 2, and the permission to delete.",
        )
    time = max(_query_setting(db)[0] + 1, db.get_server_time())
    write_points(
        db, [encode_point(_MEASUREMENT, {}, {"seconds": (retention or 0) // SECOND}, time)]
    )


def _query_setting(db: InfluxDatabase) -> tuple[int, int]:
    """Return the time and the seconds of the newest setting, or zeros."""
    rows = db.query(f'SELECT last("seconds") FROM "{_MEASUREMENT}"')
    return (rows[0]["time"], rows[0]["last"]) if rows else (0, 0)
