"""A file's columns, as a format's reader returns them and the classifier describes them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK_LENGTH = 1 << 18  # values that are read at a time
HEAD_LENGTH = 8192  # values by which a column is classified

type Array = NDArray[Any]
type Columns = list[Column]
type Restarts = list[tuple[int, float]]  # after each pause: the sample, and its ns since sample 0
type Role = Literal[
    "signal", "time", "counter", "speed", "temperature", "frequency", "tachometer", "quality",
    "other",
]  # fmt: skip


class Values(NamedTuple):
    """A column's values, which stay on disk. `read(start, end)` returns a slice of them."""

    length: int
    read: Callable[[int, int], Array]

    @classmethod
    def from_array(cls, array: Array) -> Values:
        return cls(len(array), lambda start, end: array[start:end])

    def read_head(self, count: int = HEAD_LENGTH) -> Array:
        return self.read(0, min(count, self.length))

    def iter_blocks(self, first_index: int = 0, step: int = BLOCK_LENGTH) -> Iterator[Array]:
        for start in range(first_index, self.length, step):
            yield self.read(start, min(start + step, self.length))

    def map(self, function: Callable[..., Array], *arguments: object) -> Values:
        """Return values that apply `function(slice, *arguments)` whenever they are read."""
        return Values(self.length, lambda start, end: function(self.read(start, end), *arguments))

    def read_all(self) -> Array:
        return self.read(0, self.length)


def concatenate_values(parts: Sequence[Values]) -> Values:
    """Join `parts`. The result can be pickled if they can."""
    starts = [0, *accumulate(part.length for part in parts)]
    return Values(starts[-1], partial(_read_parts, parts, starts))


def _read_parts(parts: Sequence[Values], starts: list[int], start: int, end: int) -> Array:
    arrays = [
        parts[i].read(max(start - starts[i], 0), min(end, starts[i + 1]) - starts[i])
        for i in range(bisect_right(starts, start) - 1, bisect_left(starts, end))
    ]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty(0)])


class Calibration(NamedTuple):
    """A sensor's sensitivity, as the `factor` from the recorded values to `unit`."""

    factor: float
    unit: str | None  # None means the unit that the file declares
    # A logger may have applied the sensitivity already, so a factor from volts or counts applies
    # only to a column in that unit.
    source: Literal["volts", "counts", "stored"]


@dataclass(frozen=True)
class Metadata:
    """What a file's header or attributes declare about a column."""

    rate: float | None = None  # Hz
    unit: str | None = None
    start: int | None = None  # ns since 1970
    has_offset: bool | None = None  # whether `start`, or a column's own dates, have a UTC offset
    zone: str | None = None  # of the times without an offset
    rpm: float | None = None
    regime: str | None = None
    scale: float | None = None  # from the stored numbers to `unit`
    shared_unit: str | None = None  # of the file or group, for signals without their own unit
    name: str | None = None
    length: int | None = None  # samples
    calibration: Calibration | None = None
    axis_unit: str | None = None  # of the step between samples
    ambiguous_date: str | None = None  # an example, if the order of day and month is unknown

    def merge(self, defaults: Metadata) -> Metadata:
        """Fill the missing fields from other metadata of the same column."""
        fields = {key: value for key, value in vars(self).items() if value is not None}
        return replace(defaults, **fields)

    def inherit(self, parent: Metadata) -> Metadata:
        """Fill the missing fields from the metadata of the column's file or group."""
        shared_unit = parent.unit or parent.shared_unit
        return self.merge(replace(parent, unit=None, shared_unit=shared_unit, name=None))


@dataclass(eq=False)
class Column:
    """One number, date (datetime64) or time of day (timedelta64) for each sample."""

    label: str  # as written, or empty
    values: Values
    metadata: Metadata = Metadata()
    group: str = ""  # the sheet, struct or group whose columns share a time column
    snapshot_length: int | None = None  # set if the values are the joined rows of a 2-D array
    restarts: Restarts = field(default_factory=list)
    # A format's reader leaves the other fields to the classifier.
    name: str = ""  # the label without its unit
    unit: str | None = None  # as written
    role: Role = "signal"
    quantity: str | None = None
    has_vibration_unit: bool = False  # of its own, as opposed to one from its file
    exclusion: str | None = None  # why a signal is skipped
    clocks: Columns | None = None  # its time columns, unless its group shares them
    stride: float = 1  # rows of the table for each sample

    def read_head(self) -> Array:
        return self.values.read_head().astype(float)

    def set_snapshot_times(self, starts: Sequence[int]) -> None:
        """Give each snapshot its time in ns since 1970."""
        width, self.metadata = self.snapshot_length or 0, replace(self.metadata, start=starts[0])
        self.restarts = [(i * width, float(time - starts[0])) for i, time in enumerate(starts) if i]


@dataclass
class Contents:
    columns: list[Column]
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed
