"""The plant file: TOML with the tables `defaults`, `sites`, `types`, `machines` and `bearings`."""

import re
import reprlib
from pathlib import Path
from typing import Any, get_args

import msgspec

from judder.errors import InputError, RecordError
from judder.records.designations import DesignationTable
from judder.records.display_units import DisplayUnits, UnitSystem
from judder.records.drivetrain import Bearing, Component
from judder.records.drivetrain_checks import (
    check_defect_orders,
    check_drivetrain,
    check_sensor_components,
)
from judder.records.machine_settings import (
    MIN_BASELINE_WINDOWS,
    Band,
    Belt,
    Gear,
    Limits,
    MachineSettings,
    SensorSettings,
)
from judder.records.names import check_name
from judder.records.plant_units import convert_machine_units
from judder.records.times import parse_duration
from judder.records.toml_tables import TomlTable, convert_table, parse_toml, read_toml_text

VERSION = 1


class _PlantDocument(msgspec.Struct, forbid_unknown_fields=True):
    """The top level of the file. Its tables are validated one by one, so that errors name them."""

    v: int = VERSION
    defaults: TomlTable = {}
    types: dict[str, Any] = {}
    machines: dict[str, Any] = {}
    bearings: dict[str, Any] = {}  # the site's figures, by designation
    sites: dict[str, Any] = {}


class _SiteSettings(msgspec.Struct, forbid_unknown_fields=True):
    """The keys that a table under `sites` sets for the machines with that `site`."""

    display_units: UnitSystem


_TABLE_TYPES = (_PlantDocument, MachineSettings, Bearing, Belt, Gear, Limits, SensorSettings, Band)
_KNOWN_KEYS = [
    key
    for table_type in (*_TABLE_TYPES, *get_args(Component))
    for key in table_type.__struct_fields__
]
_POSITION_KEYS = ("name", "ratio", "sensors", "designation")  # of a bearing on a machine
_NAMED_ITEM_PATH = re.compile(r"`(drivetrain|bands)\[(\d+)\]")


class Plant(msgspec.Struct, frozen=True):
    """The settings of each machine, merged with those of its type and with the defaults."""

    defaults: MachineSettings = MachineSettings()
    types: tuple[str, ...] = ()  # the names of the types
    machines: dict[str, MachineSettings] = {}

    def get_settings(self, machine: str) -> MachineSettings:
        """Return the settings of `machine`, or the defaults if the file does not list it."""
        return self.machines.get(machine, self.defaults)

    def get_display_units(self, machine: str | None = None) -> DisplayUnits:
        """Return the units of the notices about `machine`, or without one the defaults' units."""
        return self.get_settings(machine or "").get_display_units()

    def replace_baseline(self, text: str) -> Plant:
        """Return a copy in which every machine's `baseline` is `text`, a count or a duration."""
        baseline = _parse_baseline(text)
        machines = {
            name: msgspec.structs.replace(settings, baseline=baseline)
            for name, settings in self.machines.items()
        }
        defaults = msgspec.structs.replace(self.defaults, baseline=baseline)
        return Plant(defaults, self.types, machines)


def read_plant_text(path: Path) -> str:
    return read_toml_text("plant file", path)


def read_plant(path: Path) -> Plant:
    return parse_plant(read_plant_text(path))


def parse_plant(text: str) -> Plant:
    """Parse a plant file. An invalid one raises a `RecordError` that names the table and key."""
    return resolve_plant(parse_plant_document(text))


def parse_plant_document(text: str) -> TomlTable:
    """Parse the TOML of a plant file, without validating its tables."""
    return parse_toml("plant file", text, VERSION)


def resolve_plant(tables: TomlTable) -> Plant:
    """Validate the result of `parse_plant_document`, and merge each machine's settings."""
    document = _convert("the top level", tables, _PlantDocument)
    bearings = DesignationTable(
        {name: _parse_bearing_entry(name, table) for name, table in document.bearings.items()}
    )
    for name, table in document.sites.items():
        _convert(f"[sites.{name}]", table, _SiteSettings)
    defaults = _resolve_settings("[defaults]", {}, document, bearings)
    for name, table in document.types.items():
        if "type" in _convert(f"[types.{name}]", table, TomlTable):
            raise RecordError(f"plant file, [types.{name}]: a type cannot have a `type`")
        _resolve_settings(f"[types.{name}]", {"type": name}, document, bearings)
    machines = {}
    for name, table in document.machines.items():
        check_name("machine", name)
        location = f"[machines.{name}]"
        machines[name] = _resolve_settings(location, table, document, bearings, is_machine=True)
    return Plant(defaults, tuple(document.types), machines)


