"""Lookup of the plant settings and the models that apply to a machine at any append time."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Literal, Protocol

import msgspec

from judder.records.limits import MAX_MACHINES
from judder.records.machine_settings import MachineSettings
from judder.records.model_file import ModelFile
from judder.records.plant import Plant

Scope = Literal["machine", "type", "all"]
_MAX_TIME = 2**63 - 1


class PlantSettings(Protocol):
    """A `Plant`, or a plant file in the registry, which is parsed on first use."""

    def get_settings(self, machine: str) -> MachineSettings: ...


class MachineConfig(msgspec.Struct, frozen=True, gc=False):
    """The settings and models of one machine's records, for append times in [`since`, `until`)."""

    settings: MachineSettings
    health_models: tuple[ModelFile, ...]  # the first with a matching baseline is used
    diagnosis_model: ModelFile | None
    since: int
    until: int


class Catalog:
    """The history of plant files and model activations, which must be added in registry order."""

    def __init__(self) -> None:
        self.revision = 0  # counts its changes
        self._plant_times = [0]
        self._plants: list[PlantSettings] = [Plant()]
        self._activations: dict[tuple[Scope, str], list[tuple[int, str, ModelFile | None]]] = {}
        self._cached_configs: dict[str, MachineConfig] = {}

    @classmethod
    def from_plant(cls, plant: Plant | None = None, models: Iterable[ModelFile] = ()) -> Catalog:
        """Create a catalog in which `plant` and `models` apply to every machine at all times."""
        catalog = cls()
        catalog.set_plant(0, plant or Plant())
        for model in models:
            catalog.activate(0, "all", "", model.id, model)
        return catalog

    def set_plant(self, since: int, plant: PlantSettings) -> None:
        """Apply `plant` to records appended at `since` or later."""
        self._plant_times.append(max(since, self._plant_times[-1]))
        self._plants.append(plant)
        self.revision += 1
        self._cached_configs = {}

    def activate(
        self, since: int, scope: Scope, name: str, slot: str, model: ModelFile | None
    ) -> None:
        """Assign `model` to a `slot` of a machine or type from `since` on. `None` clears the slot.

        The scope `all` takes precedence over `machine`, and `machine` over `type`.
        """
        self._activations.setdefault((scope, name), []).append((since, slot, model))
        self.revision += 1
        self._cached_configs = {}

    def get_config(self, machine: str, appended: int | None) -> MachineConfig:
        """Return the configuration at the append time `appended`, or the latest for `None`."""
        time = _MAX_TIME - 1 if appended is None else appended
        config = self._cached_configs.get(machine)
        if config is None or not config.since <= time < config.until:
            # Rejected machine names are looked up too, so the cache needs a bound.
            if len(self._cached_configs) > 2 * MAX_MACHINES:
                self._cached_configs = {}
            config = self._cached_configs[machine] = self._resolve_config(machine, time)
        return config

    def is_listed(self, machine: str, appended: int | None) -> bool:
        """Return whether the plant file lists `machine`. The empty name gives the defaults."""
        return (
            self.get_config(machine, appended).settings
            is not self.get_config("", appended).settings
        )

    def _resolve_config(self, machine: str, time: int) -> MachineConfig:
        settings = self._plants[bisect_right(self._plant_times, time) - 1].get_settings(machine)
        targets: list[tuple[Scope, str]] = [
            ("all", ""),
            ("machine", machine),
            ("type", settings.type or ""),
        ]
        change_times = list(self._plant_times)
        models: list[ModelFile] = []
        for target in targets:
            slots: dict[str, ModelFile | None] = {}
            for since, slot, model in self._activations.get(target, ()):
                change_times.append(since)
                if since <= time:
                    slots.pop(slot, None)
                    slots[slot] = model
            models += [model for model in reversed(slots.values()) if model is not None]
        return MachineConfig(
            settings,
            tuple(model for model in models if model.kind != "diagnosis"),
            next((model for model in models if model.kind == "diagnosis"), None),
            max(change_time for change_time in change_times if change_time <= time),
            min(
                (change_time for change_time in change_times if change_time > time),
                default=_MAX_TIME,
            ),
        )
