"""The registry's materialized view: the stored models, their history, and the catalog."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from judder.errors import JudderError, RecordError
from judder.pipeline.catalog import Catalog
from judder.records.machine_settings import MachineSettings
from judder.records.model_file import ModelFile, decode_model
from judder.records.plant import Plant, parse_plant_document, resolve_plant
from judder.records.registry_entry import (
    Activation,
    ActivationScope,
    StoredModel,
    StoredPlant,
    decode_registry_entry,
)
from judder.records.times import SECOND
from judder.records.toml_tables import TomlTable

# An entry applies to chunks that are appended at least this long after it, which gives every
# worker time to read it.
ACTIVATION_DELAY = 2 * SECOND
log = logging.getLogger(__name__)

type SlotKey = tuple[ActivationScope, str, str]  # scope, machine or type name, slot name


class Timestamped[Item](NamedTuple):
    """A registry entry with its append time."""

    time: int  # in ns
    item: Item


class RegisteredModel(NamedTuple):
    """A model that an operator has stored in the registry."""

    time: int  # when the broker appended it, in ns
    model: ModelFile
    author: str


class PlantSource(NamedTuple):
    """One version of the plant file, as it is written. The defaults stand for no file."""

    number: int = 0
    revision: str = ""
    text: str = ""
    document: TomlTable = {}  # noqa: RUF012

    @property
    def machines(self) -> dict[str, TomlTable]:
        """The machines' own tables, without what they inherit."""
        tables: dict[str, TomlTable] = self.document.get("machines", {})
        return tables


def check_model(model: ModelFile) -> None:
    """Raise ``RecordError`` unless the pipeline can score with this model."""
    if model.kind == "diagnosis":
        from judder.pipeline.diagnosis.trained.diagnoser import Diagnoser

        Diagnoser(model)
    else:
        from judder.pipeline.baseline.files import describe_baselines

        describe_baselines(model)


class RegistryView:
    """The state that results from applying the registry's entries in log order."""

    def __init__(self) -> None:
        self.catalog = Catalog()
        self.models: dict[str, RegisteredModel] = {}
        self.activations: list[Timestamped[Activation]] = []
        self.plants: list[Timestamped[PlantVersion]] = []
        self.problems: list[str] = []  # one message for each skipped entry
        # The model ids of each slot. The last is active, and a rollback pops it.
        self.activation_stacks: dict[SlotKey, list[str]] = {}
        self._latest_time = 0

    def add(self, offset: int, appended: int, data: bytes) -> None:
        """Apply one encoded entry. An invalid one is reported in ``problems``, and skipped."""
        # A new leader's clock can be behind the old one's, but times must follow the log order.
        self._latest_time = max(self._latest_time, appended)
        try:
            entry = decode_registry_entry(data)
            if isinstance(entry, StoredModel):
                self._add_model(entry)
            elif isinstance(entry, Activation):
                self._add_activation(entry)
            elif isinstance(entry, StoredPlant):
                self._add_plant(entry, offset)
        except RecordError as error:
            self.report_skipped(f"registry entry 0:{offset}", error)

    def report_skipped(self, subject: str, error: RecordError) -> None:
        """Log that ``subject`` is skipped because of ``error``, and add that to ``problems``."""
        problem = f"{subject} is skipped: {error}"
        self.problems.append(problem)
        log.warning(problem)

    def get_plant(self) -> Plant:
        """Return the latest valid plant, or an empty one."""
        return self.plants[-1].item.get_plant() if self.plants else Plant()

    def get_plant_source(self) -> PlantSource:
        """Return the latest version, for editing. Raises ``JudderError`` if it is invalid."""
        return self.plants[-1].item.get_source() if self.plants else PlantSource()

    @property
    def plant_revision(self) -> str:
        """The revision of the latest plant file, or "" if there is none. See ``apply_plant``."""
        return self.plants[-1].item.entry.revision if self.plants else ""

    def find_listing_times(self, machines: Iterable[str]) -> dict[str, int]:
        """Return since when the plant file has listed each of ``machines``, which it lists now.

        No version is parsed. One from Judder 0.2.0 counts as having added all of its machines.
        """
        remaining = set(machines)
        times: dict[str, int] = {}
        for applied_at, version in reversed(self.plants):
            if not remaining:
                break
            with suppress(RecordError):
                added = version.entry.list_added_machines()
                matches = set(remaining) if added is None else remaining.intersection(added)
                times |= dict.fromkeys(sorted(matches), applied_at)
                remaining -= matches
        return times

    def build_catalog(self, plant: Plant | None, models: Iterable[ModelFile]) -> Catalog:
        """Build a catalog of the registry's history with overrides, for a backfill.

        ``plant`` replaces every stored plant file, and ``models`` precede all activated models.
        """
        catalog = Catalog.from_plant(plant, models)
        for time, version in self.plants if plant is None else ():
            catalog.set_plant(time + ACTIVATION_DELAY, version)
        for time, entry in self.activations:
            self._add_to_catalog(catalog, time, entry)
        return catalog

    def _add_to_catalog(self, catalog: Catalog, time: int, entry: Activation) -> None:
        model = None if entry.model is None else self.models[entry.model].model
        catalog.activate(time + ACTIVATION_DELAY, entry.scope, entry.name, entry.slot, model)

    def _add_plant(self, entry: StoredPlant, offset: int) -> None:
        if entry.base_revision not in (UNSET, self.plant_revision):
            return  # a concurrent change came first, and this one's writer has reported that
        for _, version in self.plants[:-1]:  # the last one applies until the new one is active
            version.release()
        plant = PlantVersion(entry, offset, self)
        self.plants.append(Timestamped(self._latest_time, plant))
        self.catalog.set_plant(self._latest_time + ACTIVATION_DELAY, plant)

    def _add_model(self, entry: StoredModel) -> None:
        model = decode_model(entry.model)
        check_model(model)
        registered = self.models.setdefault(
            model.id, RegisteredModel(self._latest_time, model, entry.author)
        )
        if registered.model.checksum != model.checksum:
            raise RecordError(f"another model already has the id {model.id}")

    def _add_activation(self, entry: Activation) -> None:
        if entry.model is not None and entry.model not in self.models:
            raise RecordError(
                f"it activates {entry.model[:40]!r}, which is not a valid stored model"
            )
        self.activations.append(Timestamped(self._latest_time, entry))
        self._add_to_catalog(self.catalog, self._latest_time, entry)
        stack = self.activation_stacks.setdefault((entry.scope, entry.name, entry.slot), [])
        if entry.model is None:
            stack.clear()
            return
        if entry.action == "rollback":
            while stack and stack[-1] != entry.model:
                stack.pop()
        if stack[-1:] != [entry.model]:
            stack.append(entry.model)


