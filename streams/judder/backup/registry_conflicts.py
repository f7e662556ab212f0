"""Checking that copied registry entries would not undo changes that the target topic has."""

from collections.abc import Iterable
from contextlib import suppress

from judder.errors import InputError, RecordError
from judder.records.backup_file import BackupRecord
from judder.records.registry_entry import Activation, StoredPlant, decode_registry_entry
from judder.settings import Settings
from judder.storage.kafka.reader import read_topic
from judder.storage.kafka.types import ConsumedRecord

type _Record = BackupRecord | ConsumedRecord


def check_registry_conflicts(settings: Settings, copied_records: Iterable[_Record]) -> None:
    """Raise ``InputError`` if the registry and ``copied_records`` differ in a plant file or model.

    That is so if each has changes of it that the other lacks, and their last changes differ.
    """
    existing = _decode_changes(read_topic(settings, settings.get_topic_name("models"), [0]))
    copied = _decode_changes(copied_records)
    last_missing = {
        _describe_target(entry): entry for key, entry in copied.items() if key not in existing
    }
    last_unsaved = {
        _describe_target(entry): entry for key, entry in existing.items() if key not in copied
    }
    for target, entry in last_unsaved.items():
        if target in last_missing and _get_value(last_missing[target]) != _get_value(entry):
            raise InputError(
                f"{entry.author} has changed {target} under the prefix {settings.prefix!r}, and "
                "the older entries would undo that",
                "Use a new JUDDER_PREFIX, and repeat the change there afterwards. Nothing was "
                "changed.",
            )


def _decode_changes(records: Iterable[_Record]) -> dict[bytes, StoredPlant | Activation]:
    changes = {}
    for record in records:
        with suppress(RecordError):
            entry = decode_registry_entry(record.value or b"")
            if isinstance(entry, StoredPlant | Activation):
                changes[record.key or b""] = entry
    return changes


def _describe_target(entry: StoredPlant | Activation) -> str:
    if isinstance(entry, StoredPlant):
        return "the plant file"
    return f"the {entry.slot} model of the {entry.scope} {entry.name!r}"


def _get_value(entry: StoredPlant | Activation) -> str | None:
    return entry.revision if isinstance(entry, StoredPlant) else entry.model
