"""The spectral lines that make up each indicator of a machine's components."""

from collections.abc import Iterator
from math import inf
from typing import Literal, NamedTuple

from judder.pipeline.kinematics.model import ForcingFrequency, Kinematics
from judder.records.machine_settings import Band
from judder_models.features.rectification import HIGH_FREQUENCY

type Quantity = Literal["displacement", "velocity", "acceleration", "envelope"]

MID_FREQUENCY = 500.0  # Hz; the floor of cavitation begins here, and that of friction higher up
_LOW_FREQUENCIES = (100.0, 400.0)  # Hz; a load raises this floor too
# The first sidebands are left out, because the runout of a sound gear causes them too.
SIDEBAND_NUMBERS = (-6, -5, -4, -3, -2, 2, 3, 4, 5, 6)
DEFECT_LABELS = {"outer_race": "bpfo", "inner_race": "bpfi", "roller": "bsf", "cage": "ftf"}
_SLIP_TOLERANCE = 0.02  # of a rolling element
_SPEED_TOLERANCE = 0.005  # of a speed that is fitted to the window's tones
_MAX_FREQUENCY = 1e9  # Hz


class Line(NamedTuple):
    """A frequency range, with the fields of `judder_models.features.lines.LINE`."""

    order: float
    offset: float = 0.0
    width_order: float = 0.0
    width_offset: float = 0.0
    width_bins: float = 1.5
    spacing_order: float = 0.0
    spacing_offset: float = inf


class LineGroup(NamedTuple):
    """The definition of one indicator, which is the RMS of all its `lines`."""

    label: str  # the last part of its name
    source: ForcingFrequency | Band | None
    quantity: Quantity
    lines: tuple[Line, ...]
    is_floor: bool = False


def iter_line_groups(kinematics: Kinematics) -> Iterator[LineGroup]:
    """Yield the indicators of a sensor. The first shaft's orders are standard indicators."""
    for band in kinematics.bands:
        yield LineGroup("", band, band.quantity, (_build_band_line(band),))
    for frequency in kinematics.frequencies:
        if not frequency.is_alternative:
            yield from _iter_frequency_groups(frequency)
    if kinematics.component_types or kinematics.bearings or len(kinematics.frequencies) > 1:
        floors = {
            "floor_low": _LOW_FREQUENCIES,
            "floor_mid": (MID_FREQUENCY, HIGH_FREQUENCY),
            "floor_high": (HIGH_FREQUENCY, _MAX_FREQUENCY),
        }
        for label, bounds in floors.items():
            line = _build_band_line(Band(label, frequency_range=bounds))
            yield LineGroup(label, None, "acceleration", (line,), is_floor=True)


def list_sideband_orders(tooth: ForcingFrequency) -> list[float]:
    """Return the orders of the mesh's sidebands that a damaged `tooth` causes."""
    numbers = (-3, -2, -1, 1, 2, 3) if tooth.sideband_orders else SIDEBAND_NUMBERS  # planetary
    offsets = (number * tooth.order for number in numbers)
    return [tooth.mesh_order + offset for offset in offsets if abs(offset) < tooth.mesh_order / 2]


def _iter_frequency_groups(source: ForcingFrequency) -> Iterator[LineGroup]:
    order = source.order
    # The speed of a shaft behind a belt is fitted separately, which takes up the belt's tolerance.
    tolerance = source.tolerance - source.shaft.tolerance + _SPEED_TOLERANCE

    def build_harmonics(*numbers: int, tolerance: float = tolerance) -> tuple[Line, ...]:
        return tuple(
            Line(k * order, 0, k * order * tolerance, spacing_order=order, spacing_offset=0)
            for k in numbers
        )

    match source.kind:
        case "shaft" if order != 1:
            for number in (1, 2, 3):
                yield LineGroup(f"{number}x", source, "velocity", build_harmonics(number))
        case "outer_race" | "inner_race" | "roller" | "cage":
            lines = build_harmonics(1, 2, 3, tolerance=tolerance + _SLIP_TOLERANCE)
            yield LineGroup(DEFECT_LABELS[source.kind], source, "envelope", lines)
        case "oil_whirl":
            yield LineGroup("whirl", source, "velocity", build_harmonics(1))
        case "vane_pass":
            yield LineGroup("vane_pass", source, "velocity", build_harmonics(1, 2, 3))
        case "belt":
            yield LineGroup("belt_pass", source, "velocity", build_harmonics(1, 2, 3, 4))
        case "mesh":
            yield LineGroup("mesh", source, "acceleration", build_harmonics(1, tolerance=0.002))
            harmonics = build_harmonics(2, 3, tolerance=0.002)
            yield LineGroup("mesh_harmonics", source, "acceleration", harmonics)
        case "tooth" if orders := list_sideband_orders(source):
            lines = tuple(Line(line, 0, 0, 0, 1.25, order, 0) for line in orders)
            yield LineGroup("sidebands", source, "acceleration", lines)
        case "twice_line":
            line = Line(order, source.offset, order * tolerance, 0.002 * source.offset)
            yield LineGroup("twice_line", source, "velocity", (line,))
        case "pole_pass":
            yield LineGroup("pole_pass", source, "velocity", _build_pole_pass_lines(source))


def _build_pole_pass_lines(source: ForcingFrequency) -> tuple[Line, ...]:
    """Return the sidebands of 1× to 3×. On an inverter they cover all but the smallest slips."""
    order, offset = source.order, source.offset
    width_order, spacing_order = (0.0, order) if offset else (0.7 * order, 0.3 * order)
    return tuple(
        Line(number + side * order, side * offset, width_order, 0, 0.7, spacing_order, offset)
        for number in (1, 2, 3)
        for side in (-1, 1)
    )


def _build_band_line(band: Band) -> Line:
    """Return the range of `band`, widened by one bin so that it includes a tone at its edge."""
    low, high = band.order_range or band.frequency_range or (0, 0)
    centre, half_width = (low + high) / 2, (high - low) / 2
    if band.order_range:
        return Line(centre, 0, half_width, 0, 1)
    return Line(0, centre, 0, half_width, 1)
