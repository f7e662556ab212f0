"""Measures each command's CPU time, with start-up, on a typical input and on ten times that."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import openpyxl
from nptdms import ChannelObject, TdmsWriter

from benchmarks.measurement import BenchmarkResult, print_results
from tests.support.inputs.large_files import RATE, simulate_windows, write_large_csv
from tests.support.process_cost import measure_process_costs

WINDOWS = simulate_windows()
AXIS_SAMPLES = WINDOWS.ravel()[: 3 * 1_280_000].reshape(3, -1)


def write_recording(directory: Path, seconds: int) -> Path:
    return write_large_csv(directory / "pump.csv", WINDOWS, seconds * RATE)


def write_asset_list(directory: Path, row_count: int) -> Path:
    lines = ["Tag,Description,Area,Power (kW),Mounting,Speed,Criticality,DE bearing"]
    for index in range(row_count):
        lines.append(
            f"P-{index},Pump {index},Line {index % 9},{15 + index % 300},Rigid,1480,B,6205"
        )
    (path := directory / "assets.csv").write_text("\n".join(lines))
    return path


def write_trend_table(directory: Path, machine_count: int) -> Path:
    """Write 30 days of hourly overall values."""
    rng = np.random.default_rng(0)
    with (path := directory / "trend.csv").open("w") as file:
        file.write("Timestamp,Machine,Velocity RMS (mm/s),Acceleration RMS (g),Temp (degC)\n")
        for time in np.datetime64("2026-03-01T00:00") + np.arange(720) * np.timedelta64(1, "h"):
            levels = rng.normal([2, 0.2, 45], [0.1, 0.01, 1], (machine_count, 3)).round(3).tolist()
            for index, (velocity, rms, temperature) in enumerate(levels):
                file.write(f"{time},m{index},{velocity},{rms},{temperature}\n")
    return path


def write_window_files(directory: Path, file_count: int) -> Path:
    (path := directory / "snapshots").mkdir()
    for index in range(file_count):
        rows = zip(np.arange(4096) / RATE, WINDOWS[index % len(WINDOWS)], strict=True)
        text = "Time (s),de (g)\n" + "".join(map("%.6f,%.6f\n".__mod__, rows))
        (path / f"{1_772_352_000 + 600 * index}.csv").write_text(text)
    return path


def write_workbook(directory: Path, row_count: int) -> Path:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(["Time (s)", "de (g)"])
    for index, sample in enumerate(AXIS_SAMPLES[0, :row_count].astype(float).round(6).tolist()):
        sheet.append([index / RATE, sample])
    workbook.save(path := directory / "pump.xlsx")
    return path


def write_tdms(directory: Path, segment_count: int) -> Path:
    """Write three axes in segments of 0.1 s, each of which repeats the channel properties."""
    properties = {"wf_increment": 1 / RATE, "unit_string": "g"}
    with TdmsWriter(path := directory / "pump.tdms") as writer:
        for start in np.arange(segment_count) % 500 * 2560:
            parts = zip("XYZ", AXIS_SAMPLES[:, start : start + 2560], strict=True)
            writer.write_segment([ChannelObject("pump", *part, properties) for part in parts])
    return path


# (command, function that writes its input, typical size, unit of that size)
CASES: tuple[tuple[str, Callable[[Path, int], Path], int, str], ...] = (
    ("analyze --rpm 1480", write_recording, 10, "s of three axes in CSV"),
    ("inspect", write_recording, 10, "s of three axes in CSV"),
    ("plant import", write_asset_list, 500, "assets"),
    ("monitor", write_trend_table, 20, "machines in a trend table of 30 days"),
    ("monitor", write_window_files, 100, "CSV files of 4,096 samples"),
    ("monitor", write_workbook, 25_600, "rows of xlsx"),
    ("monitor", write_tdms, 600, "TDMS segments"),
)


def measure() -> Iterator[BenchmarkResult]:
    for command, write_input, typical_size, size_unit in CASES:
        for size in (typical_size, 10 * typical_size):
            with tempfile.TemporaryDirectory() as directory:
                path = write_input(Path(directory), size)
                (cost,) = measure_process_costs(["-m", "judder", *command.split(), path])
            yield BenchmarkResult(f"{command}, {size:,} {size_unit}", cost.cpu_seconds, "s")


if __name__ == "__main__":
    print_results(measure())
