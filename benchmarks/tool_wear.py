"""Prints the accuracy and the cost of tool monitoring as Markdown, in about a minute.

    python -m benchmarks.tool_wear [--window SAMPLES]

`JUDDER_TEST_DATA` is the directory of the public recordings.
"""

import argparse
import tempfile
import time
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import format_markdown_table, print_section
from judder.recordings import read_chunks
from judder.records.chunk import Chunk
from judder.simulation import MillingMachine
from tests.support.accuracy import production_cycles
from tests.support.accuracy.recorded_cuts import evaluate_cut, evaluate_tool_life, list_tools
from tests.support.pipeline_driver import create_pipeline, feed_records, run_pipeline
from tests.support.public_data import DATA_DIRECTORY


def tabulate_production_cycles() -> str:
    """Tabulate the conditions of good and bad cycles, and how `severity` and `md` rank them."""
    cycles_by_operation = {
        directory.name: production_cycles.evaluate_operation(directory)
        for directory in production_cycles.list_operations(DATA_DIRECTORY)
    }
    cycles_by_operation["all"] = pd.concat(cycles_by_operation.values())
    rows = []
    for operation, cycles in cycles_by_operation.items():
        good, bad = cycles[~cycles.is_bad], cycles[cycles.is_bad]
        counts = len(good), good.is_raised.sum(), good.is_alarm.sum(), len(bad), bad.is_raised.sum()
        scores = (production_cycles.compute_auc(cycles, name) for name in ("severity", "md"))
        rows.append([operation, *counts, *(f"{score:.2f}" for score in scores)])
    header = ["operation", "good", "raised", "in `alarm`", "bad", "raised"]
    return format_markdown_table([*header, "AUC of `severity`", "of `md`"], rows)


def tabulate_cycle_cost(cycle_count: int = 12) -> str:
    """Tabulate the CPU time of scoring two minutes on three axes, joined from recorded cycles."""
    directory = production_cycles.list_operations(DATA_DIRECTORY)[0]
    samples = np.hstack([np.load(path) for path in sorted(directory.glob("*-good-*"))[:5]])
    with tempfile.TemporaryDirectory() as output_directory:
        for index in range(cycle_count):
            np.save(Path(output_directory, f"{index}.npy"), samples[:, 1000 * index :][:, :240_000])
        chunks = list(read_chunks([output_directory], production_cycles.OPTIONS))
    pipeline, seconds = create_pipeline(), []
    for _, cycle in groupby(chunks, lambda chunk: chunk.cut):
        start_time = time.process_time()
        feed_records(pipeline, cycle)
        seconds.append(time.process_time() - start_time)
    row = [chunks[0].length, f"{np.median(seconds[production_cycles.LEARNING_CYCLE_COUNT :]):.3f}"]
    return format_markdown_table(["samples per window", "CPU s per cycle"], [row])


def tabulate_tool_lives(window_length: int | None, named: bool) -> str:
    """Tabulate how well `wear` and `md` correlate with the measured flank wear, per sensor."""
    lives = [
        evaluate_tool_life(DATA_DIRECTORY, tool, window_length, named)
        for tool in list_tools(DATA_DIRECTORY)
    ]
    rows = [
        [
            life.tool,
            len(life.flank_wear),
            _format_flank_wear(life.flank_wear[-1]),
            _format_values(life.compute_correlations("wear"), ".2f"),
            _format_values(life.compute_correlations("md"), ".2f"),
            _format_values(life.last_wear, "+.0f"),
            _format_flank_wear(life.find_flank_wear_at("watch", "alarm")),
            _format_flank_wear(life.find_flank_wear_at("alarm")),
        ]
        for life in lives
    ]
    medians = [
        np.median([value for life in lives for value in life.compute_correlations(column)])
        for column in ("wear", "md")
    ]
    rows.append(["**median**", "", "", *(f"**{median:.2f}**" for median in medians), "", "", ""])
    header = ["tool", "cuts", "final flank wear, mm", "correlation of `wear`", "of `md`"]
    header += ["last `wear`, %", "flagged at, mm", "`alarm` at, mm"]
    return format_markdown_table(header, rows)


def tabulate_cuts(window_length: int | None) -> str:
    """Tabulate the detected cuts and the reported chatter, with and without the spindle speed."""
    paths = sorted((DATA_DIRECTORY / "cuts").iterdir())
    rows, chatter_rows = [], []
    for speed, with_rpm in (("known", True), ("unknown", False)):
        cuts = [evaluate_cut(path, window_length, with_rpm) for path in paths]
        missed = [cut.name for cut in cuts if not cut.is_detected]
        breakage_count = sum(cut.has_breakage_alarm for cut in cuts)
        detected = f"{len(cuts) - len(missed)} of {len(cuts)}"
        rows.append([speed, detected, breakage_count, ", ".join(missed) or "–"])
        chatter_rows += [
            [speed, cut.name, cut.chatter_reason] for cut in cuts if cut.chatter_reason
        ]
    cut_table = format_markdown_table(["speed", "cuts detected", "breakage alarms", "missed"], rows)
    return f"{cut_table}\n\n{format_markdown_table(['speed', 'cut', 'chatter'], chatter_rows)}"


def tabulate_simulated_mill() -> str:
    """Tabulate the alarm changes in five simulated tool lives of 60 cuts each."""
    mill = MillingMachine(seed=7, tools=(("T1", 60),))
    records = list(mill.records(5 * 60))
    start_time = time.process_time()
    changes = run_pipeline(records, mill.settings).alarms
    chunk_count = sum(isinstance(record, Chunk) for record in records)
    microseconds = (time.process_time() - start_time) / chunk_count * 1e6
    rows = []
    for change in changes:
        if change.change != "cleared":
            position = mill.moment(change.time)
            rows.append([position.life + 1, position.cut + 1, change.condition, change.reason])
    change_table = format_markdown_table(["life", "cut", "condition", "reason"], rows)
    totals = [len(changes) - len(rows), f"{microseconds:.0f}"]
    total_table = format_markdown_table(["episodes cleared", "CPU µs per window"], [totals])
    return f"{change_table}\n\n{total_table}"


def _format_values(values, format_spec: str) -> str:
    return ", ".join(format(value, format_spec) for value in values)


def _format_flank_wear(millimetres: float | None) -> str:
    return "never" if millimetres is None else f"{millimetres:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, help="window length in samples")
    window_length = parser.parse_args().window
    print_section("Production cycles", tabulate_production_cycles())
    print_section("The cost of a cycle", tabulate_cycle_cost())
    print_section("Recorded tool lives", tabulate_tool_lives(window_length, named=True))
    print_section("The same without cut names", tabulate_tool_lives(window_length, named=False))
    print_section("Recorded cuts", tabulate_cuts(window_length))
    print_section("A simulated milling machine", tabulate_simulated_mill())
