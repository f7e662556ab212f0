"""Extraction of a waveform from a JSON message, where it is a list of numbers or binary text."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from judder.errors import RecordError
from judder.gateway.mapping.arrays import ArrayField
from judder.gateway.mapping.fields import JsonPath, MessageContext, NumberField
from judder.gateway.mapping.map_file import WaveformTable
from judder.records.limits import MAX_SAMPLES, MIN_RATE
from judder.records.plausibility import convert_to_signed, find_unsigned_modulus
from judder.records.samples import PackedSamples, pack_samples
from judder.records.times import SECOND


class WaveformWindow(NamedTuple):
    """The fields of a chunk that come from the waveform."""

    time: int
    rate: float
    unit: str
    packed: PackedSamples


class WaveformField:
    """The waveform of one axis. `axis_index` and `axis_count` matter only if it is interleaved."""

    def __init__(
        self, table: WaveformTable, level_names: list[str], axis_index: int, axis_count: int
    ) -> None:
        if table.rate is not None and table.interval is None:
            self._rate_or_interval = NumberField("rate", table.rate, "Hz")
        elif table.interval is not None and table.rate is None:
            self._rate_or_interval = NumberField("interval", table.interval, "s")
        else:
            raise RecordError("`waveform` needs either `rate` or `interval`")
        self._is_interval = table.rate is None
        path = JsonPath("samples", table.samples)
        self._array = ArrayField(path, table, level_names, axis_index, axis_count)

    def read_windows(self, message: MessageContext, time: int) -> Iterator[WaveformWindow]:
        """Yield the waveform that starts at `time`, in equal windows if it exceeds one chunk."""
        signal = self._array.read_numbers(message)
        if modulus := find_unsigned_modulus(signal):
            signal = convert_to_signed(signal, modulus)
        rate = self._rate_or_interval.read(message)
        if self._is_interval:
            rate = 1 / rate if rate else 0.0
        unit, scale = self._array.read_unit(message), self._array.read_scale(message)
        window_count = max(math.ceil(len(signal) / MAX_SAMPLES), 1)
        length = len(signal) // window_count
        for start in (index * length for index in range(window_count)):
            packed = pack_samples(signal[start : start + length], None, scale)
            delay = round(start * SECOND / rate) if rate >= MIN_RATE else 0  # else `Chunk` raises
            yield WaveformWindow(time + delay, rate, unit, packed)
