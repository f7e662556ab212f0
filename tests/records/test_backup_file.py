"""The format of the backup file."""

import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from judder.errors import RecordError
from judder.records.backup_file import (
    BackupHeader,
    BackupRecord,
    BackupSnapshot,
    BackupStatuses,
    read_backup,
    write_backup,
)
from tests.support.release_fixtures import RELEASE_0_2_0

HEADER = BackupHeader(1_700_000_000 * 10**9, "judder", 32, 7 * 86_400 * 10**9, 10**11)
ITEMS = [
    BackupSnapshot("Pumpe Süd", 3, b"\x00state"),
    BackupStatuses([b"sensor_status,machine=a,sensor=s due=1i 1"]),
    BackupRecord("alarms", 0, None, b"{}"),
    BackupRecord("chunks", 31, b"a", bytes(range(256))),
]


def encode_backup(header=HEADER):
    write_backup(file := io.BytesIO(), header, ITEMS)
    return file.getvalue()


def decode_backup(data):
    header, items = read_backup(io.BytesIO(data))
    return header, list(items)


def test_released_and_new_backup_decode_to_the_same_items():
    stored = (RELEASE_0_2_0 / "backup/minimal.backup").read_bytes()
    assert decode_backup(stored) == decode_backup(encode_backup()) == (HEADER, ITEMS)


def test_every_truncation_is_rejected_even_if_it_is_recompressed():
    complete = encode_backup()
    uncompressed = gzip.decompress(complete)
    truncations = [complete[:end] for end in range(len(complete))]
    for data in truncations + [
        gzip.compress(uncompressed[:end]) for end in range(len(uncompressed))
    ]:
        with pytest.raises(RecordError):
            decode_backup(data)


@given(st.integers(0, len(encode_backup()) - 1), st.integers(1, 255))
def test_changed_byte_is_rejected_or_has_no_effect(index, bit_mask):
    data = bytearray(encode_backup())
    data[index] ^= bit_mask
    try:
        assert decode_backup(bytes(data)) == (HEADER, ITEMS)
    except RecordError as error:
        assert "backup" in error.cause


def test_newer_version_is_reported():
    with pytest.raises(RecordError, match=r"version 2.*Upgrade"):
        decode_backup(encode_backup(replace(HEADER, v=2)))
