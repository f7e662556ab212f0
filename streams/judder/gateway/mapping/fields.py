"""Extraction of names, numbers and times from a JSON message.

Each field class is built from a part of the map file. Its `read` method returns the value for one
message, or raises a `RecordError` that names the path and what was found there.
"""

import difflib
import math
import re
import reprlib
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import jmespath
import numpy as np

from judder.errors import RecordError
from judder.gateway.mapping.binary import BinaryEncoding
from judder.gateway.mapping.map_file import TimeTable, ValueTable
from judder.records.overall_values import get_unit_conversion
from judder.records.plausibility import ERROR_CODES, PHYSICAL_RANGES, parse_quality
from judder.records.times import MAX_TIME, MILLISECOND, MIN_TIME, SECOND, parse_time

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_NUMBER_WITH_UNIT = re.compile(
    r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\d\s.,].*)?", re.ASCII
)
# Bytes with a letter that cannot be an exponent, or the unit C or F after a number.
_HEXADECIMAL = re.compile(r"(?i)(0x)?(?=.*[a-df].)([0-9a-f]{2}){2,}")
_MAX_NUMBER_LENGTH = 64  # characters
_EPOCH_NUMBER = re.compile(r"\d{1,20}(\.\d{1,20})?(e\+1\d)?", re.ASCII)
_EPOCH_UNITS = (SECOND, MILLISECOND, 1000, 1)  # s, ms, µs and ns
# jmespath raises these built-in errors if a value has another type than an expression expects.
_SEARCH_ERRORS = (ValueError, TypeError, ArithmeticError, RecursionError)


class SensorFaultError(RecordError):
    """One value is invalid, which does not affect the other values of its reading."""


class MessageContext(NamedTuple):
    """The parts of one message from which fields are read."""

    # The JSON values in which a path is looked up, in order. With `each`, these are the list item
    # and then the complete message.
    documents: tuple[Any, ...]
    topic_levels: dict[str, str]  # by their names in the map's `topic`
    arrival_time: int  # ns since 1970


class JsonPath:
    """The JMESPath `expression` that the map file gives under `key`."""

    def __init__(self, key: str, expression: str) -> None:
        self.key, self.expression = key, expression
        try:
            self._compiled = jmespath.compile(expression)
        except ValueError, RecursionError:
            raise RecordError(
                f"`{key}` is {expression!r}, which is not a JMESPath expression",
                "Write it as data.rms or data.axes[0].rms, and put a key in double quotes if it "
                "contains a dash or a space, or starts with a digit.",
            ) from None

    def find(self, message: MessageContext) -> Any:
        """Return the value, or None if it is absent, null, NaN or empty text."""
        for document in message.documents:
            try:
                value = self._compiled.search(document)
            except _SEARCH_ERRORS as error:
                raise RecordError(
                    f"cannot evaluate `{self.expression}` on the message: {str(error)[:200]}"
                ) from None
            if value is not None and value == value and value not in ("", "nan", "NaN"):
                return value
        return None

    def require(self, message: MessageContext) -> Any:
        """Return the value, or raise `RecordError` where `find` returns None."""
        value = self.find(message)
        if value is None:
            raise RecordError(
                f"the message has no `{self.expression}`, which `{self.key}` requires",
                self._describe_similar_key(message),
            )
        return value

    def is_true(self, message: MessageContext) -> bool:
        """Return whether the value is true. As in JMESPath, the number 0 is true."""
        value = self.find(message)
        return not (value is None or value is False or value in ([], {}))

    def decode_binary(self, value: object, encoding: BinaryEncoding) -> bytes:
        """Return the bytes that `value`, which was found at this path, encodes."""
        with suppress(ValueError):
            if isinstance(value, str):
                return encoding.decode(value)
        raise self.build_value_error(value, encoding.text_format)

    def build_value_error(self, value: object, expected: str, fix: str = "") -> RecordError:
        """Return the error for a `value` at this path that is not what `expected` describes."""
        return RecordError(f"`{self.expression}` is {reprlib.repr(value)}, not {expected}", fix)

    def _describe_similar_key(self, message: MessageContext) -> str:
        """Return a sentence that names a key like the missing one, or an empty string."""
        node = message.documents[0]
        for key in self.expression.replace('"', "").split("."):
            if not isinstance(node, dict):
                break
            if key not in node:
                keys = {other[:200].lower(): other for other in list(node)[:200]}
                matches = difflib.get_close_matches(key.lower(), keys, n=1, cutoff=0.9)
                return f"It has the similar key {keys[matches[0]][:200]!r}." if matches else ""
            node = node[key]
        return ""


