"""Reads the spectra of one file: columns of amplitudes beside an axis in Hz, CPM or orders."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from judder.errors import InputError
from judder.recordings.classifier.headings import find_unknown_unit
from judder.recordings.classifier.roles import classify_column
from judder.recordings.classifier.vocabulary import FREQUENCY, has_term
from judder.recordings.clock import parse_epoch
from judder.recordings.columns import Array, Column
from judder.recordings.formats import ReadRequest, detect_format, read_contents
from judder.recordings.messages import build_spectrum_error, format_list
from judder.recordings.options import InputOptions
from judder.recordings.scratch import Scratch
from judder.recordings.selection import sanitize_name
from judder.recordings.units import get_chunk_unit, normalize_unit
from judder.recordings.zones import find_zone_name, get_utc_offset
from judder.records.samples import align_lines, pack_samples
from judder.records.spectrum import HANN_BANDWIDTH, RMS_FACTORS, SpectrumRecord
from judder.records.times import MIN_TIME
from judder.records.units import FREQUENCY_CONVERSIONS, find_conversion

UNDATED = MIN_TIME  # plus the index within its file, the time of a spectrum that has none
_SCALINGS = {
    "peak-to-peak": r"p(?:ea)?k?[-_ ]?(?:to|2|-)[-_ ]?p(?:ea)?k?|pk ?pk|pp",
    "peak": r"(?:0|zero)[-_ ](?:to[-_ ])?p(?:ea)?k?|peak|pk|spitze\w*",
    "rms": r"rms|eff(?:ektiv\w*)?",
}
_SCALING = re.compile(
    rf"(?i)[ ,_]*(?:(?<![a-z])|(?<=\bg)|(?<=/s))(?:({')|('.join(_SCALINGS.values())}))(?![a-z])"
)
_SCALING_SETTING = r"(?im)^\W*(?:\w+ )?(?:scal|detect|amplitude|units?|format)\w*(?: \w+)?\W.*"
_WINDOW_BANDWIDTHS = {"flat ?top": 3.77, "rect|uniform": 1.0, "hamming": 1.36}  # lines


def read_spectra(
    path: Path, machine: str, options: InputOptions, default_rpm: float | None, notes: list[str]
) -> Iterator[SpectrumRecord]:
    """Yield the spectra of `path`. An axis in orders falls back on `default_rpm`."""
    contents = read_contents(ReadRequest(path, Scratch(), options, False, reads_spectra=True))
    columns = [classify_column(_remove_scaling(item), options.columns) for item in contents.columns]
    axes = [item for item in columns if _is_axis(item)]
    signals = _select_amplitudes([item for item in columns if item not in axes], options)
    if not (axes and signals):
        raise build_spectrum_error(format_list(repr(item.label) for item in contents.columns))
    titles, used = _read_titles(path, options), {*axes, *signals}
    for number, signal in enumerate(signals, 1):
        index, name = columns.index(signal), options.sensor or sanitize_name(signal.name)
        peers = [item for item in columns if item.group == signal.group]
        # Of adjacent axes before the column, one in Hz or CPM is used.
        axis = min(
            (item for item in axes if item.values.length == signal.values.length),
            key=lambda item: (
                not (distance := index - columns.index(item)) > 0,
                sum(other in signals for other in columns[columns.index(item) : index]),
                _is_in_orders(item),
                abs(distance),
            ),
            default=None,
        )
        if axis is None:
            raise InputError(f"{signal.label!r} has no frequency axis of its own length")
        clocks, speeds = ([c for c in peers if c.role == role] for role in ("time", "speed"))
        used |= {*clocks, *speeds[:1]}
        unit, amplitudes, is_density = _read_amplitudes(signal, options)
        factor = 1.0 if is_density else _find_rms_factor(contents.columns[index], titles, notes)
        notes += [f"{signal.label!r} has no known unit, so no velocity. Give --unit"] * (
            unit == "raw"
        )
        positions = axis.values.read_all().astype(float)
        rows = np.flatnonzero(np.isfinite(positions + amplitudes))
        if not len(rows):
            raise InputError(f"{signal.label!r} has no value beside its axis")
        starts = np.flatnonzero(np.diff(positions[rows]) < 0) + 1
        for part_index, part in enumerate(np.split(rows, starts)):
            rpm = options.rpm or signal.metadata.rpm
            if speeds and not options.rpm and (speed := float(_read_cell(speeds[0], part[0]))) >= 0:
                rpm = speed
            first, step = _fit_axis(axis, positions[part] * _get_hertz(axis, rpm or default_rpm))
            lines = amplitudes[part] * (np.sqrt(HANN_BANDWIDTH * step) if is_density else factor)
            yield SpectrumRecord(
                machine,
                name or (f"ch{number}" if signals[1:] else "sensor"),
                _find_time(signal, clocks, part[0], options) or UNDATED + part_index,
                step,
                unit,
                *pack_samples(align_lines(lines, first, step), "f4", None),
                rpm=rpm,
                regime=options.regime or sanitize_name(signal.metadata.regime or "") or None,
                min_frequency=first if first > 2 * step else None,
            )
    unused = [repr(item.label) for item in columns if item not in used and not options.channels]
    notes += contents.notes + [f"not read as a spectrum: {format_list(unused)}"] * bool(unused)


def _remove_scaling(column: Column) -> Column:
    label, unit, shared_unit = (
        text and re.sub(r"\s*[(\[]\s*[)\]]|(?<=[(\[])[ ,]+", "", _SCALING.sub("", text)).strip(" _")
        for text in (column.label, column.metadata.unit, column.metadata.shared_unit)
    )
    metadata = replace(column.metadata, unit=unit or None, shared_unit=shared_unit or None)
    return replace(column, label=label or "", metadata=metadata)


def _is_axis(column: Column) -> bool:
    is_named = has_term(f"{column.label} {column.unit}", f"{FREQUENCY}|khz")
    if column.role != "frequency" or not is_named:
        return False
    steps = np.diff(column.read_head())
    return bool(np.count_nonzero(steps > 0) > 20 * np.count_nonzero(steps < 0))


def _is_in_orders(axis: Column) -> bool:
    if re.search("(?i)hz|cpm", f"{axis.label} {axis.unit}"):  # an X beside these is a direction
        return False
    return has_term(f"{axis.label} {axis.unit}".lower().replace("×", " x "), "orders?|x(rpm)?")


def _get_hertz(axis: Column, rpm: float | None) -> float:
    """Return the frequency in Hz that one unit of `axis` stands for."""
    if _is_in_orders(axis):
        if not rpm:
            raise InputError(f"the axis {axis.label!r} needs the speed", "Give it with --rpm.")
        return rpm / 60
    names = (name for name in FREQUENCY_CONVERSIONS if name.lower() in axis.label.lower())
    unit = axis.unit or max(names, key=len, default="Hz")
    if conversion := find_conversion(
        FREQUENCY_CONVERSIONS, normalize_unit(unit).replace("rpm", "cpm")
    ):
        return conversion.factor
    raise InputError(f"the axis {axis.label!r} is in {unit}", "Save it in Hz, CPM or orders.")


def _fit_axis(axis: Column, frequencies: Array) -> tuple[float, float]:
    """Return the first of `frequencies` and their spacing, in spite of their rounding."""
    indices = np.arange(len(frequencies))
    step = float(np.ptp(frequencies)) / max(len(frequencies) - 1, 1)
    if not np.abs(frequencies - frequencies[0] - step * indices).max() < 0.45 * step:
        fix = "Export every line of the spectrum, on a linear axis."
        raise InputError(
            f"the values of {axis.label!r} that have an amplitude are not evenly spaced", fix
        )
    return float(frequencies[0]), step


def _select_amplitudes(columns: list[Column], options: InputOptions) -> list[Column]:
    signals = [
        item
        for item in columns
        if item.role in ("signal", "frequency")
        and np.isfinite(item.read_head()).any()
        and not has_term(item.label, "phase|angle|coherence|real|imag.*|limit|alarm|baseline")
    ]
    signals = [item for item in signals if get_chunk_unit(item.unit)[0] != "raw"] or signals
    if requested := {name.casefold() for name in options.channels}:
        aliases = [{str(n), item.name.casefold()} for n, item in enumerate(signals, 1)]
        if unknown := requested.difference(*aliases):
            fix = f"Its channels are {format_list(item.name for item in signals)}."
            raise InputError(f"the file has no channel {min(unknown)!r}", fix)
        signals = [item for item, names in zip(signals, aliases, strict=True) if names & requested]
    if options.sensor and signals[1:]:
        cause = f"--sensor names one channel, but the file has {len(signals)}"
        raise InputError(cause, "Select one with --channel.")
    return signals


def _read_amplitudes(signal: Column, options: InputOptions) -> tuple[str, Array, bool]:
    """Return the record's unit, the amplitudes in it, and whether they are per √Hz."""
    text = signal.unit or find_unknown_unit(signal.label) or ""
    values = signal.values.read_all().astype(float) * (signal.metadata.scale or 1)
    if has_term(f"{signal.label} {text}".lower(), "[av]?db.*") or (values < 0).any():
        fix = "Export linear magnitudes, not decibels or the parts of complex numbers."
        raise InputError(f"the spectrum {signal.label!r} has no linear amplitudes", fix)
    base, is_density, root = re.findall(r"(.*?)(/(sqrt|√)?\(?hz\)?)?$", normalize_unit(text))[0]
    if is_density and not root:  # the square, as in g²/Hz or (m/s²)²/Hz, may be undecodable
        base, values = re.sub(r"\).?$|^([^/]+)[2\ufffd]$", r"\1", base), np.sqrt(values)
    unit, factor = get_chunk_unit(options.unit or (base if is_density else text))
    return unit, values * factor * options.scale, bool(is_density)


