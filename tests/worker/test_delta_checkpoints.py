"""A checkpoint stores only what has changed, and every reader still gets the whole state."""

from contextlib import closing
from functools import cache

import pytest
from msgspec.structs import replace

from judder.pipeline.catalog import Catalog
from judder.pipeline.delta_encoder import DeltaEncoder
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.limits import MAX_REGIMES
from judder.records.snapshot_delta import apply_deltas
from judder.records.times import DAY, MINUTE
from judder.records.wire import encode_record
from judder.simulation import Fault, RotatingMachine, Sampling
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import load_snapshots, parse_snapshot_key
from judder.worker.assignment import PartitionAssignment
from judder.worker.connections import WorkerConnections
from judder.worker.metrics import WorkerCounters
from tests.support.reference_run import compute_reference_results, find_row_differences

SENSOR_COUNT, REGIME_COUNT = 8, 4
TRACK_COUNT = SENSOR_COUNT * REGIME_COUNT


@cache
def generate_chunks(count=3 * TRACK_COUNT):
    """Return chunks that rotate through all sensors and regimes."""
    pump = RotatingMachine("pump", sampling=Sampling(every=MINUTE, window=512))
    return [
        replace(
            chunk,
            sensor=f"sensor-{index % SENSOR_COUNT}",
            regime=f"regime-{index // SENSOR_COUNT % REGIME_COUNT}",
        )
        for index, chunk in enumerate(pump.chunks(count * MINUTE))
    ]


@pytest.fixture
def connections(site):
    with closing(WorkerConnections(site.settings)) as connections:
        yield connections


@pytest.fixture
def records(site):
    site.send(
        {"key": b"pump", "value": encode_record(chunk), "partition": 0}
        for chunk in generate_chunks()
    )
    return site.read("chunks")


def start_worker(connections):
    return PartitionAssignment(connections, WorkerCounters())


def checkpoint(worker, records):
    worker.process_batch({0: records})
    assert worker.finish() == {0: records[-1].offset + 1}
    return worker


def load_partition(connections):
    with closing(KafkaReader(connections.settings)) as reader:
        return load_snapshots(reader, [0], connections.chunk_topic.id)[0]


def compute_expected_snapshot(records):
    pipeline = Pipeline(Catalog())
    pipeline.process(decode_records(records)[0])
    return pipeline.snapshot(0, "pump")


def test_deltas_reproduce_the_state_through_faults_events_and_evictions():
    fault = Fault("outer_race", begins=100 * MINUTE)
    pump = RotatingMachine("pump", sampling=Sampling(every=MINUTE, window=1024), faults=(fault,))
    chunks = [
        replace(chunk, sensor=sensor)
        for chunk in pump.chunks(140 * MINUTE)
        for sensor in ("de", "nde")
    ]
    last = chunks[-1]
    records = [
        *chunks,
        *(Event("pump", last.time, kind) for kind in ("ack", "false-alarm", "repaired")),
        *(
            replace(last, sensor="old", regime=f"regime-{index}", time=last.time + index)
            for index in range(MAX_REGIMES)
        ),
        replace(last, regime="one too many", time=last.time + 40 * DAY),  # evicts silent tracks
        Event("pump", last.time + 40 * DAY, "retire", sensor="de"),
        replace(last, sensor="de", time=last.time + 41 * DAY),
        Event("pump", last.time + 41 * DAY, "relearn"),
    ]
    pipeline = Pipeline(Catalog())
    pipeline.process([LogEntry(records[0], records[0].time)])
    state, deltas = pipeline.get_machine_state(0, "pump"), []
    encoder = DeltaEncoder(state)
    first = merged = pipeline.snapshot(0, "pump")

    for record in records[1:]:
        assert not pipeline.process([LogEntry(record, record.time)]).rejected_entries
        state = pipeline.get_machine_state(0, "pump")
        updated_sensors = state.sensors if isinstance(record, Event) else {record.sensor}
        deltas.append(encoder.encode_delta(state, updated_sensors))
        merged = apply_deltas(merged, deltas[-1:])
        assert merged == pipeline.snapshot(0, "pump"), record.time

    assert apply_deltas(first, deltas) == merged


def test_checkpoint_size_follows_the_change_and_old_chains_are_deleted(site, connections, records):
    worker = checkpoint(start_worker(connections), records[:TRACK_COUNT])
    for record in records[TRACK_COUNT:]:
        checkpoint(worker, [record])

    expected = compute_expected_snapshot(records)
    stored = load_partition(connections)
    assert stored.latest["pump"].data == expected
    written_bytes = sum(len(record.value or b"") for record in site.read("state"))
    assert written_bytes < len(expected) * 2 * TRACK_COUNT / 5  # a fifth of full snapshots
    full_ids = [item for item in stored.snapshot_ids["pump"] if item.parent_offset is None]
    assert len(full_ids) == 1
    assert full_ids[0].offset > TRACK_COUNT


def test_marker_of_a_frozen_worker_is_ignored_once_its_base_is_deleted(site, connections, records):
    frozen = checkpoint(start_worker(connections), records[:40])
    frozen.process_batch({0: records[40:45]})
    checkpoint(start_worker(connections), records[40:42])
    frozen.finish()

    stored = load_partition(connections)
    assert max(item.offset for item in stored.snapshot_ids["pump"]) == 44
    assert (stored.latest["pump"].id.offset, stored.checkpoint_marker.offset) == (41, 41)
    assert stored.scored_before == 42

    checkpoint(start_worker(connections), records[42:])

    stored = load_partition(connections)
    assert stored.latest["pump"].data == compute_expected_snapshot(records)
    assert len(stored.snapshot_ids["pump"]) == 1
    assert find_row_differences(site, compute_reference_results(site).rows) == []


def test_records_of_an_orphan_before_the_committed_offset_are_replayed(site, connections, records):
    owner = checkpoint(start_worker(connections), records[:40])
    checkpoint(start_worker(connections), records[40:42])  # froze before it loaded any state
    checkpoint(owner, records[40:45])

    checkpoint(start_worker(connections), records[45:])

    assert load_partition(connections).latest["pump"].data == compute_expected_snapshot(records)
    assert site.read("rejected") == []


def test_corrupt_delta_makes_the_worker_rebuild_the_state(site, connections, records):
    checkpoint(checkpoint(start_worker(connections), records[:40]), records[40:42])
    [key] = [
        record.key
        for record in site.read("state")
        if parse_snapshot_key(record.key)[0].parent_offset is not None
    ]
    site.send([{"key": key, "value": b"\x81\xa1v\x03", "partition": 0}], "state")

    checkpoint(start_worker(connections), records[42:])

    assert len(site.read("rejected")) == 1
    assert find_row_differences(site, compute_reference_results(site).rows) == []
