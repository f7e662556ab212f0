"""Terminal tables and notes. Their text is never interpreted as markup or control codes."""

import sys
from collections.abc import Iterable

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONDITION_STYLES = {"ok": "green", "unknown": "dim", "watch": "yellow", "alarm": "bold red"}
_MAX_ROWS = 100
_MAX_NOTES = 20


def print_summary_table(
    rows: list[dict[str, str]], row_noun: str, optional_columns: Iterable[str] = ()
) -> None:
    """Print the first 100 `rows`, each of which maps the column headings to its cells.

    Empty columns are omitted. If the terminal is too narrow, `optional_columns` are omitted too, in
    the order given. Further rows are summarised as "and N more `row_noun`".
    """
    if not rows:
        return
    # Do not wrap lines when the output is a pipe or a file.
    console = Console() if sys.stdout.isatty() else Console(width=10_000)
    visible_rows = rows[:_MAX_ROWS]
    widths = {
        column: max(cell_len(row[column]) for row in visible_rows) for column in visible_rows[0]
    }
    widths = {column: max(width, len(column)) for column, width in widths.items() if width}
    for column in optional_columns:
        if sum(widths.values()) + 2 * len(widths) - 2 > console.width:
            widths.pop(column, None)
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
    # Only the last column wraps, provided that the others leave it enough width.
    *fixed_columns, last_column = widths
    has_enough_width = (
        sum(widths[column] + 2 for column in fixed_columns) + min(widths[last_column], 16)
        <= console.width
    )
    for column in widths:
        table.add_column(
            column, overflow="fold", no_wrap=has_enough_width and column != last_column
        )
    for row in visible_rows:
        styles = {"condition": _CONDITION_STYLES.get(row.get("condition", ""), "")}
        table.add_row(
            *(Text(_escape_unprintable(row[column]), styles.get(column, "")) for column in widths)
        )
    console.print(table)
    if len(rows) > len(visible_rows):
        console.print(f"and {len(rows) - len(visible_rows):,} more {row_noun}")
    console.print()


def print_notes(notes: Iterable[str], heading: str = "Note") -> None:
    """Print each note after `heading`. A long list is truncated, with a count of the remainder."""
    console, notes = Console(), list(notes)
    if len(notes) > _MAX_NOTES + 1:
        notes[_MAX_NOTES:] = [f"and {len(notes) - _MAX_NOTES:,} more notes"]
    for note in notes:
        console.print(
            Text.assemble((f"{heading}: ", "yellow"), _escape_unprintable(note)), soft_wrap=True
        )


def _escape_unprintable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
