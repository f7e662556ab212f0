"""The options of `judder plant import`, and access to the cells of an asset list by field."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from judder.assets import cells
from judder.assets.fields import ASSET_FIELDS, ColumnMap, split_heading
from judder.assets.table import Cell, Table, format_cell
from judder.errors import InputError
from judder.recordings.messages import format_list
from judder.records.literals import Criticality

_MAX_LISTED_ITEMS = 20


@dataclass(frozen=True)
class ImportOptions:
    """Each field is the command-line option of the same name."""

    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # a field → its column's name
    criticality: Mapping[str, str] = field(default_factory=dict)  # as written → its grade
    power_unit: str | None = None
    mounting: str | None = None
    bearings: Path | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for option, values, valid_values in (
            ("--column", self.columns, [*ASSET_FIELDS, "bearings"]),
            ("--criticality", self.criticality.values(), get_args(Criticality)),
            ("--power-unit", [self.power_unit], cells.KILOWATTS),
            ("--mounting", [self.mounting], ("rigid", "flexible")),
        ):
            for text in values:
                if text is not None and text not in valid_values:
                    fix = f"Use one of {', '.join(valid_values)}."
                    raise InputError(f"{option} has the invalid value {text!r}", fix)


class RowReader:
    """A cursor over the rows of `table`. An invalid cell reads as `None`, and is recorded."""

    def __init__(self, table: Table, columns: ColumnMap, options: ImportOptions) -> None:
        self.table, self.columns, self.options = table, columns, options
        self.units = {key: split_heading(table.names[i])[1] for key, i in columns.fields.items()}
        self.number, self.row = table.rows[0] if table.rows else (0, [])
        self.errors: list[InputError] = []
        self._rows_by_note: dict[str, list[str]] = defaultdict(list)
        self._decimal_marks: dict[str, str | None] = {}

    def parse_field[Value](self, field: str, parse: Callable[[Cell], Value]) -> Value | None:
        """Return the parsed cell of `field` in the current row, or `None` if it is empty."""
        index = self.columns.fields.get(field)
        if index is None or cells.is_empty(self.row[index]):
            return None
        with self.collect_errors(index):
            return parse(self.row[index])
        return None

    @contextmanager
    def collect_errors(self, index: int) -> Iterator[None]:
        """Record an `InputError` as an error of the cell at `index`, instead of raising it."""
        try:
            yield
        except InputError as error:
            cell = f"{self.table.names[index]} {format_cell(self.row[index])[:60]!r}"
            self.errors.append(InputError(f"row {self.number}, {cell}: {error.cause}", error.fix))

    def get_decimal_mark(self, field: str) -> str | None:
        """Return the decimal mark of the column of `field`, if its cells show it unambiguously."""
        if field not in self._decimal_marks:
            index = self.columns.fields.get(field)
            column = [] if index is None else [row[index] for _, row in self.table.rows]
            self._decimal_marks[field] = cells.detect_decimal_mark(column)
        return self._decimal_marks[field]

    def add_error(self, cause: str, fix: str = "") -> None:
        self.errors.append(InputError(f"row {self.number}: {cause}", fix))

    def add_note(self, note: str, lists_row: bool = True) -> None:
        """Record `note`, which is followed by the numbers of its rows if `lists_row`."""
        self._rows_by_note[note].extend([str(self.number)] * lists_row)

    def iter_notes(self) -> Iterator[str]:
        for note, rows in self._rows_by_note.items():
            yield f"{note}: row{'s' * (len(rows) > 1)} {format_list(rows, 20)}" if rows else note

    def raise_errors(self) -> None:
        """Raise one `InputError` that lists the first invalid values, if there are any."""
        if len(self.errors) == 1:
            raise self.errors[0]
        if self.errors:
            lines = [error.cause for error in self.errors[:_MAX_LISTED_ITEMS]]
            if (omitted_count := len(self.errors) - len(lines)) > 0:
                lines.append(f"and {omitted_count:,} more")
            fixes = list(dict.fromkeys(error.fix for error in self.errors if error.fix))[:3]
            listing = "".join(f"\n  {line}" for line in lines)
            cause = f"it has {len(self.errors):,} invalid values:{listing}\n{' '.join(fixes)}"
            raise InputError(cause.rstrip())