class TextField:
    """A template in which `{name}` stands for one of `level_names`, or otherwise for a path."""

    def __init__(self, key: str, template: str, level_names: list[str]) -> None:
        self._parts = _PLACEHOLDER.split(template)  # the placeholders have the odd indices
        self._paths = {
            name: JsonPath(key, name) for name in self._parts[1::2] if name not in level_names
        }

    def read(self, message: MessageContext) -> str:
        parts = self._parts.copy()
        for index in range(1, len(parts), 2):
            path = self._paths.get(parts[index])
            value = path.require(message) if path else message.topic_levels[parts[index]]
            if path and type(value) not in (str, int):
                raise path.build_value_error(value, "text or an integer")
            parts[index] = str(value)
        return "".join(parts).strip()


class NumberField:
    """A constant, or the path of a number. A number in text may end in `unit`, as in `800Hz`."""

    def __init__(self, key: str, source: float | str, unit: str = "") -> None:
        self._source = JsonPath(key, source) if isinstance(source, str) else source
        self._unit = unit.lower()

    def read(self, message: MessageContext) -> float:
        if not isinstance(self._source, JsonPath):
            return self._source
        value = self._source.require(message)
        number, unit = _parse_number(self._source, value)
        if unit and unit.lower() != self._unit:
            raise self._source.build_value_error(value, "a number")
        return number


class QualityField:
    """A quality flag: text such as `Bad`, a Boolean, or a status code of OPC DA or OPC UA."""

    def __init__(self, expression: str) -> None:
        self._path = JsonPath("quality", expression)

    def check(self, message: MessageContext) -> None:
        """Raise `SensorFaultError` if the flag is bad, and `RecordError` if it is unknown."""
        value = self._path.find(message)
        is_good = True if value is None else parse_quality(str(value))
        if is_good is None:
            fix = f'Compare it with its good value: quality = "{self._path.expression} == `0`".'
            raise self._path.build_value_error(value, "a known quality flag", fix)
        if not is_good:
            raise SensorFaultError(f"`{self._path.expression}` marks the reading as bad: {value}")


