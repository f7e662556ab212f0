"""CSV export of overall values, in the trend table format that `judder monitor` reads."""

import csv
from collections.abc import Sequence
from pathlib import Path

from judder.errors import InputError
from judder.records.overall_values import QUANTITIES, OverallValues
from judder.records.times import format_time
from judder.reports.csv_writer import escape_formulas


def write_trend_table(records: Sequence[OverallValues], path: Path) -> None:
    """Write `records` to `path`, with a column for each quantity that any record contains."""
    quantities = [name for name in QUANTITIES if any(name in record.measured for record in records)]
    text_fields = ["sensor", "regime"] if any(record.regime for record in records) else ["sensor"]
    headings = [f"{name} ({QUANTITIES[name].unit})".removesuffix(" ()") for name in quantities]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["time", *text_fields, *headings])
            for record in records:
                texts = [escape_formulas(getattr(record, field) or "") for field in text_fields]
                numbers = [getattr(record, name) for name in quantities]
                writer.writerow([format_time(record.time), *texts, *numbers])
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}", "See --out.") from None
