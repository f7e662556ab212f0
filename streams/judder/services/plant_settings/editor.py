"""Reading and writing machines' tables. Each write is a new version of the plant file."""

import hashlib
import threading
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from judder.assets.plant_edits import MachineTables, edit_machines
from judder.errors import JudderError
from judder.records.limits import MAX_NOTE_LENGTH
from judder.records.toml_tables import TomlTable
from judder.registry.activations import PlantConflictError, apply_plant, check_note
from judder.registry.topic import Registry, wait_for_activation
from judder.registry.view import PlantSource
from judder.services.errors import NotFoundError
from judder.services.plant_settings.changes import summarize_edit
from judder.services.plant_settings.validation import resolve_machine

_MAX_ATTEMPTS = 8  # each fails only if another process has applied a version in the meantime


class OutdatedEditError(JudderError):
    """The settings have changed since an edit began, so it was not applied."""


class PlantEdit(NamedTuple):
    """New tables for some machines, and the summary with which the version's note starts."""

    tables: MachineTables
    summary: str


class VersionSummary(NamedTuple):
    """Who applied a version of the plant file, when and why."""

    number: int
    time: int
    author: str
    note: str | None


def compute_digest(value: object) -> str:
    """Hash a JSON value, such as a machine's table, independently of the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


class PlantEditor:
    """Edits the plant file in the registry that ``get_registry`` returns. Thread-safe.

    An edit is derived from the latest version, and derived again if another process applies one
    first. So edits of different machines never conflict. A write returns once it is in effect.
    """

    def __init__(self, get_registry: Callable[[], Registry]) -> None:
        self._get_registry = get_registry
        self._write_lock = threading.Lock()

    def get_source(self, *, refresh: bool = False) -> PlantSource:
        """Return the latest version that has been read. ``refresh`` reads from Kafka first."""
        registry = self._get_registry()
        if refresh:
            registry.refresh()
        return registry.view.get_plant_source()

    def list_versions(self) -> list[VersionSummary]:
        """Return all versions, the oldest first."""
        return [
            VersionSummary(number, time, version.entry.author, version.entry.note)
            for number, (time, version) in enumerate(self._get_registry().view.plants, 1)
        ]

    def get_version_text(self, number: int) -> str:
        """Return the text of a version. That of version 0 is empty."""
        versions = self._get_registry().view.plants
        if not 0 <= number <= len(versions):
            raise NotFoundError(f"The plant file has no version {number}.")
        return versions[number - 1].item.entry.decompress_text() if number else ""

    def update_machine(
        self,
        machine: str,
        derive_table: Callable[[TomlTable | None], TomlTable | None],
        author: str,
        note: str | None = None,
    ) -> None:
        """Replace the table of ``machine`` by ``derive_table(current)``. None stands for no table.

        ``derive_table`` refuses the change by raising ``OutdatedEditError``.
        """

        def derive_edit(source: PlantSource) -> PlantEdit:
            current = source.machines.get(machine)
            table = derive_table(current)
            if table is not None:
                resolve_machine(source.document, machine, table)
            tables = {} if table == current else {machine: table}
            return PlantEdit(tables, summarize_edit(machine, current, table))

        self.update_machines(derive_edit, author, note)

    def update_machines(
        self, derive_edit: Callable[[PlantSource], PlantEdit], author: str, note: str | None = None
    ) -> None:
        """Apply ``derive_edit(latest version)`` as one version, unless it has no tables."""
        check_note(note)
        with self._write_lock:
            for attempts_left in reversed(range(_MAX_ATTEMPTS)):
                source = self.get_source(refresh=True)
                edit = derive_edit(source)
                if not edit.tables:
                    return
                try:
                    self._write_edit(source, edit, author, note)
                    break
                except PlantConflictError:
                    if not attempts_left:
                        raise JudderError("The plant file keeps changing", "Try again.") from None
        wait_for_activation()

    def restore_version(self, number: int, latest_number: int, author: str) -> None:
        """Apply the text of version ``number`` again, if ``latest_number`` is still the latest."""
        registry, text = self._get_registry(), self.get_version_text(number)
        versions = registry.view.plants[:latest_number]
        base_revision = versions[-1].item.entry.revision if versions else ""
        try:
            note = f"Restored version {number}"
            apply_plant(registry, text, note, base_revision=base_revision, author=author)
        except PlantConflictError:
            raise OutdatedEditError(
                f"{self.list_versions()[-1].author} has changed the plant file in the meantime",
                "Load this page again to see what restoring would undo.",
            ) from None

    def _write_edit(
        self, source: PlantSource, edit: PlantEdit, author: str, note: str | None
    ) -> None:
        full_note = f"{edit.summary}. {note}" if note else edit.summary
        apply_plant(
            self._get_registry(),
            edit_machines(source.text, source.document, edit.tables),
            full_note if len(full_note) <= MAX_NOTE_LENGTH else note,
            base_revision=source.revision,
            author=author,
            waits=False,
        )
