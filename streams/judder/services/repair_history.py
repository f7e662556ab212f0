"""The repairs of one machine type with their archived waveforms, as data for training."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from judder.errors import InputError, RecordError
from judder.records.chunk import Chunk
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from judder.records.results import Annotation
from judder.records.times import format_time
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.storage.influx.archive import ArchivedWindow, read_archived_window
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.repairs import Repair, query_repairs
from judder.text import format_count


class RepairFilter(NamedTuple):
    """The repairs and windows to read. Without a type or a machine, all must have one type."""

    machine_type: str | None = None
    machine: str | None = None
    sensors: tuple[str, ...] = ()
    regime: str | None = None


class RepairJob(NamedTuple):
    """A job that was closed as `repaired`, and the machine's waveforms in time order."""

    event: Annotation
    faulty_chunks: list[Chunk]
    healthy_chunks: list[Chunk]

    @property
    def name(self) -> str:
        return f"{self.event.machine} on {format_time(self.event.time)[:10]}"


class RepairHistory(NamedTuple):
    """The jobs that have archived windows of a fault, and notes on what was omitted."""

    jobs: list[RepairJob]
    machine_type: str | None
    settings: MachineSettings  # of one of the machines
    notes: list[str]

    @property
    def provenance(self) -> dict[str, object]:
        return {"type": self.machine_type, "repairs": len(self.jobs)}


def read_repair_history(settings: Settings, selection: RepairFilter) -> RepairHistory:
    """Read the selected repairs. Raises ``InputError`` if there is none, or their types differ."""
    with Registry(settings) as registry:
        plant = registry.view.get_plant()

    def is_selected(machine: str) -> bool:
        has_type = selection.machine_type in (None, plant.get_settings(machine).type)
        return has_type and selection.machine in (None, machine)

    with closing(InfluxDatabase(settings)) as db:
        repairs = list(query_repairs(db, is_selected))
        _check_repairs(repairs, plant, selection)
        jobs, notes = list[RepairJob](), list[str]()
        for event, *sides in repairs:
            faulty, healthy = (
                sorted(_read_chunks(db, event.machine, windows, selection, notes), key=_get_time)
                for windows in sides
            )
            job = RepairJob(event, faulty, healthy)
            if faulty:
                jobs.append(job)
            else:
                notes.append(
                    f"the repair of {job.name} is omitted: the archive has no window of a watch "
                    "or an alarm before it"
                )
    machine_settings = plant.get_settings(repairs[0].event.machine)
    return RepairHistory(jobs, machine_settings.type, machine_settings, notes)


def _check_repairs(repairs: list[Repair], plant: Plant, selection: RepairFilter) -> None:
    type_counts = Counter(plant.get_settings(repair.event.machine).type for repair in repairs)
    if not repairs:
        scope = f" of the machine {selection.machine!r}" if selection.machine else ""
        scope += f" of the type {selection.machine_type!r}" if selection.machine_type else ""
        raise InputError(
            f"too few repairs: no job{scope} has been closed as repaired",
            "Check the name, and close each job with `judder event MACHINE repaired --fault NAME`.",
        )
    if len(type_counts) > 1:
        counts = ", ".join(
            f"{name or 'no type'} ({format_count(count, 'repair')})"
            for name, count in type_counts.most_common()
        )
        raise InputError(
            f"the repaired machines have different types: {counts}",
            "Select one with --type or --machine.",
        )


def _read_chunks(
    db: InfluxDatabase,
    machine: str,
    windows: Iterable[ArchivedWindow],
    selection: RepairFilter,
    notes: list[str],
) -> Iterator[Chunk]:
    """Yield the selected ``windows``, and append a note for each that is unreadable."""
    for window in windows:
        has_sensor = not selection.sensors or window.sensor in selection.sensors
        if has_sensor and selection.regime in (None, window.regime):
            try:
                yield read_archived_window(db, machine, window)
            except RecordError as error:
                notes.append(f"{machine} / {window.sensor}: {error.cause}")


def _get_time(chunk: Chunk) -> int:
    return chunk.time