def check_machine_table(table: TomlTable) -> None:
    """Raise `InputError` if `table` is not valid as a machine that inherits nothing."""
    try:
        _resolve_settings("", table, _PlantDocument(), DesignationTable({}), is_machine=True)
    except RecordError as error:
        raise InputError(error.cause.partition(": ")[2], error.fix) from None


def _parse_bearing_entry(designation: str, table: Any) -> Bearing:
    """Validate an entry of the site's table of bearings."""
    location = f"[bearings.{designation}]"
    bearing = _convert(location, table, Bearing)
    try:
        if keys := [key for key in _POSITION_KEYS if key in table]:
            raise InputError(f"`{keys[0]}` belongs to a machine's bearing, not to this table")
        check_defect_orders(bearing)
    except InputError as error:
        raise RecordError(f"plant file, {location}: {error.cause}", error.fix) from None
    return bearing


def _resolve_settings(
    location: str,
    table: Any,
    document: _PlantDocument,
    bearings: DesignationTable[Bearing],
    is_machine: bool = False,
) -> MachineSettings:
    """Merge the defaults, the type of `table` and `table` itself, and validate the result."""
    table = _normalize_table(location, table)
    type_name = _convert(location, table, MachineSettings).type or document.defaults.get("type")
    if type_name is not None and str(type_name) not in document.types:
        raise RecordError(
            f"plant file, {location}: `type` {type_name!r} is not defined; "
            f"the defined types are: {', '.join(document.types) or 'none'}"
        )
    type_table = document.types.get(str(type_name), {})
    layers = table, type_table, document.defaults
    site = next((item["site"] for item in layers if isinstance(item, dict) and "site" in item), "")
    inherited_tables = document.defaults, document.sites.get(str(site), {}), type_table
    merged: TomlTable = {}
    for layer in [*(_normalize_table(location, item) for item in inherited_tables), table]:
        _convert(location, layer, MachineSettings)
        merged = _merge_tables(merged, layer)
    settings = _convert(location, merged, MachineSettings)
    if document.bearings:
        settings = _resolve_designations(settings, bearings)
    try:
        for key in ("type", "site", "line", "label"):
            if key in merged:
                check_name(key, merged[key])
        _check_limits(settings.limits)
        for sensor in settings.sensors:
            check_name("sensor", sensor)
            _check_limits(settings.get_limits(sensor), sensor)
        for bearing in settings.bearings:
            if bearing.designation is not None:
                check_name("designation", bearing.designation)
        _check_band_names(settings.bands)
        if is_machine:
            check_drivetrain(settings)
            check_sensor_components(settings)
        else:  # its machines may still set the speed, or the drivetrain that its sensors name
            check_drivetrain(msgspec.structs.replace(settings, rpm=None, rpm_range=None))
        if settings.baseline is None:
            return settings
        return msgspec.structs.replace(settings, baseline=_parse_baseline(str(settings.baseline)))
    except InputError as error:
        raise RecordError(f"plant file, {location}: {error.cause}", error.fix) from None


def _resolve_designations(
    settings: MachineSettings, table: DesignationTable[Bearing]
) -> MachineSettings:
    """Give each bearing that has only a designation the figures of its entry in `table`."""

    def resolve_bearing(bearing: Bearing) -> Bearing:
        is_unresolved = not bearing.has_figures and bearing.type != "sleeve"
        entry = table.find_entry(bearing.designation or "") if is_unresolved else None
        position = {key: getattr(bearing, key) for key in _POSITION_KEYS}
        return msgspec.structs.replace(entry, **position) if entry else bearing

    drivetrain = tuple(
        msgspec.structs.replace(component, bearings=tuple(map(resolve_bearing, component.bearings)))
        for component in settings.drivetrain
    )
    bearings = tuple(map(resolve_bearing, settings.bearings))
    return msgspec.structs.replace(settings, drivetrain=drivetrain, bearings=bearings)


