"""The backup file: a gzip stream of frames, each a 4-byte big-endian length and a MessagePack map.

The first frame is the `BackupHeader`, and the last is an end marker. gzip's checksum covers all.
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Literal

import msgspec

from judder.errors import RecordError
from judder.records.versioning import DECODE_ERRORS, decode_versioned

VERSION = 1
_GZIP_MAGIC = b"\x1f\x8b"
_LENGTH_BYTES = 4
_MAX_FRAME_BYTES = 256 << 20


class _Frame(msgspec.Struct, frozen=True, tag_field="item"):
    pass


class BackupHeader(_Frame, frozen=True, tag="judder backup"):
    """The time of the backup, and the topic settings of the site that it was taken from."""

    created: int  # ns since 1970
    prefix: str  # of the topic names
    partitions: int  # number of partitions of the chunk topic
    retention: int  # of the chunk topic, in ns; negative means unlimited
    retention_bytes: int
    v: int = VERSION


class BackupSnapshot(_Frame, frozen=True, tag="snapshot"):
    """The newest snapshot of one machine."""

    machine: str
    partition: int
    data: bytes


class BackupRecord(_Frame, frozen=True, tag="record"):
    """A Kafka record.

    Of the topic `state`, a backup has only the notifier's records. Of `chunks`, it has only those
    that no snapshot contains yet.
    """

    topic: Literal["models", "alarms", "state", "chunks"]
    partition: int
    key: bytes | None
    value: bytes | None


class BackupStatuses(_Frame, frozen=True, tag="statuses"):
    """The newest statuses of sensors and machines, as InfluxDB line protocol."""

    lines: list[bytes]


class _EndMarker(_Frame, frozen=True, tag="end"):
    pass


BackupItem = BackupSnapshot | BackupRecord | BackupStatuses
_ITEM_DECODER = msgspec.msgpack.Decoder(BackupItem | _EndMarker)


def write_backup(file: IO[bytes], header: BackupHeader, items: Iterable[BackupItem]) -> None:
    """Write a complete backup to `file`, consuming `items` one at a time."""
    with gzip.GzipFile(filename="", mode="wb", compresslevel=1, fileobj=file) as stream:
        for frame in chain([header], items, [_EndMarker()]):
            data = msgspec.msgpack.encode(frame)
            stream.write(len(data).to_bytes(_LENGTH_BYTES) + data)


def read_backup(file: IO[bytes]) -> tuple[BackupHeader, Iterator[BackupItem]]:
    """Return the header and an iterator over the items of a seekable `file`.

    A damaged file raises `RecordError`, possibly only after the last item. So iterate over all
    items once before using any.
    """
    file.seek(0)
    if file.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
        raise RecordError(
            "the file is not a Judder backup", "Give a file that `judder backup` wrote."
        )
    file.seek(0)
    frames = _read_frames(gzip.GzipFile(mode="rb", fileobj=file))
    header = decode_versioned("backup", next(frames, b""), BackupHeader, VERSION)
    return header, _decode_items(frames)


def _decode_items(frames: Iterator[bytes]) -> Iterator[BackupItem]:
    for frame in frames:
        try:
            item = _ITEM_DECODER.decode(frame)
        except DECODE_ERRORS:
            raise _build_damaged_error() from None
        if isinstance(item, _EndMarker):
            if next(frames, None) is not None:  # reading to the end also verifies gzip's checksum
                raise _build_damaged_error()
            return
        yield item
    raise _build_truncated_error()


def _read_frames(stream: gzip.GzipFile) -> Iterator[bytes]:
    try:
        while prefix := stream.read(_LENGTH_BYTES):
            if (length := int.from_bytes(prefix)) > _MAX_FRAME_BYTES:
                raise _build_damaged_error()
            frame = stream.read(length)
            if len(prefix) + len(frame) < _LENGTH_BYTES + length:
                raise _build_truncated_error()
            yield frame
    except EOFError:
        raise _build_truncated_error() from None
    except gzip.BadGzipFile, zlib.error:
        raise _build_damaged_error() from None


def _build_truncated_error() -> RecordError:
    return RecordError("the backup is truncated: its end is missing", "Use another backup.")


def _build_damaged_error() -> RecordError:
    return RecordError("the backup is damaged, or is not a Judder backup", "Use another backup.")