def _read_titles(path: Path, options: InputOptions) -> str:
    """Return the start of a table, whose settings may state the scaling and the window."""
    if detect_format(path) != "tabular":
        return ""
    from judder.recordings.table.sheets import open_sheets  # Arrow is slow to import

    with open_sheets(path, options.encoding, []) as sheets:
        return "".join(sheet.read(0, 8192).decode(errors="replace") for sheet in sheets)


def _find_rms_factor(column: Column, titles: str, notes: list[str]) -> float:
    """Return the factor from the amplitudes of `column` to RMS ones under a Hann window."""
    texts = column.label, column.metadata.unit, column.metadata.shared_unit
    match = _SCALING.search(
        " | ".join([*filter(None, texts), *re.findall(_SCALING_SETTING, titles)])
    )
    if match is None:
        notes.append("the amplitudes are taken as RMS. If they are peaks, give --scale 0.707")
    factor = RMS_FACTORS[list(_SCALINGS)[(match.lastindex or 0) - 1]] if match else 1.0
    for pattern, bandwidth in _WINDOW_BANDWIDTHS.items():
        if re.search(rf"(?im)^\W*window\w*(?: \w+)?\W+(?:{pattern})", titles):
            factor *= (HANN_BANDWIDTH / bandwidth) ** 0.5
    return factor


