"""Conversion of the API's JSON objects to Arrow tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

type ColumnTypes = Mapping[str, pa.DataType]

_TEXT, _NUMBER, _BOOLEAN = pa.string(), pa.float64(), pa.bool_()
_TIME = pa.timestamp("ns", "UTC")
# Declared types keep a column's type the same when the table is empty, or all its values are null.
_SHARED_COLUMNS = {
    **dict.fromkeys(("machine", "label", "criticality", "condition"), _TEXT),
    "urgent": _BOOLEAN,
    **dict.fromkeys(("sensor", "reason", "fault", "component", "diagnosis"), _TEXT),
    **dict.fromkeys(("confidence", "severity"), _NUMBER),
    "episode": _TIME,
}
MACHINE_COLUMNS = _SHARED_COLUMNS | {
    **dict.fromkeys(("site", "line", "state"), _TEXT),
    "last_seen": _TIME,
    "stale": _BOOLEAN,
}
ALARM_COLUMNS = _SHARED_COLUMNS | {
    **dict.fromkeys(("open", "acknowledged"), _BOOLEAN),
    **dict.fromkeys(("ended", "snoozed_until"), _TIME),
    **dict.fromkeys(("outcome", "trend", "work_order", "finding", "found_fault"), _TEXT),
    "trend_rate": _NUMBER,
}
TREND_COLUMNS = {"time": _TIME, "value": _NUMBER}


def build_table(objects: Sequence[Mapping[str, Any]], column_types: ColumnTypes) -> pa.Table:
    """Return a row for each of `objects`. A type that `column_types` lacks is inferred."""
    columns = {}
    for name in dict.fromkeys([*column_types, *(objects[0] if objects else ())]):
        values, column_type = [item.get(name) for item in objects], column_types.get(name)
        is_time = column_type is _TIME
        columns[name] = (
            pa.array(values, _TEXT).cast(_TIME) if is_time else pa.array(values, column_type)
        )
    return pa.table(columns)


def attach_metadata(table: pa.Table, metadata: Mapping[str, object]) -> pa.Table:
    """Return `table` with the values of `metadata` that are not `None`, as text in its schema."""
    return table.replace_schema_metadata(
        {key: str(value) for key, value in metadata.items() if value is not None}
    )
