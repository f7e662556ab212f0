"""What an asset list would change in the plant file.

A key that the list gives replaces the machine's own. All other keys and all other machines stay.
"""

import tempfile
from collections.abc import Container
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from judder.assets import ImportOptions, format_plant_text, read_assets
from judder.errors import InputError
from judder.records.plant import parse_plant_document
from judder.records.toml_tables import TomlTable
from judder.registry.view import PlantSource
from judder.services.plant_settings.editor import OutdatedEditError, PlantEdit, compute_digest
from judder.services.plant_settings.validation import InvalidSettingError, find_invalid_machines
from judder.text import format_count


class UploadedFile(NamedTuple):
    name: str
    content: bytes


class UploadedAssets(NamedTuple):
    """The machines of an asset list, and how it was read."""

    file_name: str
    tables: dict[str, TomlTable]
    columns: list[tuple[str, str]]  # each field that was read, and its column's heading
    notes: list[str]


class MachineUpdate(NamedTuple):
    """A machine that the list adds or changes."""

    name: str
    old: TomlTable | None
    new: TomlTable
    error: InvalidSettingError | None  # why the list's keys do not fit the machine's other keys

    @property
    def replaces_parts(self) -> bool:
        """Whether it replaces described parts, which may have details that the list lacks."""
        old = self.old or {}
        return any(key in old and old[key] != self.new[key] for key in ("drivetrain", "bearings"))


class ImportPlan(NamedTuple):
    """The effect of an asset list on one version of the plant file."""

    updates: list[MachineUpdate]
    unchanged_count: int
    unlisted_count: int  # the plant file's machines that the list lacks

    @property
    def digest(self) -> str:
        """A hash of the updates, which an edit of any other machine does not change."""
        return compute_digest([(item.name, item.old, item.new) for item in self.updates])


def read_uploaded_assets(
    file: UploadedFile, catalogue: UploadedFile | None, options: ImportOptions
) -> UploadedAssets:
    """Read an asset list, with an optional `catalogue` of bearings."""
    with tempfile.TemporaryDirectory() as directory:
        names_by_path: dict[str, str] = {}

        def store_file(upload: UploadedFile, stem: str) -> Path:
            suffix = PurePath(upload.name).suffix
            path = Path(directory, stem + suffix * (suffix[1:].isalnum() and len(suffix) < 10))
            path.write_bytes(upload.content)
            names_by_path[str(path)] = upload.name
            return path

        bearings = store_file(catalogue, "bearings") if catalogue else None
        try:
            assets = read_assets(store_file(file, "assets"), replace(options, bearings=bearings))
        except InputError as error:
            cause = error.cause
            for path, name in names_by_path.items():
                cause = cause.replace(path, name)
            raise InputError(cause, error.fix) from None
    # The text is what `judder plant import` writes, so both give the same values.
    tables = parse_plant_document(format_plant_text(assets.assets))["machines"]
    return UploadedAssets(file.name, tables, assets.columns, assets.notes)


def plan_import(assets: UploadedAssets, source: PlantSource) -> ImportPlan:
    merged = {name: source.machines.get(name, {}) | table for name, table in assets.tables.items()}
    tables = {name: table for name, table in merged.items() if table != source.machines.get(name)}
    errors = find_invalid_machines(source.document, tables)
    updates = [
        MachineUpdate(name, source.machines.get(name), table, errors.get(name))
        for name, table in tables.items()
    ]
    unlisted_count = len(source.machines.keys() - assets.tables.keys())
    return ImportPlan(updates, len(assets.tables) - len(updates), unlisted_count)


def derive_import_edit(
    assets: UploadedAssets, digest: str, excluded: Container[str], source: PlantSource
) -> PlantEdit:
    """Return the valid updates but `excluded`, if the plan still has the reviewed `digest`."""
    plan = plan_import(assets, source)
    if plan.digest != digest:
        raise OutdatedEditError(
            "One of these machines has been changed since this comparison",
            "Compare again before you apply the list.",
        )
    tables = {
        item.name: item.new for item in plan.updates if not item.error and item.name not in excluded
    }
    machines = format_count(len(tables), "machine")
    return PlantEdit(tables, f"Imported {machines} from {assets.file_name[:200]}")
