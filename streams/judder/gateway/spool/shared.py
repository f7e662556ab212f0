"""The default spool: a directory that all gateways of one user and Kafka topic share.

Each gateway locks a numbered subdirectory, its *slot*. It also inherits the slots that gateways
which have ended left behind, and delivers those first.
"""

import hashlib
import logging
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from judder.errors import JudderError
from judder.gateway.spool.disk import DiskSpool
from judder.gateway.spool.spooled_record import SpooledRecord
from judder.settings import Settings

log = logging.getLogger("judder.gateway")

_LOCK_FILE_NAME = "lock"
# A slot has this file until its inherited records are delivered. Each delivery updates its time.
_BACKLOG_FILE_NAME = "backlog"
_HASH_LENGTH = 8
_STALL_SECONDS = 15.0
_OPEN_TIMEOUT_SECONDS = 60.0
_IDS_PER_SLOT = 1 << 100  # above every record id of a `DiskSpool`


def get_default_directory(settings: Settings) -> Path:
    """Return the directory for the brokers, prefix and login of `settings`."""
    state_home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    root = Path(settings.spool_dir or Path(state_home, "judder", "spool")).expanduser()
    destination = " ".join([*sorted(settings.parse_kafka_servers()), settings.kafka_user])
    digest = hashlib.sha256(destination.encode()).hexdigest()[:_HASH_LENGTH]
    return root / f"{settings.prefix}-{digest}"


def find_stranded_slots(directory: Path) -> list[Path]:
    """Return the unused slots that have records for this prefix on other brokers or logins."""
    pattern = f"{directory.name[:-_HASH_LENGTH]}{'?' * _HASH_LENGTH}/*/*.segment"
    slots = {path.parent for path in directory.parent.glob(pattern)}
    stranded = []
    for slot in sorted(slot for slot in slots if slot.parent != directory):
        with suppress(OSError), FileLock(slot.parent / _LOCK_FILE_NAME, blocking=False):
            if slot.exists():
                with FileLock(slot / _LOCK_FILE_NAME, blocking=False):
                    stranded += [slot] if _has_data(slot) else []
    return stranded


def _has_data(slot: Path) -> bool:
    return any(path.stat().st_size for path in slot.glob("*.segment"))


class _Slot:
    """A locked subdirectory. The constructor raises `Timeout` if another gateway has the lock."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._lock = FileLock(directory / _LOCK_FILE_NAME, blocking=False, thread_local=False)
        self._lock.acquire()
        try:
            self.spool = DiskSpool(directory)
        except BaseException:
            self._lock.release()
            raise
        self._inherited_count = self.spool.record_count
        self._update_backlog_file()

    def remove(self, records: dict[int, SpooledRecord]) -> None:
        self.spool.remove(records)
        if self._inherited_count > 0:
            self._inherited_count -= len(records)
            self._update_backlog_file()

    def close(self) -> None:
        """Unlock the slot, and delete it if it is empty. The caller must hold the parent's lock."""
        self.spool.close()
        self._lock.release()
        # A spool that could not be opened on a full disk counts no records.
        if not (self.spool.record_count or _has_data(self.directory)):
            shutil.rmtree(self.directory, ignore_errors=True)

    def _update_backlog_file(self) -> None:
        path = self.directory / _BACKLOG_FILE_NAME
        with suppress(OSError):  # a spool on a full disk must still drain
            if self._inherited_count > 0:
                path.touch()
            else:
                path.unlink(missing_ok=True)


class SharedSpool:
    """A spool in `directory`, which any number of gateways can use at the same time.

    A gateway delivers nothing while another one delivers inherited records, which may be this
    gateway's own from before a restart. Workers would not evaluate records that were overtaken.

    The constructor raises `OSError` or `JudderError` if `directory` cannot be used.
    """

    def __init__(self, directory: Path) -> None:
        self.description = f"the spool {directory}"
        self._directory = directory.absolute()
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = FileLock(self._directory / _LOCK_FILE_NAME, _OPEN_TIMEOUT_SECONDS)
        self._slots: dict[int, _Slot] = {}  # by number; records are appended to the highest
        self._awaited_numbers: list[int] = []  # of other gateways' slots with inherited records
        self._is_closed = False
        try:
            with self._lock:
                self._open_slots()
        except BaseException:
            self.close()
            raise

    @property
    def record_count(self) -> int:
        return sum(slot.spool.record_count for slot in self._slots.values())

    @property
    def byte_count(self) -> int:
        return sum(slot.spool.byte_count for slot in self._slots.values())

    def append(self, records: Sequence[SpooledRecord]) -> None:
        self._own_slot.spool.append(records)

    def sync(self) -> None:
        self._own_slot.spool.sync()

    def iter_pending(self) -> Generator[tuple[int, SpooledRecord]]:
        """Yield nothing while another gateway delivers older records, and raise if it stalls."""
        delivery_times = {number: self._poll_backlog(number) for number in self._awaited_numbers}
        self._awaited_numbers = [number for number, at in delivery_times.items() if at]
        if self._awaited_numbers and time.time() - max(delivery_times.values()) > _STALL_SECONDS:
            raise JudderError(
                f"another gateway has yet to deliver older records from {self.description}",
                "Check Kafka, and that gateway's log.",
            )
        for number in () if self._awaited_numbers else sorted(self._slots):
            with closing(self._slots[number].spool.iter_pending()) as records:
                for record_id, record in records:
                    yield number * _IDS_PER_SLOT + record_id, record

    def remove(self, records: dict[int, SpooledRecord]) -> None:
        records_by_slot: dict[int, dict[int, SpooledRecord]] = defaultdict(dict)
        for shared_id, record in records.items():
            number, record_id = divmod(shared_id, _IDS_PER_SLOT)
            records_by_slot[number][record_id] = record
        for number, slot_records in records_by_slot.items():
            self._slots[number].remove(slot_records)

    def close(self) -> None:
        if self._slots and not self._is_closed:
            self._is_closed = True
            with self._lock:
                for slot in self._slots.values():
                    slot.close()

    def _open_slots(self) -> None:
        names = (path.name for path in self._directory.iterdir())
        numbers = sorted(int(name) for name in names if name.isdecimal())
        self._awaited_numbers = [
            number
            for number in numbers
            if not self._try_to_inherit(number) and self._get_backlog_path(number).exists()
        ]
        # New records go to the highest slot, so that the order of the slots is that of the records.
        if not numbers or numbers[-1] not in self._slots:
            number = max(numbers, default=0) + 1
            self._slots[number] = _Slot(self._directory / str(number))
        self._own_slot = self._slots[max(self._slots)]

    def _try_to_inherit(self, number: int) -> bool:
        try:
            slot = _Slot(self._directory / str(number))
        except Timeout:
            return False
        except JudderError as error:
            log.warning("The records of an earlier gateway are not sent: %s", error)
            self._get_backlog_path(number).unlink(missing_ok=True)
            return False
        # A new dict, because other threads read the counts without the forwarder's lock.
        self._slots = self._slots | {number: slot}
        return True

    def _poll_backlog(self, number: int) -> float:
        """Return when another gateway last delivered from this slot, or 0 if it no longer does."""
        with self._lock:
            try:
                delivered_at = self._get_backlog_path(number).stat().st_mtime
            except FileNotFoundError:
                return 0
            return 0 if self._try_to_inherit(number) else delivered_at

    def _get_backlog_path(self, number: int) -> Path:
        return self._directory / str(number) / _BACKLOG_FILE_NAME
