"""The tables of a map file, whose field names are the TOML keys in docs/reference/mqtt.md.

A key at the top level is the default for every `[[message]]` table.
"""

from typing import Annotated, Literal, NamedTuple

import msgspec

from judder.errors import RecordError
from judder.records.limits import MAX_SENSORS
from judder.records.names import check_name
from judder.records.overall_values import QUANTITIES
from judder.records.toml_tables import TomlTable, convert_table, parse_toml

VERSION = 1


class ValueTable(msgspec.Struct, forbid_unknown_fields=True):
    """One overall value: the number at `path` × `scale` + `offset`, in `unit`."""

    path: str
    unit: str | None = None
    scale: float | str = 1.0  # a number or a path
    offset: float = 0.0
    optional: bool = False
    encoding: str | None = None  # the number's type and byte order, if `path` is binary text
    byte_offset: Annotated[int, msgspec.Meta(ge=0)] = 0  # of the number in those bytes
    quality: str | None = None  # the path of a quality flag for this value


class TimeTable(msgspec.Struct, forbid_unknown_fields=True):
    """The location and format of a message's time."""

    path: str
    zone: str | None = None  # for text that has no zone
    format: str | None = None  # as for strptime


class WaveformTable(msgspec.Struct, forbid_unknown_fields=True):
    """The location and encoding of a waveform. Each number may also be given as a path."""

    samples: str
    unit: str
    rate: float | str | None = None  # Hz
    interval: float | str | None = None  # seconds between samples, as an alternative to `rate`
    scale: float | str = 1.0
    encoding: str | None = None  # the sample type and byte order, if `samples` is binary text
    interleaved: bool = False


class SpectrumTable(msgspec.Struct, forbid_unknown_fields=True):
    """The location and encoding of a spectrum. Each number may also be given as a path."""

    amplitudes: str
    unit: str
    frequency_resolution: float | str | None = None  # Hz between lines
    max_frequency: float | str | None = None  # Hz, as an alternative to `frequency_resolution`
    min_frequency: float | str = 0.0  # Hz, of the first amplitude
    scaling: Literal["rms", "peak", "peak-to-peak"] = "rms"
    scale: float | str = 1.0
    encoding: str | None = None  # the number type and byte order, if `amplitudes` is binary text
    interleaved: bool = False


class MessageTable(msgspec.Struct, forbid_unknown_fields=True):
    """One message layout."""

    topic: str
    machine: str
    sensor: str | None = None
    regime: str | None = None
    cut: str | None = None
    time: str | TimeTable | None = None
    when: str | None = None  # a path that must be true for the layout to apply
    ignore: str | None = None  # a path that is true for messages to drop without a rejection
    quality: str | None = None  # the path of a quality flag for the complete reading
    each: str | None = None  # the path of a list of readings
    axes: Annotated[list[str], msgspec.Meta(max_length=MAX_SENSORS)] = []
    values: dict[str, str | ValueTable] = {}
    waveform: WaveformTable | None = None
    spectrum: SpectrumTable | None = None


class DeviceTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The machine and the measurement point on which a device is mounted."""

    machine: str
    sensor: str | None = None


class MapFile(NamedTuple):
    """The validated tables of a map file."""

    layouts: dict[str, MessageTable]  # by their location in the file, for error messages
    devices: dict[str, DeviceTable]  # by casefolded device id


class _TopLevelKeys(msgspec.Struct):
    """The top-level keys that are not defaults for the layouts."""

    v: int = VERSION
    message: list[TomlTable] = []
    devices: dict[str, DeviceTable] = {}


_TABLE_TYPES = (
    ValueTable,
    TimeTable,
    WaveformTable,
    SpectrumTable,
    MessageTable,
    DeviceTable,
    _TopLevelKeys,
)
_KNOWN_KEYS = [key for table_type in _TABLE_TYPES for key in table_type.__struct_fields__]


def parse_map_file(text: str) -> MapFile:
    """Parse the TOML of a map file, without compiling its paths. Raises `RecordError`."""
    document = parse_toml("map", text, VERSION)
    top_level = convert_table("the top level", document, _TopLevelKeys, _KNOWN_KEYS)
    defaults = {key: document[key] for key in document if key not in top_level.__struct_fields__}
    tables = {f"[[message]] {number}": table for number, table in enumerate(top_level.message, 1)}
    layouts = {}
    for location, table in (tables or {"the top level": {}}).items():
        layout = convert_table(location, defaults | table, MessageTable, _KNOWN_KEYS)
        if unknown_keys := [name for name in layout.values if name not in QUANTITIES]:
            raise RecordError(
                f"{location}: `values` has the unknown key `{unknown_keys[0]}`",
                f"Use any of {', '.join(QUANTITIES)}.",
            )
        if not (layout.values or layout.waveform or layout.spectrum):
            raise RecordError(
                f"{location}: the layout has neither `values` nor `waveform` nor `spectrum`"
            )
        layouts[location] = layout
    return MapFile(layouts, _index_devices(top_level.devices))


def _index_devices(devices: dict[str, DeviceTable]) -> dict[str, DeviceTable]:
    """Validate `devices`, and casefold their ids, since a MAC address or EUI has either case."""
    devices_by_id: dict[str, DeviceTable] = {}
    ids_by_device: dict[DeviceTable, str] = {}
    for device_id, device in devices.items():
        try:
            check_name("machine", device.machine)
            if device.sensor is not None:
                check_name("sensor", device.sensor)
            if device_id.casefold() in devices_by_id:
                raise RecordError("the id is listed twice")
            if device in ids_by_device:
                raise RecordError(
                    f"its readings would be mixed with those of {ids_by_device[device]!r}",
                    "Give each device of a machine a different `sensor`.",
                )
        except RecordError as error:
            raise RecordError(f"[devices] {device_id!r}: {error.cause}", error.fix) from None
        devices_by_id[device_id.casefold()], ids_by_device[device] = device, device_id
    return devices_by_id
