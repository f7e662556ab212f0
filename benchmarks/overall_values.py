"""Overall values: false alarms and warning times as Markdown, then the CPU cost per record."""

import time
from collections.abc import Iterator

import msgspec

from benchmarks.measurement import (
    BenchmarkResult,
    format_markdown_table,
    measure_cpu_seconds,
    print_results,
    print_section,
)
from benchmarks.streamed_plant import StreamedPlant, open_isolated_site
from benchmarks.worker import measure_backlog_cost, measure_worker_cost
from judder.gateway.mapping import read_map
from judder.records.overall_values import OverallValues
from judder.records.times import HOUR
from judder.simulation.wireless import WirelessSensor
from tests.support.accuracy.healthy_plants import count_sensor_episodes
from tests.support.accuracy.runs_to_failure import load_runs, measure_alarm_timing
from tests.support.inputs.example_maps import EXAMPLE_MAP_DIRECTORY, encode_ncd_message
from tests.support.pipeline_driver import get_column, run_pipeline
from tests.support.public_data import DATA_DIRECTORY, MISSING_DATA_MESSAGE

MACHINE_COUNT = 1000
WARM_UP_RECORD_COUNT = 5000


def tabulate_false_alarms(sensor_count: int = 100) -> str:
    episode_count = count_sensor_episodes(range(100, 100 + sensor_count)).total()
    header = ["healthy hourly sensors", "days", "episodes"]
    return format_markdown_table(header, [[sensor_count, 30, episode_count]])


def tabulate_runs_to_failure() -> str:
    """Compare each run's lead in rows from overall values with that from the waveforms."""
    if not DATA_DIRECTORY.is_dir():
        return MISSING_DATA_MESSAGE
    table_rows = []
    for name, chunks in load_runs(DATA_DIRECTORY):
        waveform_rows = run_pipeline(chunks).rows
        # The records that a sensor of overall values would have sent instead of these waveforms.
        values = [
            OverallValues(row.machine, row.sensor, row.time, row.velocity_rms, row.rms, row.peak)
            for row in waveform_rows
        ]
        from_values, from_waveforms = (
            measure_alarm_timing(get_column(rows, "condition") == "alarm")
            for rows in (run_pipeline(values).rows, waveform_rows)
        )
        suffix = " (early)" if from_values.is_early else ""
        table_rows.append([name, f"{from_values.lead:,}{suffix}", f"{from_waveforms.lead:,}"])
    return format_markdown_table(["run", "lead, overall values", "lead, waveforms"], table_rows)


def measure_worker_costs(machine_count: int = MACHINE_COUNT) -> list[float]:
    """Return a worker's CPU µs per record while it learns the baselines, and afterwards."""
    interval = HOUR // 6
    readings = list(WirelessSensor(every=interval).generate_values(300 * interval))
    costs = []
    with open_isolated_site() as site:
        for phase_readings in (readings[:200], readings[200:]):
            site.publish(
                msgspec.structs.replace(values, machine=f"pump-{index}")
                for values in phase_readings
                for index in range(machine_count)
            )
            record_count = len(phase_readings) * machine_count - WARM_UP_RECORD_COUNT
            costs.append(measure_worker_cost(site, WARM_UP_RECORD_COUNT, record_count).cost)
    return costs


def measure_mapping_cost() -> float:
    """Return the bridge's CPU µs to translate one MQTT message of three axes."""
    message_map, now = read_map(EXAMPLE_MAP_DIRECTORY / "ncd.toml"), time.time_ns()
    messages = list(map(encode_ncd_message, WirelessSensor().generate_values(1000 * HOUR)))
    [seconds] = measure_cpu_seconds(
        lambda: [message_map.translate("ncd/a", message, now) for message in messages]
    )
    return seconds / len(messages) * 1e6


def measure() -> Iterator[BenchmarkResult]:
    learning_cost, scoring_cost = measure_worker_costs()
    with open_isolated_site() as site:
        chunk_cost = measure_backlog_cost(site, StreamedPlant(site, MACHINE_COUNT)).cost
    yield BenchmarkResult("worker, values", scoring_cost, "µs", "chunks", chunk_cost, "1×")
    yield BenchmarkResult("worker, values, learning", learning_cost, "µs", "chunks", chunk_cost)
    yield BenchmarkResult("message map, three axes", measure_mapping_cost(), "µs")


if __name__ == "__main__":
    print_section("False alarms", tabulate_false_alarms())
    print_section("Bearings run to failure", tabulate_runs_to_failure())
    print_results(measure())
