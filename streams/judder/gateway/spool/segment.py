"""One file of a disk spool. Records are appended, and marked in place once they are delivered.

A record consists of `_PREFIX`, `_FIELDS`, its key and its value.
"""

import logging
import struct
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from crc32c import crc32c

from judder.gateway.spool.spooled_record import SpooledRecord

log = logging.getLogger("judder.gateway")

# The values of a record's state byte. The last also applies to all earlier records of the segment.
_PENDING, _DELIVERED, _DELIVERED_UP_TO_HERE = b"w", b"d", b"D"
_SIGNATURE = b"\xc1J\xf5"
_PREFIX = struct.Struct("<c3sI")  # state byte, signature, CRC-32C of the rest of the record
_FIELDS = struct.Struct("<q?hI")  # time, is_event, key length or -1 for no key, value length
_HEADER_BYTES = _PREFIX.size + _FIELDS.size
_READ_BUFFER_BYTES = 1 << 18  # large, because each system call releases the GIL to other threads


class SpoolSegment:
    """A segment file, with an index of four bytes for each pending record.

    A record is identified by its offset in the file. The methods raise `OSError`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pending_offsets = array("I")
        self.end_offset = 0  # the end of the last complete record
        self._file: BinaryIO | None = None
        self._file_position: int | None = None  # None if unknown; saves a seek for each append

    def recover(self) -> int:
        """Index the pending records of an existing file, and return the size of their values.

        Damaged bytes are skipped up to the next signature that starts a valid record.
        """
        content = self.path.read_bytes()
        view = memoryview(content)
        sizes_by_offset: dict[int, int] = {}
        offset = 0
        # The signature starts one byte into a record.
        while (
            0 <= (offset := content.find(_SIGNATURE, offset + 1) - 1) <= len(view) - _HEADER_BYTES
        ):
            state, _, checksum = _PREFIX.unpack_from(view, offset)
            *_, key_length, value_length = _FIELDS.unpack_from(view, offset + _PREFIX.size)
            end = offset + _HEADER_BYTES + max(key_length, 0) + value_length
            if end > len(view) or crc32c(view[offset + _PREFIX.size : end]) != checksum:
                offset += 1
                continue
            if (lost_bytes := offset - self.end_offset) > 0:
                log.error("%s is damaged: %d bytes of records are lost.", self.path, lost_bytes)
            if state == _DELIVERED_UP_TO_HERE:
                sizes_by_offset.clear()
            elif state != _DELIVERED:
                sizes_by_offset[offset] = value_length
            self.end_offset = offset = end
        if self.end_offset < len(view):
            log.warning("The last record of %s is truncated or damaged, and is lost.", self.path)
            self._open().truncate(self.end_offset)
            self.close()
        self.pending_offsets.extend(sizes_by_offset)
        return sum(sizes_by_offset.values())

    def append(self, records: Sequence[SpooledRecord]) -> None:
        """Append all of `records`, or none of them if the write fails."""
        parts: list[bytes] = []
        offsets, end = [], self.end_offset
        for key, time, is_event, value in records:
            head = _FIELDS.pack(time, is_event, -1 if key is None else len(key), len(value))
            head += key or b""
            parts += _PREFIX.pack(_PENDING, _SIGNATURE, crc32c(value, crc32c(head))), head, value
            offsets.append(end)
            end += _PREFIX.size + len(head) + len(value)
        file, unwritten = self._open(), b"".join(parts)
        try:
            if self._file_position != self.end_offset:
                file.seek(self.end_offset)
            self._file_position = None
            while unwritten:  # an unbuffered write may be partial
                unwritten = unwritten[file.write(unwritten) :]
        except OSError:
            with suppress(OSError):
                file.truncate(self.end_offset)
            raise
        self.pending_offsets.extend(offsets)
        self.end_offset = self._file_position = end

    def iter_pending(self) -> Iterator[tuple[int, SpooledRecord]]:
        """Yield each pending record with its offset."""
        with self.path.open("rb", buffering=_READ_BUFFER_BYTES) as file:
            for offset in self.pending_offsets:
                file.seek(offset + _PREFIX.size)
                time, is_event, key_length, value_length = _FIELDS.unpack(file.read(_FIELDS.size))
                key = None if key_length < 0 else file.read(key_length)
                yield offset, SpooledRecord(key, time, is_event, file.read(value_length))

    def remove(self, offsets: Collection[int]) -> None:
        """Mark the records at `offsets` as delivered, which needs no free disk space.

        A failure to write a mark is ignored: the record is then sent again after a restart.
        """
        leading_offsets = list(takewhile(offsets.__contains__, self.pending_offsets))
        del self.pending_offsets[: len(leading_offsets)]
        states_by_offset = dict.fromkeys(leading_offsets[-1:], _DELIVERED_UP_TO_HERE)
        if other_offsets := set(offsets).difference(leading_offsets):
            self.pending_offsets = array(
                "I", (offset for offset in self.pending_offsets if offset not in other_offsets)
            )
            states_by_offset |= dict.fromkeys(other_offsets, _DELIVERED)
        with suppress(OSError):
            file, self._file_position = self._open(), None
            for offset, state in states_by_offset.items():
                file.seek(offset)
                file.write(state)

    def truncate(self) -> None:
        """Empty the file. All of its records must have been delivered."""
        self._open().truncate(0)
        self.end_offset = 0

    def close(self) -> None:
        """Close the file. The next write opens it again."""
        if self._file:
            self._file.close()
        self._file = self._file_position = None

    def _open(self) -> BinaryIO:
        self._file = self._file or self.path.open("r+b", buffering=0)
        return self._file
