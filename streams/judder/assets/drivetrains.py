"""The `drivetrain` that a row of an asset list describes."""

import math
import re
from functools import partial
from typing import NamedTuple

from judder.assets import cells
from judder.assets.bearings import ListedBearing
from judder.assets.machine_kinds import MachineKind
from judder.assets.row_reader import RowReader
from judder.records.toml_tables import TomlTable

# Nameplate speeds are rounded and include slip, so they confirm a ratio only this closely.
_SPEED_TOLERANCE = 0.05
_MOTOR_POSITION = re.compile(r"\b([no]?de|[ab]s|drive (end|side))\b", re.IGNORECASE)
_DRIVEN_POSITION = re.compile(r"\b(inboard|outboard|[io]b)\b", re.IGNORECASE)


class Stages(NamedTuple):
    """The belt and the gear stages between a machine's driver and its driven part."""

    components: list[TomlTable]
    speed_ratio: float  # of the driven part to the driver


def read_stages(reader: RowReader, nameplate_ratio: float | None) -> Stages:
    """Read the stages. `nameplate_ratio` is the listed driven speed over the driver's."""
    transmissions = reader.parse_field("transmission", cells.find_transmissions) or set()
    belt = _read_belt(reader)
    tooth_counts = reader.parse_field("teeth", cells.parse_tooth_counts) or []
    components = [belt] if belt else []
    for number, teeth in enumerate(tooth_counts, 1):
        name = f"stage {number}" if len(tooth_counts) > 1 else "gearbox"
        components.append({"type": "gear_stage", "name": name, "teeth": teeth})
    pairs = [*tooth_counts, *([belt["pulley_diameters"]] if belt else [])]
    speed_ratio = math.prod(driver / (driven or 1) for driver, driven in pairs) or 1.0

    # A ratio, or else the two speeds, stand in for teeth or pulleys that the list does not give.
    is_belt = "belt" in transmissions and "gear" not in transmissions
    reduction = reader.parse_field("ratio", cells.parse_ratio)
    is_belt_ratio = is_belt or _is_close(reduction or 0, max(speed_ratio, 1 / speed_ratio))
    is_redundant = tooth_counts or (belt and reduction and is_belt_ratio)
    if reduction and nameplate_ratio and nameplate_ratio > speed_ratio:
        reduction = 1 / reduction
    elif not reduction and nameplate_ratio and not _is_close(nameplate_ratio, speed_ratio):
        reduction = None if components else 1 / nameplate_ratio
    if reduction and reduction != 1 and not is_redundant:
        gearbox = {"type": "gear_stage", "name": "gearbox", "reduction": round(reduction, 4)}
        pulleys = {"type": "belt", "pulley_diameters": (1, round(reduction, 4))}
        components.append(pulleys if is_belt else gearbox)
        speed_ratio /= reduction
    if nameplate_ratio and not _is_close(nameplate_ratio, speed_ratio):
        reader.add_note("the driven speed disagrees with the stages, and is not used")
    if not components and transmissions & {"belt", "gear"}:
        reader.add_note("a belt or gear drive has no ratio, so the part that it drives is left out")
        return Stages([], math.nan)
    return Stages(components, speed_ratio)


def read_motor(reader: RowReader, is_implied: bool) -> TomlTable | None:
    """Return the motor if the row has a key of one, or if other columns make it `is_implied`."""
    transmissions = reader.parse_field("transmission", cells.find_transmissions) or set()
    inverter = reader.parse_field("inverter", cells.parse_inverter)
    keys = {
        "poles": reader.parse_field("poles", cells.parse_poles),
        "line_frequency": reader.parse_field("line_frequency", cells.parse_line_frequency),
        "inverter": inverter or "inverter" in transmissions,
    }
    motor = {key: value for key, value in keys.items() if value}
    return {"type": "motor"} | motor if motor or is_implied else None


def build_driven_component(
    kind: MachineKind | None, vanes: int | None, bearings: list[ListedBearing], has_stages: bool
) -> TomlTable | None:
    """Return the pump or fan, or a shaft if there are stages or bearings that need one."""
    if kind in ("pump", "fan"):
        return {"type": kind} | ({"vanes": vanes} if vanes else {})
    owners = [bearing.owner for bearing in bearings if bearing.owner in ("roll", "driven")]
    return {"type": "shaft", "name": [*owners, "driven"][0]} if owners or has_stages else None


def assemble_drivetrain(
    motor: TomlTable | None, stages: Stages, driven: TomlTable | None, bearings: list[ListedBearing]
) -> tuple[list[TomlTable], list[TomlTable]]:
    """Give each bearing to its component. Return the drivetrain and the remaining bearings.

    By convention, the drive end and the non-drive end are the motor's, and inboard and outboard
    are the driven part's. A bearing with no component turns at the machine's `rpm`.
    """
    gear_stages = [stage for stage in stages.components if stage["type"] == "gear_stage"]
    input_shaft: TomlTable = {"type": "shaft", "name": "gearbox input"}
    components = dict.fromkeys(("pump", "fan", "roll", "driven"), driven) | {"motor": motor}
    if gear_stages:
        components |= {"gearbox input": input_shaft, "gearbox output": gear_stages[-1]}
    loose_bearings = []
    for bearing in bearings:
        component = components.get(bearing.owner or _get_conventional_owner(bearing.position))
        if component is None:
            loose_bearings.append(bearing.build_table(includes_owner=True))
        else:
            component.setdefault("bearings", []).append(bearing.build_table(includes_owner=False))
    drivetrain = [part for part in (motor, *stages.components, driven) if part]
    if "bearings" in input_shaft:
        drivetrain.insert(drivetrain.index(gear_stages[0]), input_shaft)
    return drivetrain, loose_bearings


def _get_conventional_owner(position: str) -> str:
    if _MOTOR_POSITION.search(position):
        return "motor"
    return "driven" if _DRIVEN_POSITION.search(position) else ""


def _read_belt(reader: RowReader) -> TomlTable | None:
    def parse_length(field: str) -> float | None:
        unit = reader.units.get(field, "")
        return reader.parse_field(field, partial(cells.parse_length, heading_unit=unit))

    parse_pulleys = partial(cells.parse_pulleys, heading_unit=reader.units.get("pulleys", ""))
    pair = reader.parse_field("pulleys", parse_pulleys)
    diameters = pair or (parse_length("driver_pulley"), parse_length("driven_pulley"))
    if not all(diameters):
        if any(diameters):
            reader.add_note("a belt has only one pulley diameter, which is not used")
        return None
    length = parse_length("belt_length")
    return {"type": "belt", "pulley_diameters": diameters} | ({"length": length} if length else {})


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_SPEED_TOLERANCE)
