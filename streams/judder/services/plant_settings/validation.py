"""Validation of one machine's table, with errors that locate the setting and use plain words."""

import re
from collections.abc import Mapping
from contextlib import suppress

from judder.errors import InputError, RecordError
from judder.records.machine_settings import MachineSettings
from judder.records.names import check_name
from judder.records.plant import resolve_plant
from judder.records.toml_tables import TomlTable

type SettingPath = tuple[str | int, ...]  # keys and list indices, from the machine's table on

_TYPE_NAMES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}
_COMPARISONS = {">": "above", ">=": "at least", "<": "below", "<=": "at most"}


class InvalidSettingError(InputError):
    """A machine's table is invalid. ``path`` locates the cause as closely as is known."""

    def __init__(self, path: SettingPath, problem: str, fix: str = "") -> None:
        location = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
        super().__init__(f"`{location[1:]}`: {problem}" if path else problem, fix)
        self.path, self.problem = path, problem


def resolve_machine(document: TomlTable, machine: str, table: TomlTable) -> MachineSettings:
    """Return the settings that ``table`` gives ``machine`` in the plant file ``document``.

    Raises ``InvalidSettingError`` if the name or the table is invalid.
    """
    try:
        check_name("machine", machine)
    except RecordError as error:
        raise InvalidSettingError((), error.cause) from None
    try:
        return _resolve_table(document, table)
    except RecordError as error:
        cause, fix = _remove_location(error), error.fix
    problem, path = cause, _parse_path(cause)
    if path:
        problem = cause.rpartition(" - at `")[0]
        problem = re.sub(r"^(component|band) .*?: (?=Expected|Invalid|Object)", "", problem)
    if path[:2] == ("sensors", "..."):  # msgspec does not name the key of a dictionary
        sensor = _find_invalid_sensor(document, table, cause)
        path = ("sensors", sensor, *path[2:]) if sensor is not None else ("sensors",)
    raise InvalidSettingError(path, _reword_problem(problem), fix)


def find_invalid_machines(
    document: TomlTable, tables: Mapping[str, TomlTable]
) -> dict[str, InvalidSettingError]:
    """Return the error of each invalid machine among ``tables``."""
    with suppress(RecordError):  # this resolves the types and the bearings only once
        resolve_plant(document | {"machines": tables})
        return {}
    errors = {}
    for machine, table in tables.items():
        try:
            resolve_machine(document, machine, table)
        except InvalidSettingError as error:
            errors[machine] = error
    return errors


def _resolve_table(document: TomlTable, table: TomlTable) -> MachineSettings:
    return resolve_plant(document | {"machines": {"name": table}}).machines["name"]


def _remove_location(error: RecordError) -> str:
    return error.cause.removeprefix("plant file, [machines.name]: ")


def _parse_path(cause: str) -> SettingPath:
    """Parse the path with which a message of msgspec ends, such as ``bands[0].watch``."""
    match = re.search(r" - at `([\w.\[\]]+)`$", cause)
    keys = re.findall(r"(?<=\[)\.\.\.|\w+", match[1]) if match else []
    return tuple(int(key) if key.isdigit() else key for key in keys)


def _find_invalid_sensor(document: TomlTable, table: TomlTable, cause: str) -> str | None:
    """Return the first sensor whose table alone gives the error ``cause``."""
    for sensor, sensor_table in table.get("sensors", {}).items():
        try:
            _resolve_table(document, table | {"sensors": {sensor: sensor_table}})
        except RecordError as error:
            if _remove_location(error) == cause:
                return str(sensor)
    return None


def _reword_problem(problem: str) -> str:
    """Reword a message of msgspec. The messages of the plant file's own checks stay as they are."""
    if match := re.fullmatch(r"Expected `array` of length (<= )?(\d+).*", problem):
        return f"it must have {'at most ' * bool(match[1])}{match[2]} items"
    if match := re.fullmatch(r"Expected `(\w+)` ([<>]=?) (\S+)", problem):
        with suppress(ValueError):
            return f"it must be {_COMPARISONS[match[2]]} {float(match[3]):,.12g}"
    if match := re.fullmatch(r"Expected `(.+)`, got `\w+`", problem):
        names = [_TYPE_NAMES[name] for name in match[1].split(" | ") if name in _TYPE_NAMES]
        return f"it must be {' or '.join(names)}"
    if match := re.fullmatch(r"Invalid (?:enum )?value (.*)", problem):
        return f"{match[1][:60]} is not one of its choices"
    if match := re.fullmatch(r"Object missing required field (`\w+`)", problem):
        return f"{match[1]} is required"
    return problem
