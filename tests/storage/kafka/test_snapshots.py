"""Storing and loading snapshots on the state topic."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.errors import JudderError, RecordError
from judder.records.limits import MAX_RECORD_BYTES
from judder.records.times import MINUTE
from judder.records.wire import encode_record
from judder.simulation import RotatingMachine, Sampling
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import (
    PART_BYTES,
    SnapshotId,
    list_stored_machines,
    load_snapshots,
    parse_snapshot_key,
)
from judder.worker.assignment import PartitionAssignment
from judder.worker.connections import WorkerConnections
from judder.worker.metrics import WorkerCounters
from tests.support.reference_run import compute_reference_results, find_row_differences


def build_snapshot_records(offset, data, topic_id="log"):
    return list(SnapshotId.from_data("pump", topic_id, offset, 0, data).build_records(0, data))


def read_latest_snapshot(site, topic_id="log"):
    """Return the offset and data of the latest snapshot, and the offsets of all stored ones."""
    with closing(KafkaReader(site.settings)) as reader:
        stored = load_snapshots(reader, [0], topic_id)[0]
    snapshot_id, data = stored.latest["pump"]
    return (
        snapshot_id.offset,
        data,
        {snapshot_id.offset for snapshot_id in stored.snapshot_ids["pump"]},
    )


@pytest.fixture
def create_assignment(site):
    """A factory of partition assignments, each of which stands for a different worker."""
    with closing(WorkerConnections(site.settings)) as connections:
        yield lambda: PartitionAssignment(connections, WorkerCounters())


@pytest.fixture
def records(site):
    pump = RotatingMachine(sampling=Sampling(every=MINUTE, window=512))
    values = map(encode_record, pump.chunks(200 * MINUTE))
    site.send({"key": b"pump", "value": value, "partition": 0} for value in values)
    return site.read("chunks")


def test_snapshot_larger_than_a_record_is_split_and_reassembled(site):
    data = bytes(range(251)) * 10_000
    site.send(build_snapshot_records(5, data), "state")

    assert read_latest_snapshot(site)[:2] == (5, data)
    sizes = [len(record.key) + len(record.value) for record in site.read("state")]
    assert len(sizes) == 3
    assert max(sizes) <= MAX_RECORD_BYTES


def test_incomplete_snapshot_leaves_the_last_complete_one_current(site):
    data_a, data_b = b"a" * 2 * PART_BYTES, b"b" * 2 * PART_BYTES
    site.send(
        [
            *build_snapshot_records(5, b"complete"),
            build_snapshot_records(9, data_a)[0],
            build_snapshot_records(9, data_b)[1],
        ],
        "state",
    )

    assert read_latest_snapshot(site)[:2] == (5, b"complete")


def test_highest_offset_of_the_current_topic_wins_regardless_of_write_order(site):
    notifier_record = {"key": b"\x00notify/x", "value": b"x", "partition": 0}
    site.send(
        [
            *build_snapshot_records(10, b"new"),
            *build_snapshot_records(9, b"old"),
            *build_snapshot_records(99, b"x", "other"),
            notifier_record,
        ],
        "state",
    )

    assert read_latest_snapshot(site)[:2] == (10, b"new")
    assert list_stored_machines(site.settings) == {"pump"}


def test_worker_that_resumes_after_a_freeze_cannot_overwrite_newer_state(
    site, create_assignment, records
):
    frozen, successor, last = create_assignment(), create_assignment(), create_assignment()
    frozen.process_batch({0: records[:20]})
    successor.process_batch({0: records[:160]})
    assert successor.finish() == {0: 160}
    assert frozen.finish() == {0: 20}

    last.process_batch({0: records[20:]})
    last.finish()

    assert find_row_differences(site, compute_reference_results(site).rows) == []
    assert site.count_rows("late") == 0
    assert read_latest_snapshot(site)[2] == {199}


def test_new_records_are_scored_when_a_broker_reuses_their_offsets(
    site, create_assignment, records
):
    before, after = create_assignment(), create_assignment()
    before.process_batch({0: records[:100]})
    before.finish()
    later = records[-1].timestamp + 1
    reissued = [
        record._replace(offset=record.offset - 50, timestamp=later) for record in records[100:120]
    ]

    with pytest.raises(JudderError, match=records[0].topic):
        before.process_batch({0: reissued})
    after.process_batch({0: [*records[:50], *reissued]})
    after.finish()

    assert (site.count_rows(), site.count_rows("late")) == (120, 0)
    assert read_latest_snapshot(site)[2] == {69}


def test_state_from_a_newer_version_is_never_overwritten(site, create_assignment, records):
    site.send([{"key": b'[2,"another layout"]', "value": b"x", "partition": 0}], "state")

    with pytest.raises(RecordError, match="Upgrade"):
        create_assignment().process_batch({0: records})


def test_version_1_key_stays_readable():
    key = '[1,["Pumpe Süd","5f1c22aa",41,900,2,7],1]'.encode()

    assert parse_snapshot_key(key) == (SnapshotId("Pumpe Süd", "5f1c22aa", 41, 900, 2, 7), 1)


@given(st.sampled_from([b"", b"[", b"[1,", b'[1,["a","b",']), st.binary(max_size=40))
def test_parsing_any_key_raises_only_record_error(prefix, suffix):
    try:
        parsed = parse_snapshot_key(prefix + suffix)
    except RecordError:
        return
    assert parsed is None or isinstance(parsed[0], SnapshotId)
