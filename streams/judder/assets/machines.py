"""The settings of the machine in one row of an asset list."""

import math
import re
from dataclasses import dataclass
from functools import partial

from judder.assets import cells, drivetrains
from judder.assets.bearings import Catalogue, ListedBearing, parse_bearings
from judder.assets.machine_kinds import MachineKind, find_machine_kind, select_iso_class
from judder.assets.row_reader import RowReader
from judder.assets.table import Cell, format_cell
from judder.errors import InputError
from judder.records.limits import MAX_NAME_LENGTH
from judder.records.plant import check_machine_table
from judder.records.toml_tables import TomlTable

type Speeds = tuple[float, ...]  # rpm: one speed, or the lowest and the highest


@dataclass
class Asset:
    """One machine of an asset list."""

    tag: str
    settings: TomlTable  # under the plant file's keys


def build_asset(reader: RowReader, catalogue: Catalogue) -> Asset | None:
    """Return the machine in the current row, or `None` if it has no valid tag."""
    if cells.is_empty(reader.row[reader.columns.fields["tag"]]):
        reader.add_error("it has no tag")
        return None
    error_count = len(reader.errors)
    label = reader.parse_field("description", partial(_parse_label, reader))
    kind = find_machine_kind(reader.parse_field("driven", format_cell) or "", label or "")
    parts, max_rpm = _read_parts(reader, "pump" if kind == "submersible_pump" else kind, catalogue)
    settings = {
        "label": label,
        "site": reader.parse_field("site", partial(cells.parse_name, "site")),
        "line": reader.parse_field("area", partial(cells.parse_name, "area")),
        "criticality": reader.parse_field("criticality", partial(_parse_grade, reader)),
        "iso_class": _read_iso_class(reader, kind, max_rpm),
    } | parts
    settings = {key: value for key, value in settings.items() if value}
    if len(reader.errors) == error_count and settings.keys() & {"drivetrain", "bearings"}:
        try:
            check_machine_table(settings)
        except InputError as error:
            reader.add_error(error.cause, error.fix)
    tag = reader.parse_field("tag", partial(cells.parse_name, "tag"))
    return Asset(tag, settings) if tag else None


def _read_parts(
    reader: RowReader, kind: MachineKind | None, catalogue: Catalogue
) -> tuple[TomlTable, float | None]:
    """Return the keys of the speed and the parts, and the speed that selects the class."""
    speeds, driven_speeds = _read_speeds(reader, "speed"), _read_speeds(reader, "driven_speed")
    nameplate_ratio = driven_speeds[-1] / speeds[-1] if speeds and driven_speeds else None
    stages = drivetrains.read_stages(reader, nameplate_ratio)
    vanes = reader.parse_field("vanes", cells.parse_vane_count)
    bearings = _read_bearings(reader, catalogue)
    has_motor = kind == "motor" or any(bearing.owner == "motor" for bearing in bearings)
    motor = drivetrains.read_motor(reader, has_motor or bool(stages.components))
    if kind in (None, "motor"):  # a column such as "Pump DE bearing" also names the driven part
        owners = {bearing.owner for bearing in bearings}
        kind = "pump" if "pump" in owners else "fan" if "fan" in owners else kind
    driven = drivetrains.build_driven_component(kind, vanes, bearings, bool(stages.components))
    if math.isnan(stages.speed_ratio):  # the speed behind the drive is unknown
        driven, vanes = None, None
        bearings = [bearing for bearing in bearings if bearing.owner in ("", "motor")]
    elif not speeds:
        speeds = tuple(round(speed / stages.speed_ratio, 1) for speed in driven_speeds)
    drivetrain, loose_bearings = drivetrains.assemble_drivetrain(motor, stages, driven, bearings)
    if vanes and stages.components and kind not in ("pump", "fan"):
        reader.add_note("vanes behind a belt or gearbox need a pump or fan, and are not used")
    has_loose_vanes = not stages.components and kind not in ("pump", "fan")
    parts = {
        "rpm": speeds[0] if len(speeds) == 1 else speeds,
        "vanes": vanes if has_loose_vanes else None,
        "drivetrain": drivetrain,
        "bearings": loose_bearings,
    }
    ratio = stages.speed_ratio if driven and kind in ("pump", "fan") else 1.0
    return parts, ratio * speeds[-1] if speeds else None


def _read_bearings(reader: RowReader, catalogue: Catalogue) -> list[ListedBearing]:
    bearings = []
    for position, indices in reader.columns.bearings.items():
        cells_by_key = {key: (reader.row[i], reader.table.names[i]) for key, i in indices.items()}
        with reader.collect_errors(min(indices.values())):
            bearings += parse_bearings(position, cells_by_key, catalogue)
    return bearings


def _read_iso_class(
    reader: RowReader, kind: MachineKind | None, max_rpm: float | None
) -> str | None:
    kilowatts = reader.parse_field("power", partial(_parse_power, reader))
    support = reader.parse_field("mounting", cells.parse_mounting) or reader.options.mounting
    if declared_class := reader.parse_field("iso_class", cells.parse_iso_class):
        return declared_class
    iso_class = select_iso_class(kind, kilowatts, support, max_rpm)
    if iso_class == "fan-rigid" and not support:
        reader.add_note("a fan with no mounting is taken as rigid; --mounting gives one for all")
    elif iso_class is None and select_iso_class(kind, kilowatts, "rigid", max_rpm):
        reader.add_note("with no mounting there is no ISO class; --mounting gives one for all")
    elif iso_class is None and not kilowatts and "power" in reader.columns.fields:
        reader.add_note("with no power there is no ISO class")
    return iso_class


def _parse_power(reader: RowReader, cell: Cell) -> float:
    unit = reader.parse_field("power_unit", format_cell) or reader.options.power_unit
    mark = reader.get_decimal_mark("power") or reader.get_decimal_mark("speed")
    kilowatts, has_unit = cells.parse_power(cell, (unit or reader.units["power"]).casefold(), mark)
    if kilowatts and not has_unit:
        note = "power has no unit, and is taken as kW; else give --power-unit"
        reader.add_note(note, lists_row=False)
    return kilowatts


def _read_speeds(reader: RowReader, field: str) -> Speeds:
    def parse_speeds(cell: Cell) -> Speeds:
        if re.fullmatch("(?i)var(iable|iabel|ies)?( speed)?|v[fs]d|fu", format_cell(cell)):
            reader.add_note("a variable speed needs its range, such as 600-1800, and is left out")
            return ()
        return cells.parse_speeds(cell, reader.get_decimal_mark(field))

    return reader.parse_field(field, parse_speeds) or ()


def _parse_grade(reader: RowReader, cell: Cell) -> str:
    grade = cells.parse_criticality(cell, reader.options.criticality)
    if format_cell(cell).isdecimal() and not reader.options.criticality:
        note = "criticality 1 is taken as high, 2 as normal and 3 as low; else give --criticality"
        reader.add_note(note, lists_row=False)
    return grade


def _parse_label(reader: RowReader, cell: Cell) -> str:
    text = format_cell(cell)
    if len(text) > MAX_NAME_LENGTH:
        reader.add_note(f"a description is cut to {MAX_NAME_LENGTH} characters")
        text = f"{text[: MAX_NAME_LENGTH - 1]}…"
    return cells.parse_name("description", text)
