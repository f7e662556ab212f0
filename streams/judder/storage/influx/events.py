"""Reading the operators' events that the live run has scored."""

import msgspec

from judder.records.literals import EVENT_TYPES
from judder.records.results import Annotation
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import LIVE_RUN

_FIELDS = [
    name
    for name in Annotation.__struct_fields__
    if name not in ("time", "machine", "sensor", "kind")
]
_EVENTS_QUERY = f"""
SELECT {", ".join(f'"{name}"' for name in _FIELDS)} FROM "alarms"
WHERE "run" = $run AND "kind" =~ /^({"|".join(EVENT_TYPES)})$/ AND time >= $start
GROUP BY "machine", "sensor", "kind"
"""


def query_events(db: InfluxDatabase, start: int) -> list[Annotation]:
    """Return the events of all machines whose time is at least ``start`` (ns)."""
    rows = db.query(_EVENTS_QUERY, {"run": LIVE_RUN, "start": start})
    # A point without text is only partly written. A later query returns it complete.
    complete_rows = [row | {"sensor": row["sensor"] or None} for row in rows if row["text"]]
    return msgspec.convert(complete_rows, list[Annotation], strict=False)