def _check_band_names(bands: tuple[Band, ...]) -> None:
    names = [band.name for band in bands]
    for index, name in enumerate(names):
        check_name(f"bands[{index}].name", name)
        if name in names[:index]:
            raise InputError(f"two bands have the `name` {name!r}")


def _normalize_table(location: str, table: Any) -> Any:
    """Rewrite the values of a machine's `table` that have several notations."""
    if not isinstance(table, dict):
        return table
    try:
        table = convert_machine_units(table)
    except InputError as error:
        raise RecordError(f"plant file, {location}: {error.cause}", error.fix) from None
    return _expand_rpm(location, table)


def _expand_rpm(location: str, table: TomlTable) -> TomlTable:
    """Turn the key `rpm`, which is a speed or a range, into both `rpm` and `rpm_range`.

    One of the two is None, so that it replaces an inherited value.
    """
    if "rpm" not in table:
        return table
    rpm = table["rpm"]
    if not isinstance(rpm, list | tuple):
        return table | {"rpm_range": None}
    is_numeric = all(type(bound) in (int, float) for bound in rpm)
    if not (len(rpm) == 2 and is_numeric and 0 < rpm[0] < rpm[1] <= 1e9):
        raise RecordError(
            f"plant file, {location}: `rpm` is {reprlib.repr(rpm)}, which is not a speed range",
            "Write the minimum and then the maximum, both above 0: rpm = [600, 1800].",
        )
    return table | {"rpm": None, "rpm_range": rpm}


def _merge_tables(base: TomlTable, overrides: TomlTable) -> TomlTable:
    """Merge tables recursively. Any other value, including a list, is replaced entirely."""
    return base | {
        key: _merge_tables(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in overrides.items()
    }


def _check_limits(limits: Limits, sensor: str | None = None) -> None:
    for quantity in ("velocity", "rms", "temperature", "wear", "displacement"):
        watch, alarm = getattr(limits, f"{quantity}_watch"), getattr(limits, f"{quantity}_alarm")
        if watch is not None and alarm is not None and watch > alarm:
            scope = "" if sensor is None else f" for the sensor {sensor!r}"
            raise InputError(
                f"`{quantity}_watch` is above `{quantity}_alarm`{scope}: {watch:g} > {alarm:g}"
            )


def _parse_baseline(text: str) -> int | str:
    """Return a window count as an integer, and a valid duration unchanged."""
    if not re.fullmatch(r"-?[0-9]{1,9}", text.strip()):
        try:
            parse_duration(text)
        except InputError:
            raise InputError(
                f"`baseline` is {text!r}, which is neither a window count nor a duration",
                "Write a count such as 150, or a duration such as 20m or 3d.",
            ) from None
        return text
    if int(text) < MIN_BASELINE_WINDOWS:
        raise InputError(
            f"a `baseline` of {text} windows is too short", f"Use at least {MIN_BASELINE_WINDOWS}."
        )
    return int(text)


def _convert[Table](location: str, table: Any, table_type: type[Table]) -> Table:
    """Convert `table`. An error within a component or a band also gives that item's name."""
    prefix = f"plant file, {location}"
    try:
        return convert_table(prefix, table, table_type, _KNOWN_KEYS)
    except RecordError as error:
        cause = error.cause.removeprefix(prefix)
        match = _NAMED_ITEM_PATH.search(cause.rpartition(" - at ")[2])
        if not (match and table_type is MachineSettings and " - at " in cause):
            raise
        item, fix = table[match[1]][int(match[2])], error.fix
        name = (item.get("name") or item.get("type")) if isinstance(item, dict) else None
        noun = "band" if match[1] == "bands" else "component"
        if noun == "component" and re.search(r"drivetrain\[\d+\]\.type`|field `type`", cause):
            types = ", ".join(str(part.__struct_config__.tag) for part in get_args(Component))
            fix = f"A component's `type` is one of: {types}."
        label = repr(name) if isinstance(name, str) else int(match[2]) + 1
        raise RecordError(f"{prefix}: {noun} {label}{cause}", fix) from None
