"""A compiled map file, which translates messages to records."""

import json
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from judder.errors import InputError, RecordError
from judder.gateway.mapping.fields import (
    JsonPath,
    MessageContext,
    QualityField,
    QuantityField,
    SensorFaultError,
    TextField,
    TimeField,
)
from judder.gateway.mapping.map_file import (
    DeviceTable,
    MessageTable,
    TimeTable,
    ValueTable,
    parse_map_file,
)
from judder.gateway.mapping.spectrum import SpectrumField
from judder.gateway.mapping.waveform import WaveformField
from judder.records.chunk import Chunk, Measurement
from judder.records.names import check_name
from judder.records.overall_values import DEFAULT_SENSOR, OverallValues
from judder.records.spectrum import SpectrumRecord
from judder.records.toml_tables import read_toml_text
from judder.records.validation import validate_record

MAX_MESSAGE_BYTES = 16_000_000
MAX_LIST_ITEMS = 10_000  # of the list that `each` selects
_CHUNK_QUANTITIES = {"temperature", "rpm", "load"}  # those that a chunk or a spectrum can carry
# Firmware prints a failed reading as C does. The first group matches a string, which is retained.
_NON_FINITE = re.compile(
    rb'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?:nan|inf(?:inity)?|ovf)\b', re.I | re.S
)
_NAMED_LEVEL = re.compile(r"\{([A-Za-z_]\w*)\}", re.ASCII)


class Translation(NamedTuple):
    """The result for one message. An invalid axis or list item does not affect the others."""

    records: list[Measurement]  # in order of time
    error_message: str | None = None  # for the first part that could not be translated
    machine: str | None = None  # the message's machine, if it could be read


class _AxisReader:
    """Reads the records of the axis `axis_index` of a layout, or of a layout without axes."""

    def __init__(self, table: MessageTable, level_names: list[str], axis_index: int) -> None:
        axis = table.axes[axis_index] if table.axes else ""
        sensor = table.sensor or ""
        self._sensor_suffix = "" if "{axis}" in sensor or "{index}" in sensor else axis
        if table.axes:
            keys = _replace_axis_placeholders(msgspec.to_builtins(table), axis, axis_index)
            table = msgspec.convert(keys, MessageTable)
        self._machine = TextField("machine", table.machine, level_names)
        self._sensor = TextField("sensor", table.sensor or "", level_names)
        self._regime = TextField("regime", table.regime or "", level_names)
        self._cut = TextField("cut", table.cut or "", level_names)
        time = TimeTable(table.time) if isinstance(table.time, str) else table.time
        self._time = None if time is None else TimeField(time)
        self._quality = None if table.quality is None else QualityField(table.quality)
        self._quantities = {
            name: QuantityField(
                name, ValueTable(source) if isinstance(source, str) else source, level_names
            )
            for name, source in table.values.items()
            # The axes share one battery, which must cause only one notice.
            if not (axis_index and name == "battery")
        }
        self._waveform = table.waveform and WaveformField(
            table.waveform, level_names, axis_index, len(table.axes)
        )
        self._spectrum = table.spectrum and SpectrumField(
            table.spectrum, level_names, axis_index, len(table.axes)
        )

    def read_device(self, message: MessageContext, devices: dict[str, DeviceTable]) -> DeviceTable:
        """Look up the message's device. The id of an unlisted device is its machine's name."""
        device_id = self._machine.read(message)
        device = devices.get(device_id.casefold()) or DeviceTable(device_id)
        check_name("machine", device.machine)
        return device

    def read_records(
        self, message: MessageContext, device: DeviceTable, errors: list[str]
    ) -> Iterator[Measurement]:
        """Yield the records without any value that shows a sensor fault, which joins `errors`."""
        if self._quality:
            self._quality.check(message)
        name_parts = (device.sensor, self._sensor.read(message), self._sensor_suffix)
        sensor = "-".join(filter(None, name_parts)) or DEFAULT_SENSOR
        regime, cut = self._regime.read(message) or None, self._cut.read(message) or None
        time = self._time.read(message) if self._time else message.arrival_time
        values: dict[str, Any] = {}
        for name, field in self._quantities.items():
            try:
                if (value := field.read(message)) is not None:
                    values[name] = value
            except SensorFaultError as error:
                errors.append(str(error))
        if not (self._waveform or self._spectrum) or values.keys() - _CHUNK_QUANTITIES:
            yield OverallValues(device.machine, sensor, time, **values, regime=regime)
        context: dict[str, Any] = {name: values.get(name) for name in _CHUNK_QUANTITIES}
        if self._spectrum:
            lines = self._spectrum.read_lines(message)
            yield SpectrumRecord(
                device.machine,
                sensor,
                time,
                lines.frequency_resolution,
                lines.unit,
                *lines.packed,
                regime=regime,
                min_frequency=lines.min_frequency,
                **context,
            )
        for window in self._waveform.read_windows(message, time) if self._waveform else ():
            yield Chunk(
                device.machine,
                sensor,
                window.time,
                window.rate,
                window.unit,
                *window.packed,
                regime=regime,
                cut=cut,
                **context,
            )