class QuantityField:
    """One overall value, converted to the unit of records."""

    def __init__(self, quantity: str, table: ValueTable, level_names: list[str]) -> None:
        self._quantity, self._table = quantity, table
        self._path = JsonPath(quantity, table.path)
        self._scale = NumberField("scale", table.scale)
        self._unit = TextField("unit", table.unit, level_names) if table.unit else None
        self._encoding = None if table.encoding is None else BinaryEncoding(table.encoding)
        self._quality = None if table.quality is None else QualityField(table.quality)
        if table.byte_offset and not table.encoding:
            raise RecordError(f"`{quantity}` has a `byte_offset`, which needs an `encoding`")
        if table.unit and not _PLACEHOLDER.search(table.unit):
            get_unit_conversion(quantity, table.unit)  # rejects an invalid unit when the map loads

    def read(self, message: MessageContext) -> float | None:
        """Return the value, or None if it is optional and absent.

        Raises `SensorFaultError` for a bad quality, an error code or an impossible value.
        """
        value = self._path.find(message) if self._table.optional else self._path.require(message)
        if value is None:
            return None
        if self._quality:
            self._quality.check(message)
        if self._encoding:
            value = self._decode_number(value, self._encoding)
        number, unit = _parse_number(self._path, value)
        if not unit and self._unit:
            unit = self._unit.read(message)
        factor, offset = get_unit_conversion(self._quantity, unit) if unit else (1.0, 0.0)
        result = (number * self._scale.read(message) + self._table.offset) * factor + offset
        minimum, maximum = PHYSICAL_RANGES[self._quantity]
        is_error_code = number in ERROR_CODES and self._quantity != "load"
        if is_error_code or not minimum <= result <= maximum:
            raise SensorFaultError(
                f"`{self._path.expression}` is {number:g}, which no sensor measures for "
                f"`{self._quantity}`",
                "Check the sensor, and the map's `scale` and `unit`.",
            )
        return result

    def _decode_number(self, value: object, encoding: BinaryEncoding) -> float:
        data, start = self._path.decode_binary(value, encoding), self._table.byte_offset
        if len(data) < (end := start + encoding.dtype.itemsize):
            raise self._path.build_value_error(value, f"data of at least {end} bytes")
        return float(np.frombuffer(data[start:end], encoding.dtype)[0])


class TimeField:
    """A time, as text or as a number since 1970 whose magnitude implies s, ms, µs or ns."""

    def __init__(self, table: TimeTable) -> None:
        self._path, self._format = JsonPath("time", table.path), table.format
        try:
            self._zone = ZoneInfo(table.zone) if table.zone else None
        except KeyError, ValueError, OSError:
            fix = "Give an IANA name such as Europe/Berlin, or UTC."
            raise RecordError(f"the time zone {table.zone!r} is unknown", fix) from None

    def read(self, message: MessageContext) -> int:
        """Return the time in ns since 1970."""
        value = self._path.require(message)
        text = str(value).strip() if type(value) in (str, int, float) else ""
        if self._format is None and _EPOCH_NUMBER.fullmatch(text):
            number = Decimal(text)
            for unit in _EPOCH_UNITS:
                if MIN_TIME <= number * unit < MAX_TIME:
                    return int(number * unit)
            fix = "Check the device's clock."
            raise self._path.build_value_error(value, "a time since 2000", fix)
        try:
            parsed = (
                datetime.strptime(text, self._format)
                if self._format
                else datetime.fromisoformat(text.upper())
            )
        except ValueError, re.error:
            fix = 'Give its format, as in time = { path = "ts", format = "%d.%m.%Y %H:%M:%S" }.'
            raise self._path.build_value_error(value, "a time", fix) from None
        if parsed.tzinfo is not None:
            return parse_time(parsed.isoformat() if self._format else text)
        if self._zone is None:
            fix = 'Give the zone, as in time = { path = "ts", zone = "Europe/Berlin" }.'
            raise self._path.build_value_error(value, "a time with a zone", fix)
        # The hour at the end of daylight saving time occurs twice. Take the one nearer the arrival.
        candidates = (parsed.replace(tzinfo=self._zone, fold=fold).isoformat() for fold in (0, 1))
        return min(map(parse_time, candidates), key=lambda time: abs(time - message.arrival_time))


def _parse_number(path: JsonPath, value: object) -> tuple[float, str]:
    """Return `value` as a number, and the unit that follows the number if `value` is text."""
    if type(value) is float and math.isfinite(value):
        return value, ""
    text = str(value) if type(value) in (str, int) else ""
    if _HEXADECIMAL.fullmatch(text):
        fix = 'Give its `encoding`, such as "int16-be-hex", and its `byte_offset`.'
        raise RecordError(f"`{path.expression}` is hexadecimal text, and not a number", fix)
    match = _NUMBER_WITH_UNIT.fullmatch(text) if len(text) <= _MAX_NUMBER_LENGTH else None
    if match is None:
        raise path.build_value_error(value, "a number")
    return float(match[1]), (match[2] or "").strip()
