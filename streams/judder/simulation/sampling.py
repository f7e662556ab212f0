"""The sampling settings and the random number generators of simulated machines."""

import heapq
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from judder.records.chunk import Record
from judder.records.times import MINUTE, SECOND, parse_time

START = parse_time("2025-01-06T00:00:00Z")  # the default start time, a Monday
TRIAXIAL = ("x", "y", "z")  # z is axial


@dataclass(frozen=True)
class Sampling:
    """The sensors of a simulated machine, and when and how they record."""

    every: int | None = 10 * MINUTE  # ns between window starts; None for contiguous windows
    sensors: tuple[str, ...] = ("sensor",)
    rate: float = 10_000.0  # Hz
    window: int = 4096  # samples per window
    start: int = START  # Unix time in ns; all other times of a simulation are relative to it

    @property
    def window_seconds(self) -> float:
        return self.window / self.rate

    @property
    def interval(self) -> int:
        """The nanoseconds from the start of one window to the start of the next."""
        return self.every or round(self.window_seconds * SECOND)


def create_rng(name: str, seed: int, *stream_ids: int) -> np.random.Generator:
    """Create a generator seeded by all arguments, so machines that share a `seed` still differ."""
    return np.random.Generator(np.random.SFC64([zlib.crc32(name.encode()), seed, *stream_ids]))


def merge_by_time[RecordT: Record](*streams: Iterable[RecordT]) -> Iterator[RecordT]:
    """Merge record streams, each in time order, into one stream in time order."""
    return heapq.merge(*streams, key=lambda record: record.time)
