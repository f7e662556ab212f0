"""Counts of what a backup contains, for the output of ``judder backup`` and ``judder restore``."""

from dataclasses import dataclass, field

from judder.errors import RecordError
from judder.records.alarm import decode_alarm
from judder.records.backup_file import BackupItem, BackupRecord, BackupSnapshot
from judder.records.registry_entry import LEARNED_KEY_PREFIX


@dataclass
class BackupSummary:
    """Counts a backup's items as they are written or read."""

    machine_count: int = 0
    baseline_count: int = 0  # learned baselines, both current and superseded
    model_count: int = 0
    plant_file_count: int = 0
    unscored_count: int = 0  # records of the chunk topic that the snapshots do not contain
    warnings: list[str] = field(default_factory=list)
    _has_open_alarm: dict[str, bool] = field(default_factory=dict)  # by machine
    _alarm_change_ids: set[str] = field(default_factory=set)

    @property
    def open_alarm_count(self) -> int:
        return sum(self._has_open_alarm.values())

    def add(self, item: BackupItem) -> BackupItem:
        """Count ``item``, and return it unchanged."""
        match item:
            case BackupSnapshot():
                self.machine_count += 1
            case BackupRecord(topic="chunks"):
                self.unscored_count += 1
            case BackupRecord(topic="models", key=bytes(key)):
                self.baseline_count += key.startswith(LEARNED_KEY_PREFIX)
                self.model_count += key.startswith(b"model/")
                self.plant_file_count += key.startswith(b"plant/")
            case BackupRecord(topic="alarms"):
                self._add_alarm_change(item.value or b"")
        return item

    def _add_alarm_change(self, data: bytes) -> None:
        try:
            change = decode_alarm(data)
        except RecordError:
            return
        if change.id not in self._alarm_change_ids:  # a worker rewrites some changes after a crash
            self._alarm_change_ids.add(change.id)
            self._has_open_alarm[change.machine] = change.change != "cleared"
