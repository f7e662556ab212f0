"""Measures how the Fleet dashboard's queries slow down with years of status heartbeats.

A query for the latest status decodes one block of each series in each weekly shard, so a few
heartbeats a week stand for all of them.
"""

import tempfile
import time
from collections.abc import Iterator

from benchmarks.measurement import BenchmarkResult, print_results
from judder.records.status import MachineStatus, SensorStatus
from judder.records.times import DAY, MINUTE
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import encode_statuses
from tests.support.grafana_viewer import DashboardViewer
from tests.support.standalone_influx import start_standalone_influx

MACHINE_COUNT = 100
HEARTBEATS_PER_WEEK = 2
WEEK_COUNTS = (5, 104)


def measure() -> Iterator[BenchmarkResult]:
    now, written_count = time.time_ns(), 0
    with tempfile.TemporaryDirectory() as directory, start_standalone_influx(directory, {}) as port:
        db = InfluxDatabase(Settings(influx_url=f"http://127.0.0.1:{port}"), timeout=300)
        db.create_database()
        for week_count in WEEK_COUNTS:
            for week in range(written_count, week_count):
                write_week(db, now - week * 7 * DAY)
            written_count = week_count
            yield BenchmarkResult(
                f"{MACHINE_COUNT} machines × {week_count} weeks: all queries of Fleet",
                measure_load_seconds(db, now),
                "s",
                "each query over all time",
                measure_load_seconds(db, now, oldest=""),
            )


def write_week(db: InfluxDatabase, end: int) -> None:
    names = [f"pump-{index}" for index in range(MACHINE_COUNT)]
    keys = [(end - age * MINUTE, name) for name in names for age in range(HEARTBEATS_PER_WEEK)]
    sensors = [SensorStatus(sent, name, "de", sent, interval=600.0) for sent, name in keys]
    machines = [MachineStatus(sent, name, interval=600.0) for sent, name in keys]
    assert not db.write(encode_statuses(sensors, machines))


def measure_load_seconds(db: InfluxDatabase, now: int, **variables: str) -> float:
    viewer = DashboardViewer(db, "fleet", now, **variables)
    viewer.load_dashboard()
    return sum(viewer.query_seconds.values())


if __name__ == "__main__":
    print_results(measure())
