"""National Instruments' TDMS, through npTDMS, with the file's scaling applied."""

import logging
import re
from collections import defaultdict
from dataclasses import replace
from typing import IO, Any

from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager
from nptdms.reader import TdmsReader
from nptdms.timestamp import TdmsTimestamp

from judder.errors import InputError
from judder.recordings.attributes import Attributes, parse_metadata, parse_start, to_scalar
from judder.recordings.clock import find_restarts
from judder.recordings.columns import Column, Contents, Metadata, Values
from judder.recordings.formats import ReadRequest
from judder.recordings.formats.arrays import store_field
from judder.recordings.messages import build_spectrum_error
from judder.records.times import SECOND

FORMAT_NAME = "a TDMS file"
_WAVEFORM_KEYS = ("wf_start_time", "wf_start_offset", "wf_increment", "unit_string")

type History = dict[int, dict[str, Any]]  # a channel's properties, by the sample where they change


class _HistoryReader(TdmsReader):
    """Records each segment's start, of which npTDMS keeps only the last."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.histories: dict[str, History] = defaultdict(dict)

    def _read_segment_metadata(self, *arguments: Any) -> Any:
        segment, properties = super()._read_segment_metadata(*arguments)
        for path, pairs in (properties or {}).items():
            history, metadata = self.histories[path], self.object_metadata.get(path)
            previous = next(reversed(history.values()), {})
            current = previous | {
                key: value.as_datetime64() if isinstance(value, TdmsTimestamp) else value
                for key, value in pairs
                if key in _WAVEFORM_KEYS
            }
            if current != previous:
                history[metadata.num_values if metadata else 0] = current
        return segment, properties


def read(request: ReadRequest) -> Contents:
    contents = Contents([])
    log_manager.set_level(logging.CRITICAL)
    # With a stream, npTDMS ignores any index file, which may be stale.
    with request.path.open("rb") as stream:
        (reader := _HistoryReader(stream)).read_metadata()
        stream.seek(0)
        file = TdmsFile.open(stream)
        if file.file_status.incomplete_final_segment:
            contents.notes.append("the last segment is truncated, and is read as far as possible")
        file_attributes = Attributes(file.properties)
        for group in file.groups():
            parents = Attributes(group.properties), file_attributes
            for channel in group.channels():
                if column := _store_channel(channel, request):
                    column.group = group.name
                    for metadata in (parent.resolve(channel.name, 0, 0) for parent in parents):
                        column.metadata = column.metadata.merge(metadata)
                    _apply_history(column, reader.histories[channel.path])
                    contents.columns.append(column)
    return contents


def _store_channel(channel: TdmsChannel, request: ReadRequest) -> Column | None:
    if not len(channel) or channel.dtype.kind not in "fiuMO":
        return None
    properties = dict(channel.properties)
    axis_unit = str(properties.get("wf_xunit_string", ""))
    if re.search("(?i)freq", str(properties.get("wf_xname"))) or "hz" in axis_unit.lower():
        raise build_spectrum_error(f"the channel {channel.name!r}")
    if (step := properties.pop("wf_increment", 1)) != 1:  # LabVIEW writes 1 if it is unknown
        properties[f"dt {axis_unit or 's'}"] = step
    request.scratch.check_capacity(len(channel) * channel.dtype.itemsize)
    is_text = channel.dtype.kind == "O"  # whose type is detected in more than one segment
    blocks = Values(len(channel), lambda start, end: channel[start:end]).iter_blocks()
    blocks = blocks if is_text else (chunk[:] for chunk in channel.data_chunks())
    if column := store_field(channel.name, blocks, request):
        timestamps = Metadata(has_offset=channel.dtype.kind == "M" or None)
        column.metadata = timestamps.merge(column.metadata).merge(parse_metadata(properties))
    return column


def _apply_history(column: Column, history: History) -> None:
    """Give `column` its first segment's start, and a restart wherever the recorder paused."""
    # Properties after the last sample describe the complete channel, unless earlier ones do.
    within = {sample: values for sample, values in history.items() if sample < column.values.length}
    for key, name in (("wf_increment", "rate"), ("unit_string", "unit")):
        if len({values[key] for values in within.values() if key in values}) > 1:
            cause = f"the segments of {column.label!r} differ in {name}"
            raise InputError(cause, "Save each in a separate file.")
    if starts := _list_starts(within) or _list_starts(history)[:1]:
        column.metadata = replace(column.metadata, start=starts[0][1], has_offset=True)
        column.restarts = find_restarts([(0, starts[0][1]), *starts[1:]], column.metadata.rate)


def _list_starts(history: History) -> list[tuple[int, int]]:
    starts = []
    for sample, values in history.items():
        if start := parse_start(to_scalar(values.get("wf_start_time"))).start:
            if not abs(offset := float(values.get("wf_start_offset", 0))) < 1e10:
                raise ValueError(f"its wf_start_offset is {offset:g} s")
            starts.append((sample, start + round(offset * SECOND)))
    return starts
