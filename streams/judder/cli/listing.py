"""Terminal output of the operating commands: tables, remarks and JSON."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from judder.text import format_count

JsonOption = Annotated[bool, typer.Option("--json", help="Print the complete result as JSON.")]
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f]")
# These columns hold times and ids, which users copy into the next command.
_UNWRAPPED_COLUMNS = ("time", "since", "stored", "live", "this run", "id")
_CELL_STYLES = {
    "urgent alarm": "bold white on red",
    "alarm": "bold red",
    "watch": "yellow",
    "ok": "green",
}
_PIPE_WIDTH = 10_000  # wide enough that no row wraps when the output is not a terminal


def print_json(value: object) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(value).decode()))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print every row and column. A cell is plain text, never markup, and None is empty."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold", no_wrap=column in _UNWRAPPED_COLUMNS)
    for row in rows:
        cells = ["" if cell is None else sanitize_text(str(cell)) for cell in row]
        table.add_row(*(Text(cell, _CELL_STYLES.get(cell, "")) for cell in cells))
    console = Console() if sys.stdout.isatty() else Console(width=_PIPE_WIDTH)
    console.print(table)


def print_remark(text: str) -> None:
    """Print ``text`` to standard error, so that it does not become part of piped output."""
    print(sanitize_text(text), file=sys.stderr)


def sanitize_text(text: str) -> str:
    """Replace the control characters in ``text``, which a terminal would interpret."""
    return _CONTROL_CHARACTERS.sub("�", text)


def truncate_to_seconds(time: str) -> str:
    """Remove the fraction of a second from an RFC 3339 time in UTC."""
    return re.sub(r"\.\d+Z$", "Z", time)


def truncate_to_milliseconds(time: str) -> str:
    """Shorten an RFC 3339 time in UTC to the precision that `judder export --at` needs."""
    return re.sub(r"(?<=\.\d{3})\d+Z$", "Z", time)


def format_names(names: Sequence[str], max_count: int = 8) -> str:
    """Join the first ``max_count`` names with commas, and state how many more there are."""
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + remainder


def format_late_notice(late_count: int, machines: Sequence[str]) -> str:
    """Say how many records of ``machines`` were late, and which command scores them."""
    selection = f" --machine {shlex.quote(machines[0])}" if len(machines) == 1 else ""
    return sanitize_text(
        f"{format_count(late_count, 'record')} arrived late, after newer ones, and gave no "
        "condition. To score them, run "
        f"`judder backfill --run NAME{selection} --time-order --promote`."
    )