class _MessageLayout:
    """One compiled `[[message]]` table."""

    def __init__(self, table: MessageTable) -> None:
        self.topic = table.topic
        self.topic_filter, self._topic_pattern = _compile_topic(table.topic)
        self.level_names = list(self._topic_pattern.groupindex)
        self.has_time = table.time is not None
        self.when, self.ignore, self._each = (
            None if expression is None else JsonPath(key, expression)
            for key, expression in (
                ("when", table.when),
                ("ignore", table.ignore),
                ("each", table.each),
            )
        )
        if len(set(table.axes)) < len(table.axes):
            raise RecordError(f"`axes` is {table.axes}; its names must be unique")
        self.axis_readers = [
            _AxisReader(table, self.level_names, index) for index in range(len(table.axes) or 1)
        ]

    def match_topic(self, topic: str | None) -> dict[str, str] | None:
        """Return the named levels of `topic`, or None if it does not match.

        An unknown topic, None, matches any layout that has no named levels.
        """
        if topic is None:
            return None if self.level_names else {}
        match = self._topic_pattern.fullmatch(topic)
        return None if match is None else match.groupdict()

    def split_readings(self, message: MessageContext) -> list[MessageContext]:
        """Return a context for each item of the list `each`, or without `each` only `message`."""
        if self._each is None:
            return [message]
        items = self._each.require(message)
        if not isinstance(items, list) or len(items) > MAX_LIST_ITEMS:
            raise self._each.build_value_error(items, f"a list of up to {MAX_LIST_ITEMS:,} items")
        return [message._replace(documents=(item, *message.documents)) for item in items]


