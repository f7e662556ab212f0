"""Signatures in the spectrum of a gear mesh: its harmonics, and their sidebands."""

import math
from statistics import median

from judder.pipeline.diagnosis.faults.evidence import Symptom, compute_support
from judder.pipeline.diagnosis.faults.locations import locate_parts
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.window import Window
from judder.pipeline.extract.component_lines import list_sideband_orders
from judder.pipeline.kinematics.model import ForcingFrequency
from judder_models.features.lines import MIN_LINE_SPACING
from judder_models.features.rectification import HIGH_FREQUENCY

_MIN_CONTRAST_DB = 4.0  # by which a symptom's lines must outgrow the mesh, which follows the load
_MIN_SIDEBAND_RATIO = 0.05  # of all sidebands together, to the mesh
_MIN_HARMONIC_RATIO = 0.3  # of the second and third harmonics together, to the mesh
# The amplitude of sidebands over that between them: if they have outgrown the floor, and if not.
_MIN_PROMINENCES = (1.3, 2.5)
_MIN_HARMONIC_PROMINENCE = 4.0  # of both harmonics together, over one of their sidebands
# Without a baseline, wear needs three things, of which sound gears may have any one: each harmonic
# at this ratio to the mesh, sidebands at this ratio to the second, and this share of all power.
_WORN_HARMONIC_RATIO, _WORN_SIDEBAND_RATIO, _WORN_FRACTION = 0.7, 0.08, 0.6
_MESH_TOLERANCE = 0.005  # between the mesh orders that two gears give


def find_mesh_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return `gear_wear` where the harmonics of a mesh have grown, or else `gear_tooth`.

    A damaged tooth raises the sidebands at its own rate, and leaves the harmonics as they were.
    """
    teeth, symptoms = segment.kinematics.select_frequencies("tooth"), []
    for mesh in segment.kinematics.select_frequencies("mesh"):
        gears = [row for row in teeth if abs(row.mesh_order / mesh.order - 1) <= _MESH_TOLERANCE]
        if gears and (
            symptom := _find_wear(segment, window, mesh, gears)
            or _find_sideband_growth(segment, window, mesh, gears)
        ):
            symptoms.append(symptom)
    return symptoms


def measure_mesh_levels(segment: Segment, gear: ForcingFrequency) -> list[float]:
    """Return the RMS of the first three harmonics of the mesh of `gear`."""
    frequency = segment.get_frequency(gear) / gear.order * gear.mesh_order
    return [segment.measure_line(number * frequency, 0.001) for number in (1, 2, 3)]


def measure_sideband_level(segment: Segment, gear: ForcingFrequency, shift: float = 0.0) -> float:
    """Return the median RMS of the sidebands of `gear`, moved by `shift` times their spacing.

    The median ignores the few lines that coincide with the sidebands of another gear.
    """
    spacing = segment.get_frequency(gear)
    orders = sorted(list_sideband_orders(gear), key=lambda order: abs(order - gear.mesh_order))
    if not orders or spacing < MIN_LINE_SPACING * segment.resolution:
        return 0.0
    return median(
        segment.measure_line((order / gear.order + shift) * spacing) for order in orders[:6]
    )


def _find_wear(
    segment: Segment, window: Window, mesh: ForcingFrequency, gears: list[ForcingFrequency]
) -> Symptom | None:
    growth, thresholds = window.growth, window.thresholds
    first, *harmonics = measure_mesh_levels(segment, gears[0])
    level, rise = math.hypot(*harmonics), growth.get_rise("mesh_harmonics", mesh)
    ratio = level / max(first, 1e-3 * level, 1e-30)
    contrast = rise - max(0.0, growth.get_rise("mesh", mesh)) - _MIN_CONTRAST_DB
    excess = growth.get_excess("mesh_harmonics", mesh) - thresholds.mesh_growth_db
    margin = min(excess, contrast) / 2 if excess > 0 else 0.0
    frequency = segment.get_frequency(mesh)
    spacing = max(frequency / mesh.order * mesh.sideband_orders[0], 2 * segment.resolution)
    sidebands = median(
        segment.measure_line(number * frequency + side * spacing)
        for number in (2, 3)
        for side in (-3, -2, 2, 3)
    )
    if (
        margin <= 0
        and segment.unit == "g"
        and min(harmonics) > _WORN_HARMONIC_RATIO * first
        and sidebands > _WORN_SIDEBAND_RATIO * harmonics[0]
        and first**2 + level**2 + 12 * sidebands**2 > _WORN_FRACTION * segment.power.sum()
    ):
        margin, rise = 2 * math.log2(level / thresholds.worn_mesh_level), 0.0
    # Impacts and noise raise the bins of the harmonics too, but no more than those around them.
    if not (
        margin > 0 and ratio > _MIN_HARMONIC_RATIO and level > _MIN_HARMONIC_PROMINENCE * sidebands
    ):
        return None
    figures = {"hertz": frequency, "ratio": ratio, "rise": rise}
    support = compute_support(margin, segment.revolutions, thresholds)
    location = locate_parts(segment.kinematics, [mesh])
    return Symptom("gear_wear", mesh.order, support, level, figures, *location)


def _find_sideband_growth(
    segment: Segment, window: Window, mesh: ForcingFrequency, gears: list[ForcingFrequency]
) -> Symptom | None:
    growth, thresholds = window.growth, window.thresholds
    mesh_rise = min(growth.get_rise("mesh", mesh), growth.get_rise("mesh_harmonics", mesh))
    min_level = _MIN_SIDEBAND_RATIO * measure_mesh_levels(segment, gears[0])[0] / math.sqrt(6)
    is_high = segment.get_frequency(mesh) > HIGH_FREQUENCY
    floor_rise, candidates = growth.get_rise("floor_high" if is_high else "floor_mid"), []
    for gear in gears:
        rise = growth.get_rise("sidebands", gear)
        contrast = rise - max(0.0, mesh_rise) - _MIN_CONTRAST_DB
        margin = min(growth.get_excess("sidebands", gear) - thresholds.mesh_growth_db, contrast) / 2
        if not (margin > 0 and rise > growth.get_rise("mesh", mesh)):
            continue
        # A raised floor fills the sidebands' bins too, and those between them as much.
        prominence = _MIN_PROMINENCES[not rise - floor_rise > _MIN_CONTRAST_DB]
        level = measure_sideband_level(segment, gear)
        if level > max(min_level, prominence * measure_sideband_level(segment, gear, 0.5)):
            candidates.append((level, margin, rise, gear))
    if not candidates:
        return None
    level, margin, rise, gear = max(candidates, key=lambda candidate: candidate[0])
    support = compute_support(margin, segment.revolutions, thresholds)
    figures = {"hertz": segment.get_frequency(gear), "rise": rise, "teeth": gear.count}
    location = locate_parts(segment.kinematics, [gear])
    return Symptom("gear_tooth", gear.order, support, level, figures, *location)