class PlantVersion:
    """One version of the plant file.

    It is parsed on first use, because a large file takes a second and most versions are obsolete.
    """

    def __init__(self, entry: StoredPlant, offset: int, view: RegistryView) -> None:
        self.entry = entry
        self._offset = offset
        self._view = view
        self._index = len(view.plants)
        self._plant: Plant | None = None
        self._document_json: bytes | None = None  # much smaller than the parsed tables
        self._is_valid = True

    def get_settings(self, machine: str) -> MachineSettings:
        return (self._plant or self.get_plant()).get_settings(machine)

    def get_plant(self) -> Plant:
        """Return this version if it is valid, and otherwise the latest valid one before it."""
        versions = [self, *(plant for _, plant in reversed(self._view.plants[: self._index]))]
        plant = next(filter(None, (version._parse() for version in versions)), Plant())
        self._plant = plant
        return plant

    def get_source(self) -> PlantSource:
        """Return this version as it is written. Raises ``JudderError`` if it is invalid."""
        if self._parse() is None:
            raise JudderError(
                f"Version {self._index + 1} of the plant file is not valid in this release",
                "Restore an earlier version, or upgrade Judder.",
            )
        text, data = self.entry.decompress_text(), self._document_json
        document = msgspec.json.decode(data) if data else parse_plant_document(text)
        return PlantSource(self._index + 1, self.entry.revision, text, document)

    def release(self) -> None:
        """Free the parsed file, until it is used again."""
        self._plant = self._document_json = None

    def _parse(self) -> Plant | None:
        plant = self._plant  # another thread may release it
        if self._is_valid and plant is None:
            try:
                document = parse_plant_document(self.entry.decompress_text())
                plant = resolve_plant(document)
                self._document_json, self._plant = msgspec.json.encode(document), plant
            except RecordError as error:
                self._is_valid = False
                self._view.report_skipped(f"registry entry 0:{self._offset}", error)
        return plant if self._is_valid else None