class MessageMap:
    """Translates a vendor's messages to records. `read_map` and `parse_map` create one.

    Attributes:
        filters: The MQTT topic filters to subscribe to.
        needs_topic: Whether a layout takes a name from the message's topic.
    """

    def __init__(self, layouts: list[_MessageLayout], devices: dict[str, DeviceTable]) -> None:
        self._layouts, self._devices = layouts, devices
        self.filters = list(dict.fromkeys(layout.topic_filter for layout in layouts))
        self.needs_topic = any(layout.level_names for layout in layouts)

    def is_dated_by_arrival(self, topic: str) -> bool:
        """Return whether a layout for `topic` has no `time`, and so uses the arrival time."""
        return any(
            not layout.has_time and layout.match_topic(topic) is not None
            for layout in self._layouts
        )

    def translate(self, topic: str | None, payload: bytes, arrival_time: int) -> Translation:
        """Translate one message. An invalid one raises nothing, but sets `error_message`.

        If `topic` is None, the message is assumed to be on any of the map's topics.
        """
        records: list[Measurement] = []
        errors: list[str] = []
        machine = None
        try:
            for layout, message in self._select_layouts(topic, payload, arrival_time):
                for reading, reader in product(layout.split_readings(message), layout.axis_readers):
                    try:
                        device = reader.read_device(reading, self._devices)
                        machine = machine if errors else device.machine
                        axis_records = list(reader.read_records(reading, device, errors))
                        for record in axis_records:
                            validate_record(record)
                        records += axis_records
                    except RecordError as error:
                        errors.append(str(error))
        except RecordError as error:
            errors.append(str(error))
        # A message may list its newest reading first, which would make the others late.
        records.sort(key=lambda record: record.time)
        return Translation(records, errors[0] if errors else None, machine)

    def _select_layouts(
        self, topic: str | None, payload: bytes, arrival_time: int
    ) -> list[tuple[_MessageLayout, MessageContext]]:
        """Return the layouts that apply to a message, each with its context.

        Raises `RecordError` if none applies, unless a layout's `ignore` is true for the message.
        """
        matches = [
            (layout, levels)
            for layout in self._layouts
            if (levels := layout.match_topic(topic)) is not None
        ]
        if not matches:
            topics = ", ".join(dict.fromkeys(layout.topic for layout in self._layouts))
            raise RecordError(f"the topic matches none of the map's topics: {topics}")
        documents = (_parse_payload(payload),)
        candidates = [
            (layout, message)
            for layout, levels in matches
            for message in [MessageContext(documents, levels, arrival_time)]
            if not (layout.ignore and layout.ignore.is_true(message))
        ]
        selected = [
            (layout, message)
            for layout, message in candidates
            if not layout.when or layout.when.is_true(message)
        ]
        if not selected and len(candidates) == len(matches):
            conditions = "`, `".join(layout.when.expression for layout, _ in matches if layout.when)
            raise RecordError(f"the message satisfies no `when` of the map: `{conditions}`")
        return selected


def read_map(path: Path) -> MessageMap:
    """Read a map file. Any failure raises an `InputError` that names `path`."""
    text = read_toml_text("map", path)
    try:
        return parse_map(text)
    except InputError as error:
        raise InputError(f"{path}: {error.cause}", error.fix) from None


def parse_map(text: str) -> MessageMap:
    """Compile a map. An invalid one raises a `RecordError` that names the table and key."""
    map_file = parse_map_file(text)
    layouts = []
    for location, table in map_file.layouts.items():
        try:
            layouts.append(_MessageLayout(table))
        except RecordError as error:
            raise RecordError(f"{location}: {error.cause}", error.fix) from None
    return MessageMap(layouts, map_file.devices)


def _compile_topic(topic: str) -> tuple[str, re.Pattern[str]]:
    """Return the MQTT filter for a map's `topic`, and a pattern that captures its named levels."""
    levels, pattern, names = topic.split("/"), "", set()
    for index, level in enumerate(levels):
        separator, match = "/" * bool(index), _NAMED_LEVEL.fullmatch(level)
        if match and match[1] not in names:
            names.add(match[1])
            levels[index] = "+"
            pattern += f"{separator}(?P<{match[1]}>[^/]*)"
        elif level == "+":
            pattern += f"{separator}[^/]*"
        elif level == "#" and index == len(levels) - 1:
            pattern += f"(?:{separator}.*)?"
        elif topic and not re.search("[+#{}\0]", level):
            pattern += separator + re.escape(level)
        else:
            raise RecordError(
                f"`topic` is {topic!r}, which is not a valid filter",
                "Write it as plant/+/{machine}/#: +, # and {name} must each be a complete level, "
                "and # must be last.",
            )
    return "/".join(levels), re.compile(pattern, re.DOTALL)


def _replace_axis_placeholders(value: object, axis: str, index: int) -> object:
    """Replace `{axis}` and `{index}` in a string, or recursively in the strings of a table."""
    if isinstance(value, dict):
        return {key: _replace_axis_placeholders(item, axis, index) for key, item in value.items()}
    if isinstance(value, str):
        return value.replace("{axis}", axis).replace("{index}", str(index))
    return value


def _parse_payload(payload: bytes) -> Any:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise RecordError(
            f"the message has {len(payload):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}"
        )
    try:
        return json.loads(payload)
    except ValueError, RecursionError:
        payload = _NON_FINITE.sub(lambda match: match[1] or b"null", payload)
    try:
        return json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"the message is not JSON: {str(error)[:200]}") from None
