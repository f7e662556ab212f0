"""Universal File Format, data sets 58 and 58b, through pyuff."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyuff

from judder.errors import InputError
from judder.recordings.attributes import parse_start
from judder.recordings.clock import round_rate
from judder.recordings.columns import Column, Contents, Metadata
from judder.recordings.formats import ReadRequest
from judder.recordings.messages import build_spectrum_error
from judder.recordings.scratch import Scratch

FORMAT_NAME = "a Universal File"
_WAVEFORM_FUNCTIONS = (0, 1)  # general, and time response
_SPECTRUM_FUNCTIONS = (9, 12)  # power spectral density, and spectrum
_WAVEFORM_AXES = (0, 1, 17)  # unknown, general, and time
_SI_UNITS = {9: "N", 11: "m/s", 12: "m/s2", 13: "N", 15: "Pa", 21: "Pa"}  # by data type
_DIRECTIONS = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}


def read(request: ReadRequest) -> Contents:
    with request.path.open("rb") as stream:
        stream.seek(max(request.path.stat().st_size - 200, 0))
        if not stream.read().rstrip(b" \r\n\x00\x1a").endswith(b"    -1"):
            raise ValueError("the final -1 delimiter is missing")
    file = pyuff.UFF(str(request.path))
    kinds = list(file.get_dataset_types())
    is_si = 164 in kinds and file.read_datasets(kinds.index(164))["units_code"] == 1
    columns, skipped = [], Counter[str]()
    for record in (file.read_datasets(index) for index, kind in enumerate(kinds) if kind == 58):
        if len(record["data"]) < record["num_pts"]:
            raise ValueError(f"it has {len(record['data']):,} of {record['num_pts']:,} samples")
        if (
            record["func_type"] in _WAVEFORM_FUNCTIONS
            and record["abscissa_spec_data_type"] in _WAVEFORM_AXES
            and "hz" not in record["abscissa_axis_units_lab"].lower()
            and not np.iscomplexobj(record["data"])
        ):
            columns += _store_record(record, is_si, request.scratch)
        elif request.reads_spectra and record["func_type"] in _SPECTRUM_FUNCTIONS:
            label = f"frequency ({_get_text(record, 'abscissa_axis_units_lab') or 'Hz'})"
            signal = _store_record(record | {"data": abs(record["data"])}, is_si, request.scratch)[
                -1
            ]
            columns += [Column(label, request.scratch.store(record["x"])), signal]
        else:
            skipped[_get_text(record, "id1") or f"function type {record['func_type']}"] += 1
    if not columns:
        error = InputError("the file has no data set 58", "Export the waveform as 58 or 58b.")
        raise build_spectrum_error(next(iter(skipped))) if skipped else error
    return Contents(columns, [f"skipped {n} × {name}: no waveform" for name, n in skipped.items()])


def _store_record(record: dict[str, Any], is_si: bool, scratch: Scratch) -> list[Column]:
    node = f"{record['rsp_node'] or ''}{_DIRECTIONS.get(abs(record['rsp_dir']), '')}"
    entity = _get_text(record, "rsp_ent_name")
    time_unit = _get_text(record, "abscissa_axis_units_lab")
    default_unit = _SI_UNITS.get(record["ordinate_spec_data_type"]) if is_si else None
    unit = _get_text(record, "ordinate_axis_units_lab") or default_unit
    metadata = replace(parse_start(record["id3"]), unit=unit, length=record["num_pts"] or None)
    name, group = _get_text(record, "id1") or entity or node, f"{entity} {node}".strip()
    column = Column(name, scratch.store(record["data"]), metadata, group)
    if record["abscissa_spacing"] != 1:
        time = Column("time", scratch.store(record["x"]), Metadata(unit=time_unit or "s"), group)
        return [time, column]
    step = record["abscissa_inc"] * (1e-3 if time_unit.lower() == "ms" else 1)  # has six digits
    column.metadata = replace(metadata, rate=round_rate(1 / step, 5e-6) if step > 0 else None)
    return [column]


def _get_text(record: dict[str, Any], key: str) -> str:
    text = str(record[key]).strip()
    return "" if text.upper() == "NONE" else text
