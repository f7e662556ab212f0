"""Extraction of a waveform's or a spectrum's numbers, from a JSON list or from binary text."""

from contextlib import suppress

import numpy as np

from judder.errors import RecordError
from judder.gateway.mapping.binary import ENCODING_HINT, BinaryEncoding
from judder.gateway.mapping.fields import JsonPath, MessageContext, NumberField, TextField
from judder.gateway.mapping.map_file import SpectrumTable, WaveformTable
from judder.records.samples import SampleArray
from judder.records.units import UNITS, normalize_unit

_UNITS_BY_NORMALIZED_NAME = {normalize_unit(unit): unit for unit in UNITS}


class ArrayField:
    """The numbers at `path` for one axis, with their unit and scale.

    `axis_index` and `axis_count` matter only if the axes are interleaved.
    """

    def __init__(
        self,
        path: JsonPath,
        table: WaveformTable | SpectrumTable,
        level_names: list[str],
        axis_index: int,
        axis_count: int,
    ) -> None:
        if table.interleaved and axis_count < 2:
            raise RecordError(f"`interleaved` needs at least two `axes`, got {axis_count}")
        self._path = path
        self._scale = NumberField("scale", table.scale)
        self._unit = TextField("unit", table.unit, level_names)
        if "{" not in table.unit:
            _parse_unit(table.unit)  # rejects an invalid unit when the map loads
        self._encoding = None if table.encoding is None else BinaryEncoding(table.encoding)
        self._first_index, self._stride = (axis_index, axis_count) if table.interleaved else (0, 1)

    def read_numbers(self, message: MessageContext) -> SampleArray:
        # Search only the list item. Samples outside the list would be repeated for every item.
        value = self._path.require(message._replace(documents=message.documents[:1]))
        signal = self._decode_text(value) if isinstance(value, str) else self._convert_list(value)
        if len(signal) % self._stride:
            raise RecordError(
                f"`{self._path.expression}` has {len(signal):,} samples; with {self._stride} "
                f"interleaved axes it must have a multiple of {self._stride}"
            )
        return signal[self._first_index :: self._stride]

    def read_unit(self, message: MessageContext) -> str:
        return _parse_unit(self._unit.read(message))

    def read_scale(self, message: MessageContext) -> float:
        return self._scale.read(message)

    def _convert_list(self, value: object) -> SampleArray:
        with suppress(ValueError, OverflowError):
            if isinstance(value, list) and set(map(type, value)) <= {int, float, str}:
                return np.fromiter(map(float, value), np.float64, len(value))
        raise self._path.build_value_error(value, "a list of numbers")

    def _decode_text(self, text: str) -> SampleArray:
        if self._encoding is None:
            fix = f"If it is binary, give its `encoding`: {ENCODING_HINT}"
            raise self._path.build_value_error(text, "a list of numbers", fix)
        data, dtype = self._path.decode_binary(text, self._encoding), self._encoding.dtype
        if len(data) % dtype.itemsize:
            raise RecordError(
                f"`{self._path.expression}` has {len(data):,} bytes; as {dtype.name} it "
                f"must have a multiple of {dtype.itemsize}"
            )
        return np.frombuffer(data, dtype)


def _parse_unit(text: str) -> str:
    """Return the chunk unit of which `text` is a spelling."""
    unit = _UNITS_BY_NORMALIZED_NAME.get(normalize_unit(text))
    if unit is None:
        raise RecordError(
            f"the unit {text[:20]!r} is not valid for a waveform or a spectrum",
            f"Use one of {', '.join(UNITS)}.",
        )
    return unit
