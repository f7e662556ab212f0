"""Timing, and the formatting of results, for all benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text


class BenchmarkResult(NamedTuple):
    """One measured value, optionally with that of a reference implementation and a target."""

    name: str
    value: float
    unit: str
    reference_name: str = ""
    reference_value: float | None = None  # a cost in `unit`; the ratio is reference_value / value
    target: str = ""


def measure_cpu_seconds(*functions: Callable[[], object], rounds: int = 7) -> list[float]:
    """Return the minimum CPU time of each function over ``rounds`` calls.

    The calls are interleaved, so that a change in the machine's load affects all functions alike.
    """
    min_seconds = [float("inf")] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            start_time = time.process_time()
            function()
            min_seconds[index] = min(min_seconds[index], time.process_time() - start_time)
    return min_seconds


def print_results(results: Iterable[BenchmarkResult]) -> None:
    """Print speed or memory results as a terminal table."""
    table = Table("benchmark", "Judder", "reference", "its value", "ratio", "target")
    for name, value, unit, reference_name, reference_value, target in results:
        comparison = ["", ""]
        if reference_value is not None:
            comparison = [f"{reference_value:,.4g} {unit}", f"{reference_value / value:.2f}×"]
        cells = [name, f"{value:,.4g} {unit}", reference_name, *comparison, target]
        table.add_row(*map(Text, cells))
    Console().print(table)


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in lines)


def print_markdown_results(results: Iterable[BenchmarkResult]) -> None:
    """Print accuracy results, which have no reference value, as a Markdown table."""
    rows = (
        (result.name, f"{result.value:,.4g} {result.unit}", result.target) for result in results
    )
    print(format_markdown_table(("case", "result", "target"), rows))


def print_section(title: str, markdown: str) -> None:
    print(f"## {title}\n\n{markdown}\n", flush=True)
