"""A transient progress bar on standard error, shown only if that is a terminal."""

import sys
from collections.abc import Iterable, Iterator


def track_progress[Item](windows: Iterable[Item], label: str, total: int | None) -> Iterator[Item]:
    """Yield ``windows`` unchanged, and show how many of ``total`` have been consumed."""
    if not sys.stderr.isatty():
        yield from windows
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (label, BarColumn(), MofNCompleteColumn(), "windows", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        yield from progress.track(windows, total)
