"""Extraction of a spectrum from a JSON message."""

from typing import NamedTuple

from judder.errors import RecordError
from judder.gateway.mapping.arrays import ArrayField
from judder.gateway.mapping.fields import JsonPath, MessageContext, NumberField
from judder.gateway.mapping.map_file import SpectrumTable
from judder.records.samples import PackedSamples, align_lines, pack_samples
from judder.records.spectrum import RMS_FACTORS


class SpectrumLines(NamedTuple):
    """The fields of a spectrum record that come from the table `spectrum`."""

    frequency_resolution: float
    unit: str
    packed: PackedSamples
    min_frequency: float | None


class SpectrumField:
    """The spectrum of one axis. `axis_index` and `axis_count` matter only if it is interleaved."""

    def __init__(
        self, table: SpectrumTable, level_names: list[str], axis_index: int, axis_count: int
    ) -> None:
        if table.frequency_resolution is not None and table.max_frequency is None:
            self._frequency = NumberField("frequency_resolution", table.frequency_resolution, "Hz")
        elif table.max_frequency is not None and table.frequency_resolution is None:
            self._frequency = NumberField("max_frequency", table.max_frequency, "Hz")
        else:
            raise RecordError("`spectrum` needs either `frequency_resolution` or `max_frequency`")
        self._is_max_frequency = table.frequency_resolution is None
        self._min_frequency = NumberField("min_frequency", table.min_frequency, "Hz")
        self._rms_factor = RMS_FACTORS[table.scaling]
        path = JsonPath("amplitudes", table.amplitudes)
        self._array = ArrayField(path, table, level_names, axis_index, axis_count)

    def read_lines(self, message: MessageContext) -> SpectrumLines:
        amplitudes = self._array.read_numbers(message)
        resolution, min_frequency = self._frequency.read(message), self._min_frequency.read(message)
        if self._is_max_frequency:
            # An even number of lines from 0 Hz, such as 1,600, omits the one at `max_frequency`.
            step_count = len(amplitudes) - (1 if min_frequency else len(amplitudes) % 2)
            resolution = (resolution - min_frequency) / max(step_count, 1)
        lines = align_lines(amplitudes, min_frequency, resolution)
        packed = pack_samples(lines, None, self._rms_factor * self._array.read_scale(message))
        return SpectrumLines(
            resolution, self._array.read_unit(message), packed, min_frequency or None
        )
