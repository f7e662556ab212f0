import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judder.errors import InputError
from judder.gateway.forwarder import read_batch
from judder.gateway.spool import DiskSpool, MemorySpool, SpooledRecord, SpoolFull
from judder.gateway.spool.control_file import CONTROL_FILE_NAME
from tests.support.legacy_spool import write_legacy_spool
from tests.support.servers import wait_until

spooled_records = st.builds(
    SpooledRecord,
    st.none() | st.binary(max_size=5),
    st.integers(0, 2**62),
    st.booleans(),
    st.binary(),
)


def make_record(number, size=20_000):
    return SpooledRecord(b"m", number, False, bytes(size))


def list_pending_times(spool):
    return [record.time for _, record in spool.iter_pending()]


@given(st.lists(st.lists(spooled_records, max_size=5), max_size=8), st.integers(0, 300))
def test_batches_keep_the_order_and_an_event_is_a_batch_by_itself(groups, size):
    spool, delivered = MemorySpool(), []

    def deliver_batch():
        batch = read_batch(spool, size)
        assert len(batch) <= 1 or sum(len(record.value) for record in batch.values()) <= size
        assert len(batch) <= 1 or not any(record.is_event for record in batch.values())
        spool.remove(batch)
        delivered.extend(batch.values())

    for group in groups:
        spool.append(group)
        deliver_batch()
    while spool.record_count:
        deliver_batch()
    assert delivered == [record for group in groups for record in group]
    assert spool.byte_count == 0


@settings(max_examples=60, deadline=None)
@given(
    st.lists(spooled_records, max_size=4),
    st.lists(
        st.lists(spooled_records, max_size=4) | st.sets(st.integers(0, 5)) | st.none(), max_size=25
    ),
)
def test_disk_spool_matches_a_list_through_partial_deliveries_and_restarts(legacy_records, steps):
    """A step appends a list of records, removes a set of indices, or restarts if it is None."""
    with tempfile.TemporaryDirectory() as name:
        directory, expected = Path(name) / "spool", list(legacy_records)
        write_legacy_spool(directory, legacy_records)
        spool = DiskSpool(directory, segment_bytes=100)
        for step in steps:
            if step is None:
                spool.close()
                spool = DiskSpool(directory, segment_bytes=100)
            elif isinstance(step, list):
                spool.append(step)
                expected += step
            else:
                spool.remove(
                    dict(pair for index, pair in enumerate(spool.iter_pending()) if index in step)
                )
                expected = [record for index, record in enumerate(expected) if index not in step]
            assert [record for _, record in spool.iter_pending()] == expected
            assert spool.record_count == len(expected)
            assert spool.byte_count == sum(len(record.value) for record in expected)
        spool.close()


def test_disk_space_is_freed_after_delivery(tmp_path):
    with closing(DiskSpool(tmp_path)) as spool:
        spool.append([make_record(0)])
        for _ in range(100):
            spool.append([make_record(0, 100_000)] * 5)
            spool.remove(dict(list(spool.iter_pending())[:5]))
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 9_000_000


@pytest.mark.parametrize(
    ("corrupt", "expected_times"),
    [
        (lambda data: data[:-99], [0, 1]),
        (lambda data: data[:-20_020], [0, 1]),
        (lambda data: data[:-99] + b"x" * 99, [0, 1]),
        (lambda data: data + bytes(5000), [0, 1, 2]),
        (lambda data: data[:30_000] + b"x" + data[30_001:], [0, 2]),
        (lambda data: bytes(4096) + data[4096:], [1, 2]),
    ],
)
def test_truncated_or_corrupt_record_does_not_affect_the_others(
    tmp_path, caplog, corrupt, expected_times
):
    with closing(DiskSpool(tmp_path / "live")) as spool:
        for number in range(3):
            spool.append([make_record(number)])
        shutil.copytree(tmp_path / "live", tmp_path / "corrupt")
    (segment,) = (tmp_path / "corrupt").glob("*.segment")
    segment.write_bytes(corrupt(segment.read_bytes()))
    with closing(DiskSpool(tmp_path / "corrupt")) as spool:
        spool.append([make_record(3)])
    with closing(DiskSpool(tmp_path / "corrupt")) as spool:
        assert list_pending_times(spool) == [*expected_times, 3]
    assert "damaged" in caplog.text


def test_full_disk_rejects_all_records_of_an_append_and_keeps_the_others(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(DiskSpool(tmp_path)) as spool:
        spool.append([make_record(0)])
        resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, limits[1]))
        try:
            with pytest.raises(SpoolFull, match="disk"):
                spool.append([make_record(1)] * 5)
            spool.append([make_record(2, 10)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with closing(DiskSpool(tmp_path)) as spool:
        assert list_pending_times(spool) == [0, 2]


def test_newer_or_corrupt_control_file_is_rejected_and_not_modified(tmp_path):
    file = tmp_path / CONTROL_FILE_NAME
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 3")
    for data, cause in [(file.read_bytes(), "version 3.*Upgrade"), (b"x" * 5000, "damaged")]:
        file.write_bytes(data)
        with pytest.raises(InputError, match=cause):
            DiskSpool(tmp_path)
        assert file.read_bytes() == data


def test_legacy_spool_stays_locked_while_it_drains_and_is_then_upgraded(tmp_path):
    write_legacy_spool(directory := tmp_path / "spool", [make_record(0)])
    with closing(DiskSpool(directory)) as spool:
        for number in (1, 2):
            with pytest.raises(InputError, match="in use"):
                DiskSpool(directory)
            spool.remove(dict(spool.iter_pending()))
            spool.append([make_record(number)])
    with closing(sqlite3.connect(directory / CONTROL_FILE_NAME)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_single_write_is_synced_immediately_and_a_burst_after_a_delay(tmp_path, monkeypatch):
    synced_sizes = {}

    def get_segment_sizes():
        return {path.stat().st_ino: path.stat().st_size for path in tmp_path.glob("*.segment")}

    def record_sync(descriptor):
        status = os.fstat(descriptor)
        synced_sizes[status.st_ino] = status.st_size

    monkeypatch.setattr("os.fsync", record_sync)
    monkeypatch.setattr("judder.gateway.spool.disk_sync.monotonic", lambda: 0)
    with closing(DiskSpool(tmp_path)) as spool:
        spool.append([make_record(0)])
        assert synced_sizes.keys() == {tmp_path.stat().st_ino, *get_segment_sizes()}
        for _ in range(49):
            spool.append([make_record(0, 200_000)])
        assert len(get_segment_sizes()) == 3
        wait_until(lambda: get_segment_sizes().items() <= synced_sizes.items())
