"""A machine's forcing frequencies at its lowest and its highest declared speed."""

from typing import NamedTuple

from judder.pipeline.kinematics import compile_machine_kinematics
from judder.records.machine_settings import MachineSettings
from judder.reports.frequency_markers import list_frequency_markers


class FrequencyRow(NamedTuple):
    """One line of the spectrum."""

    label: str
    order: float  # at the highest speed
    frequencies: list[float]  # in Hz, at each speed
    tolerance: float  # relative


class FrequencyTable(NamedTuple):
    """The lines of one machine."""

    speeds: list[float]  # in rpm: none, a fixed speed, or the two ends of a range
    rows: list[FrequencyRow]


def build_frequency_table(settings: MachineSettings) -> FrequencyTable:
    kinematics = compile_machine_kinematics(settings)
    speeds = list(dict.fromkeys(settings.speed_range or ()))
    markers_by_speed = [list_frequency_markers(kinematics, rpm) for rpm in speeds or [0.0]]
    rows = []
    for markers in zip(*markers_by_speed, strict=True):
        hertz = [marker.order * rpm / 60 for marker, rpm in zip(markers, speeds, strict=False)]
        last = markers[-1]
        rows.append(FrequencyRow(last.label, last.order, hertz, last.tolerance))
    return FrequencyTable(speeds, rows)


def format_frequency(number: float) -> str:
    """Format an order or a frequency with at least four significant digits."""
    return f"{number:.4g}" if number < 9999.5 else f"{number:.0f}"
