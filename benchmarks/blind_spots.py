"""Measures the cost of statuses, blind spot scans, unknown machine names and backups."""

import io
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial

from msgspec.structs import replace

from benchmarks.measurement import BenchmarkResult, measure_cpu_seconds, print_results
from judder.backup.restore import restore_backup
from judder.backup.save import save_backup
from judder.notifier.blind_spot_notices import BlindSpotNotices
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Chunk, LogEntry
from judder.records.status import SensorStatus
from judder.records.times import DAY, HOUR, SECOND
from judder.services.coverage.scanner import BlindSpotScanner
from judder.simulation import RotatingMachine, Sampling
from judder.storage.influx.line_protocol import LIVE_RUN, encode_results, encode_statuses
from judder.storage.kafka.snapshots import build_seed_records, compute_default_partition
from judder.storage.kafka.topics import get_chunk_topic_id
from tests.support.servers import IsolatedSite, LocalStack, get_external_server_env

MACHINE_COUNTS = (100, 10_000)


def measure() -> Iterator[BenchmarkResult]:
    machine, pipeline = RotatingMachine(), Pipeline(Catalog())
    pipeline.process([LogEntry(chunk) for chunk in machine.chunks(2 * DAY)])
    snapshot = pipeline.snapshot(0, machine.name)
    yield from measure_status_cost()
    yield measure_new_machine_memory()
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        server_env = get_external_server_env() or stack.enter_context(LocalStack(directory)).env
        for machine_count in MACHINE_COUNTS:
            with (
                IsolatedSite(server_env, directory) as site,
                IsolatedSite(server_env, directory, None) as empty_site,
            ):
                yield measure_scan(site, machine_count)
                yield from measure_backup(site, empty_site, machine_count, snapshot)


def score_and_encode(chunks: list[Chunk], batch_size: int, has_append_time: bool) -> None:
    """Score and encode `chunks`. Without append times there are no statuses or clock checks."""
    pipeline = Pipeline(Catalog())
    entries = [
        LogEntry(chunk, chunk.time + SECOND if has_append_time else None) for chunk in chunks
    ]
    for start in range(0, len(entries), batch_size):
        encode_results(pipeline.process(entries[start : start + batch_size]), LIVE_RUN)


def measure_status_cost() -> Iterator[BenchmarkResult]:
    continuous_chunks = list(RotatingMachine(sampling=Sampling(every=None)).chunks(HOUR // 2))
    sparse_chunks = [
        replace(chunk, machine=f"pump-{index}")
        for chunk in RotatingMachine().chunks(2 * DAY)
        for index in range(25)
    ]
    for label, chunks, batch_size in [
        ("continuous sensor", continuous_chunks, 256),
        ("one status per chunk", sparse_chunks, 25),
    ]:
        score_and_encode(chunks[:600], batch_size, True)  # loads the kernels
        jobs = (partial(score_and_encode, chunks, batch_size, flag) for flag in (True, False))
        cost, base_cost = (
            1e6 * seconds / len(chunks) for seconds in measure_cpu_seconds(*jobs, rounds=3)
        )
        yield BenchmarkResult(f"CPU per chunk, {label}", cost, "µs", "without statuses", base_cost)


def measure_new_machine_memory(machine_count: int = 2000) -> BenchmarkResult:
    """Measure the memory that a gateway uses up by sending each chunk under a new machine name."""
    chunk = next(RotatingMachine().chunks(HOUR))
    pipeline = Pipeline(Catalog())
    pipeline.process([LogEntry(chunk, chunk.time)])
    tracemalloc.start()
    for index in range(machine_count):
        pipeline.process([LogEntry(replace(chunk, machine=f"pump-{index}"), chunk.time)])
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    kilobytes = allocated_bytes / machine_count / 1000
    return BenchmarkResult("memory for a machine that sent one chunk", kilobytes, "kB")


def measure_scan(site: IsolatedSite, sensor_count: int) -> BenchmarkResult:
    """Time a scan and its notification in the worst case, in which every sensor is silent."""
    last_seen = time.time_ns() - DAY
    statuses = [
        SensorStatus(last_seen, f"pump-{index}", "de", last_seen, interval=600.0)
        for index in range(sensor_count)
    ]
    site.influx.write(encode_statuses(statuses, []))
    with closing(BlindSpotScanner(site.settings, site.influx)) as scanner:
        scanner.scan(time.time_ns())  # warm-up
        start, notices = time.perf_counter(), BlindSpotNotices()
        scan = scanner.scan(now := time.time_ns())
        notices.update(scan.blind_spots, scan.sensors, (), (), now)
    assert [len(notice.machines) for notice in notices.notices] == [sensor_count]
    seconds = time.perf_counter() - start
    return BenchmarkResult(f"{sensor_count:,} silent sensors to one notice", seconds, "s")


def measure_backup(
    site: IsolatedSite, empty_site: IsolatedSite, machine_count: int, snapshot: bytes
) -> Iterator[BenchmarkResult]:
    """Time a backup and a restore. All machines share `snapshot`, so the size is uncompressed."""
    topic_id = get_chunk_topic_id(site.settings)
    for first_index in range(0, machine_count, 100):
        records = []
        for name in (f"pump-{index}" for index in range(first_index, first_index + 100)):
            partition = compute_default_partition(name.encode(), 4)
            records += build_seed_records(name, snapshot, topic_id, partition)
        site.send(records, "state")
    label = f"{machine_count:,} machines, {machine_count * len(snapshot) / 1e6:,.1f} MB"
    file = io.BytesIO()
    start = time.perf_counter()
    assert save_backup(site.settings, file).machine_count == machine_count
    backup_end = time.perf_counter()
    restore_backup(empty_site.settings, file)
    yield BenchmarkResult(f"backup of {label}", backup_end - start, "s")
    yield BenchmarkResult(f"restore of {label}", time.perf_counter() - backup_end, "s")


if __name__ == "__main__":
    print_results(measure())
