"""What MATLAB, HDF5 and NumPy files share: nested arrays, and scalars that describe them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from judder.errors import InputError
from judder.recordings.attributes import Attributes, get_channel_id, to_scalar
from judder.recordings.columns import Column, Contents, Metadata, concatenate_values
from judder.recordings.guard import LimitError, check_object_count
from judder.recordings.units import parse_vibration_unit
from judder.records.limits import MIN_SAMPLES
from judder.records.times import SECOND

type NodePath = tuple[str, ...]

# An array with one of these names takes the name of its struct or group.
_GENERIC_NAMES = ("data", "values", "value", "samples", "y", "ydata", "y_values")


def can_hold_samples(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Return whether an array is large enough. Smaller ones are settings or positions."""
    return dtype.kind in "fiucVSUOmM" and max(shape, default=0) >= MIN_SAMPLES and 0 not in shape


class Tree:
    """Collects a file's arrays and scalars in any order, and then combines them."""

    def __init__(self) -> None:
        self._scalars: dict[NodePath, dict[str, Any]] = defaultdict(dict)
        self._arrays: dict[NodePath, list[Column]] = {}
        self._errors: list[InputError] = []
        self.notes: list[str] = []

    def add_attributes(self, path: NodePath, attributes: Mapping[str, Any]) -> None:
        for key, value in attributes.items():
            # SI values may come with a unit to display them in, and the factor to that unit.
            if path[-1:] == ("quantity",) and key == "label":
                self._scalars[path[:-1]]["x unit" if "x_values" in path[-2:] else "unit"] = value
            elif path[-2:] == ("quantity", "unit_transformation") and key == "factor":
                self._scalars[path[:-2]]["unit factor"] = value
            else:
                self._scalars[path][key] = value

    def add_array(self, path: NodePath, read_columns: Callable[[], list[Column]]) -> None:
        """Add the result of `read_columns`, or note why the array is skipped."""
        try:
            if columns := read_columns():
                self._arrays[path] = columns
                check_object_count(len(self._arrays))
        except LimitError:
            raise
        except InputError as error:
            self._errors.append(InputError(f"{'/'.join(path)}: {error.cause}", error.fix))

    def build_contents(self) -> Contents:
        if not self._arrays:
            cause = f"the file is no recording: no array has {MIN_SAMPLES} samples or more"
            raise next(iter(self._errors), InputError(cause))
        resolver = _MetadataResolver(self._scalars, self._arrays)
        contents = Contents([], self.notes + [f"skipped {error.cause}" for error in self._errors])
        for path, columns in self._arrays.items():
            name, is_table = self._get_name(path), bool(columns[0].label)
            for index, column in enumerate(columns):
                metadata = resolver.resolve(path, column.label, index, len(columns))
                label = metadata.name or (name and f"{name} {index + 1}") if columns[1:] else name
                column.label = column.label or label
                column.metadata = column.metadata.merge(metadata)
                column.group = "/".join(path if is_table else path[:-1])
            contents.columns += columns if is_table else _join_snapshots(columns, name)
        return contents

    def _get_name(self, path: NodePath) -> str:
        if re.fullmatch(r"arr_\d+", path[-1]):  # NumPy's default
            return ""
        is_axis = any((*path[:-1], axis) in self._arrays for axis in "xzXZ")
        if len(path) == 1 or path[-1].lower() not in _GENERIC_NAMES or is_axis:
            return path[-1]
        siblings = {key.lower(): value for key, value in self._scalars.get(path[:-1], {}).items()}
        name = to_scalar(siblings.get("name"))
        return name if isinstance(name, str) and name else path[-2]


class _MetadataResolver:
    """Finds an array's metadata: its own, that of its ancestors, and that in groups of settings.

    A group of settings applies to the arrays under its parent. If it is named after one of them, as
    `Channel_1_Header` is after `Channel_1_Data`, it applies only to that array.
    """

    def __init__(self, scalars: dict[NodePath, dict[str, Any]], arrays: Iterable[NodePath]) -> None:
        self._attributes = {path: Attributes(values) for path, values in scalars.items()}
        self._array_counts = Counter(path[:i] for path in arrays for i in range(len(path) + 1))
        ids = {(path[:i], get_channel_id(path[-1])) for path in arrays for i in range(len(path))}
        self._by_channel: dict[tuple[NodePath, str], Metadata] = {}
        self._settings: dict[NodePath, list[Attributes]] = defaultdict(list)
        descendants: dict[NodePath, list[Metadata]] = defaultdict(list)
        for path in (path for path in self._attributes if path not in self._array_counts):
            depth = max(depth for depth in range(len(path)) if path[:depth] in self._array_counts)
            parent, shared = path[:depth], self._attributes[path].shared
            names = filter(None, map(get_channel_id, path[depth:]))
            if channel := next((n for n in names if n.isdecimal() or (parent, n) in ids), ""):
                key = parent, channel
                self._by_channel[key] = self._by_channel.get(key, Metadata()).merge(shared)
            else:
                self._settings[parent].append(self._attributes[path])
            for index in range(depth + 1):
                descendants[path[:index]].append(shared)
        self._consensus = {
            path: _find_consensus(items, [settings.shared for settings in self._settings[path]])
            for path, items in descendants.items()
        }

    def resolve(self, path: NodePath, label: str, index: int, count: int) -> Metadata:
        result, name = Metadata(), label or (path[-1] if count == 1 else "")
        if attributes := self._attributes.get(path):
            shared = attributes.shared if count == 1 else Metadata().inherit(attributes.shared)
            result = attributes.find_specific(label, index, count).merge(shared)
        for group in (path[:depth] for depth in reversed(range(len(path)))):
            number = str(index + ((group, "0") not in self._by_channel))
            for channel in (get_channel_id(name) if name else number, get_channel_id(path[-1])):
                result = result.merge(self._by_channel.get((group, channel), Metadata()))
            direct = [self._attributes[group]] if group in self._attributes else []
            for attributes in direct + self._settings[group]:
                result = result.merge(attributes.find_specific(name, index, count))
                if group and count == 1 == self._array_counts[group]:
                    result = result.merge(Metadata(name=attributes.shared.name))
            result = result.inherit(direct[0].shared) if direct else result
            result = result.inherit(self._consensus.get(group, Metadata()))
        return result


def _find_consensus(descendants: list[Metadata], settings: list[Metadata]) -> Metadata:
    """Return the fields on which the groups of settings do not contradict each other."""
    sources = dict.fromkeys(("rate", "start", "has_offset", "zone", "rpm"), descendants)
    sources |= dict.fromkeys(("length", "calibration", "axis_unit"), settings)
    sources["unit"] = [item for item in settings if parse_vibration_unit(item.unit)]
    values = {key: {vars(item)[key] for item in items} - {None} for key, items in sources.items()}
    return Metadata(**{key: items.pop() for key, items in values.items() if len(items) == 1})


def _join_snapshots(columns: list[Column], name: str) -> list[Column]:
    """Join the rows of a matrix as bursts of one channel, if each starts after the previous one."""
    starts, first = [column.metadata.start or 0 for column in columns], columns[0]
    length, rate = first.values.length, first.metadata.rate
    if len(columns) < 2 or not 0 < min(starts) <= max(starts) < 2**63:
        return columns
    duration = length * SECOND / rate if rate else SECOND
    if np.diff(starts).min() < 0.9 * duration or len({c.metadata.name for c in columns}) > 1:
        return columns
    values = concatenate_values([column.values for column in columns])
    joined = replace(first, label=name, values=values, snapshot_length=length)
    joined.set_snapshot_times(starts)
    return [joined]
