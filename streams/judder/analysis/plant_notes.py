"""Warns about recordings whose machine is missing from the plant file."""

from collections.abc import Iterable
from pathlib import Path

from judder.records.plant import Plant


def describe_unlisted_machines(
    machine_names: Iterable[str], plant: Plant, plant_path: Path | None
) -> list[str]:
    """Return a note for each name that ``plant`` lacks, unless it lists no machines at all."""
    return [
        f"{plant_path} has no machine {name!r}, so the defaults apply. Set its name with --machine"
        for name in machine_names
        if plant.machines and name not in plant.machines
    ]