def _read_cell(column: Column, row: int) -> np.generic:
    """Return the value in `row`, or the last one of a shorter column, such as a scalar."""
    row = min(row, column.values.length - 1)
    cell: np.generic = column.values.read(row, row + 1)[0]
    return cell


def _find_time(signal: Column, clocks: list[Column], row: int, options: InputOptions) -> int | None:
    """Return the time from the columns of dates and times of day, or else from the header."""
    cells = {cell.dtype.kind: (cell, item) for item in clocks for cell in [_read_cell(item, row)]}
    time, column = signal.metadata.start, signal
    if "M" in cells and not np.isnat(cells["M"][0]):
        parts = (cells[kind][0].astype(f"{kind}8[ns]") for kind in "Mm" if kind in cells)
        time, column = sum(int(part.astype(np.int64)) for part in parts), cells["M"][1]
    elif cells:
        cell, column = next(iter(cells.values()))
        time = parse_epoch(float(cell)) or time if cell.dtype.kind in "fiu" else time
    if column.metadata.ambiguous_date and options.start is None:
        cause = f"in the date {column.metadata.ambiguous_date} either number could be the month"
        raise InputError(cause, "Give the start with --start.")
    if time is None or column.metadata.has_offset:
        return time
    zone = options.timezone or find_zone_name(column.label) or column.metadata.zone
    return time - get_utc_offset(time, zone)
