"""The disk spool: a log of numbered segment files, each deleted once all of it is delivered."""

import errno
import sqlite3
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from judder.errors import InputError, JudderError
from judder.gateway.spool.control_file import CONTROL_FILE_NAME, ControlFile
from judder.gateway.spool.disk_sync import DiskSync
from judder.gateway.spool.segment import SpoolSegment
from judder.gateway.spool.spooled_record import SpooledRecord, SpoolFull

DEFAULT_SEGMENT_BYTES = 4_000_000
# A record's id is its segment number × _IDS_PER_SEGMENT + its offset. Segment number 0 stands for
# the control file.
_IDS_PER_SEGMENT = 1 << 40
_DISK_FULL_CODES = ("ENOSPC", "SQLITE_FULL")
# SQLite reports an exceeded quota or file size limit as a failed write.
_QUOTA_CODES = ("EDQUOT", "EFBIG", "SQLITE_IOERR_WRITE")


class DiskSpool:
    """A spool in `directory`, which starts a new segment when one reaches `segment_bytes`.

    An appended record survives a crash of the process immediately, and a power cut once `DiskSync`
    has synced it. Only `append` needs free space, so a spool on a full disk still opens and drains.
    """

    def __init__(self, directory: Path, segment_bytes: int = DEFAULT_SEGMENT_BYTES) -> None:
        self.description = f"the spool {directory}"
        self.record_count = 0
        self.byte_count = 0
        self._directory = directory.absolute()
        self._segment_bytes = segment_bytes
        self._control_file: ControlFile | None = None  # None while the disk has no space for it
        self._segments: dict[int, SpoolSegment] = {}  # by number, in ascending order
        self._active_number = 0  # of the segment to which records are appended
        self._was_disk_full = False
        self._disk_sync = DiskSync()
        with suppress(SpoolFull):
            self._open()

    def append(self, records: Sequence[SpooledRecord]) -> None:
        """Store all of `records`, or none of them and raise `JudderError`."""
        control_file = self._control_file or self._open()
        try:
            control_file.write_version()
            segment = self._segments.get(self._active_number)
            if segment is None or segment.end_offset >= self._segment_bytes:
                segment = self._start_segment()
            segment.append(records)
        except (OSError, sqlite3.Error) as error:
            if not self._truncate_active_segment():
                self._was_disk_full = True
                raise self._translate_error(error) from None
            self.append(records)
            return
        self.record_count += len(records)
        for record in records:
            self.byte_count += len(record.value)
        self._disk_sync.schedule_sync(segment.path)

    def sync(self) -> None:
        """Wait until all appended records are on the disk."""
        try:
            self._disk_sync.sync()
        except OSError as error:
            raise self._build_io_error(error) from None

    def iter_pending(self) -> Generator[tuple[int, SpooledRecord]]:
        try:
            yield from self._control_file.iter_pending() if self._control_file else ()
            for number, segment in self._segments.items():
                for offset, record in segment.iter_pending():
                    yield number * _IDS_PER_SEGMENT + offset, record
        except (OSError, sqlite3.Error) as error:
            raise self._translate_error(error) from None

    def remove(self, records: dict[int, SpooledRecord]) -> None:
        self.record_count -= len(records)
        self.byte_count -= sum(len(record.value) for record in records.values())
        offsets_by_segment = defaultdict(set)
        for record_id in records:
            number, offset = divmod(record_id, _IDS_PER_SEGMENT)
            offsets_by_segment[number].add(offset)
        version_1_ids = offsets_by_segment.pop(0, None)
        for number, offsets in offsets_by_segment.items():
            self._segments[number].remove(offsets)
            self._clean_up_segment(number)
        if version_1_ids and self._control_file:
            try:
                self._control_file.remove(version_1_ids)
            except (OSError, sqlite3.Error) as error:
                raise self._translate_error(error) from None

    def close(self) -> None:
        self._truncate_active_segment()
        with suppress(JudderError):
            self.sync()
        for segment in self._segments.values():
            segment.close()
        if self._control_file:
            self._control_file.close()

    def _open(self) -> ControlFile:
        """Lock the spool, and recover the pending records of earlier gateways."""
        control_file, self._segments = None, {}
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            control_file = ControlFile(self._directory)
            paths = sorted(self._directory.glob(f"{'[0-9]' * 12}.segment"))
            self._segments = {int(path.stem): SpoolSegment(path) for path in paths}
            self.byte_count = control_file.initial_byte_count + sum(
                segment.recover() for segment in self._segments.values()
            )
        except (OSError, sqlite3.Error) as error:
            self._segments = {}
            if control_file:
                control_file.close()
            raise self._translate_open_error(error) from None
        self._control_file, self._active_number = control_file, max(self._segments, default=0)
        self.record_count = control_file.record_count + sum(
            len(segment.pending_offsets) for segment in self._segments.values()
        )
        for number in list(self._segments):
            self._clean_up_segment(number)
        return control_file

    def _start_segment(self) -> SpoolSegment:
        previous_number = self._active_number
        segment = SpoolSegment(self._directory / f"{previous_number + 1:012}.segment")
        segment.path.touch()
        self._disk_sync.mark_dirty(self._directory)
        self._active_number += 1
        self._segments[self._active_number] = segment
        if previous_number in self._segments:
            self._clean_up_segment(previous_number)
        return segment

    def _clean_up_segment(self, number: int) -> None:
        """Free the space of a segment if it has no pending records.

        The active segment is truncated and not deleted, because a disk with no free inode could
        not create another.
        """
        segment = self._segments[number]
        self._disk_sync.mark_dirty(segment.path)
        if number != self._active_number:
            segment.close()
            if not segment.pending_offsets:
                del self._segments[number]
                with suppress(OSError):  # harmless, since its records are marked as delivered
                    segment.path.unlink()
        elif self._was_disk_full or segment.end_offset >= self._segment_bytes:
            self._truncate_active_segment()

    def _truncate_active_segment(self) -> bool:
        """Empty the active segment if all of it is delivered. Returns whether that freed space."""
        segment = self._segments.get(self._active_number)
        if segment and segment.end_offset and not segment.pending_offsets:
            with suppress(OSError):
                segment.truncate()
                self._was_disk_full = False
                return True
        return False

    def _build_io_error(self, error: Exception) -> JudderError:
        return JudderError(f"I/O error in {self.description}: {error}", "Check its disk.")

    def _translate_error(self, error: Exception) -> JudderError:
        code, fix = _get_error_code(error), "Free some disk space."
        if code in _DISK_FULL_CODES:
            return SpoolFull(f"the disk of {self.description} is full", fix)
        if code in _QUOTA_CODES:
            cause = f"the disk of {self.description} is over a quota or size limit, or is failing"
            return SpoolFull(cause, fix)
        return self._build_io_error(error)

    def _translate_open_error(self, error: Exception) -> JudderError:
        if _get_error_code(error) == "SQLITE_BUSY":
            return InputError(
                f"{self.description} is in use by another gateway",
                "Give each gateway a separate directory.",
            )
        if isinstance(translated := self._translate_error(error), SpoolFull):
            return translated
        return InputError(
            f"{self.description} cannot be opened: {error}",
            "Give a writable directory on a disk with free space. "
            f"If its {CONTROL_FILE_NAME} is damaged, move that file away.",
        )


def _get_error_code(error: Exception) -> str | None:
    """Return the symbolic code of an `OSError` or `sqlite3.Error`, such as `ENOSPC`."""
    if isinstance(error, OSError):
        return errno.errorcode.get(error.errno or 0)
    return getattr(error, "sqlite_errorname", None)
