"""The indicators of a sensor's components and bands: their names, limits and measurement."""

import math
import re
import zlib
from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np

from judder.pipeline.extract.component_lines import LineGroup, iter_line_groups
from judder.pipeline.extract.indicators import Indicator, IndicatorSet, WaveformBlock
from judder.pipeline.extract.speed import list_anchor_orders
from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.kinematics.model import ForcingFrequency, Kinematics
from judder.pipeline.policy import POLICY, Limit
from judder.records.machine_settings import Band, MachineSettings
from judder.records.results import Row
from judder.records.units import MM_S2_PER_G
from judder_models.arrays import FloatArray
from judder_models.features.lines import LINE, measure_lines
from judder_models.features.rectification import compute_envelopes
from judder_models.features.spectra import compute_power_spectra

# By quantity: its derivative of displacement, its unit, and that unit in mm, mm/s or mm/s² RMS.
_QUANTITIES = {
    "displacement": (0, "µm", 1e-3 / math.sqrt(8)),  # peak to peak
    "velocity": (1, "mm/s", 1.0),
    "acceleration": (2, "g", MM_S2_PER_G),
    "envelope": (2, "g", MM_S2_PER_G),
}
# By the unit of a signal: its derivative of displacement, and that unit in mm, mm/s or mm/s².
SIGNAL_QUANTITIES = {
    "um": (0, 1e-3),
    "mm/s": (1, 1.0),
    "g": (2, MM_S2_PER_G),
    "raw": (2, MM_S2_PER_G),
}
# A line of a component holds little of the power, and follows the load more than the RMS does.
_COMPONENT_RISE_LIMIT = Limit(10, 20)
# By unit, the amplitude below which the change of a line is of no consequence.
_NEGLIGIBLE_AMPLITUDES = {"mm/s": 0.1, "g": 0.001}
_RESERVED_NAMES = frozenset({*Row.__struct_fields__, "due", "run"})


def select_indicators(
    settings: MachineSettings, sensor: str, additional: tuple[Indicator, ...]
) -> IndicatorSet:
    """Return the cached indicators of `sensor`: those of `additional` that apply, and its own."""
    if not (additional or settings.has_parts or settings.bands or settings.vanes):
        return IndicatorSet.EMPTY
    if additional:
        additional = tuple(row for row in additional if row.applies_to(settings))
    return _build_indicator_set(get_kinematics(settings, sensor), settings.kind, additional)


@lru_cache(maxsize=16_384)
def _build_indicator_set(
    kinematics: Kinematics, kind: str, additional: tuple[Indicator, ...]
) -> IndicatorSet:
    """On a machine tool, the cut determines every line, so only the user's bands are monitored."""
    groups = [
        group
        for group in iter_line_groups(kinematics)
        if kind == "rotating" or isinstance(group.source, Band)
    ]
    indicators, used_names = list(additional), set(_RESERVED_NAMES)
    measure = _LineMeter(groups, kinematics).measure
    for group in groups:
        name = stem = _build_name(group)
        for number in range(2, len(used_names) + 2):
            name = f"{stem}_{number}" if name in used_names else name
        used_names.add(name)
        unit = _QUANTITIES[group.quantity][1]
        indicator = Indicator(
            name,
            unit,
            measure,
            _COMPONENT_RISE_LIMIT,
            negligible_amplitude=_NEGLIGIBLE_AMPLITUDES.get(unit, 0.0),
            checksum=zlib.crc32(msgspec.msgpack.encode((group.quantity, group.lines))),
            source=(group.label, group.source),
            is_component=not isinstance(group.source, Band),
        )
        if isinstance(group.source, Band):
            indicator = _apply_band_limits(indicator, group.source)
        indicators.append(indicator)
    return IndicatorSet(indicators) if indicators else IndicatorSet.EMPTY


def _build_name(group: LineGroup) -> str:
    """Return the component, the part and the label as lowercase words, joined by underscores."""
    source, words = group.source, [group.label]
    if isinstance(source, Band):
        words = ["band", source.name]
    elif isinstance(source, ForcingFrequency):
        is_unnamed_shaft = source.kind == "shaft" and not source.component
        part = f"shaft {source.order:.3g}" if is_unnamed_shaft else source.part
        words = [*dict.fromkeys(filter(None, (source.component, part))), group.label]
    return "_".join(re.findall(r"[^\W_]+", " ".join(words).lower()))


def _apply_band_limits(indicator: Indicator, band: Band) -> Indicator:
    """Give `indicator` the limits of `band`, or without any the relative limits of a band."""
    if not (band.watch or band.alarm):
        return msgspec.structs.replace(indicator, rise_limit=POLICY.band, negligible_amplitude=0.0)
    alarm = band.alarm or math.inf
    urgent = POLICY.fixed_urgent_factor * alarm
    limit = Limit(band.watch or math.inf, alarm, urgent, POLICY.fixed_clear_fraction)
    return msgspec.structs.replace(indicator, rise_limit=Limit(), limit=limit)


class _LineMeter:
    """The tables with which one call of a kernel measures all `groups` of a block."""

    def __init__(self, groups: Sequence[LineGroup], kinematics: Kinematics) -> None:
        # Shafts with the same tolerance are geared to each other, and a belt separates the others.
        tolerances = sorted({shaft.tolerance for shaft in kinematics.shafts})
        orders = [list_anchor_orders(kinematics, tolerance) for tolerance in tolerances]
        width = max(map(len, orders))
        self._anchors = np.array([[*row, *[0.0] * (width - len(row))] for row in orders])
        self._tolerances = 1.5 * np.array(tolerances)
        rows = []
        for column, group in enumerate(groups):
            source, derivative = group.source, _QUANTITIES[group.quantity][0]
            tolerance = source.shaft.tolerance if isinstance(source, ForcingFrequency) else 0.0
            flags = group.quantity == "envelope", group.is_floor
            rows += [
                (column, tolerances.index(tolerance), derivative, *flags, *line)
                for line in group.lines
            ]
        self._lines = np.array(rows, LINE)
        self._needs_envelope = bool(self._lines["is_envelope"].any())
        self._units = np.array([_QUANTITIES[group.quantity][2] for group in groups])

    def measure(self, block: WaveformBlock) -> FloatArray:
        """Return the amplitudes, with the shape (window_count, group_count)."""
        count, length = block.samples.shape
        derivative, scale = SIGNAL_QUANTITIES.get(block.unit, (2, math.nan))
        envelope_power, envelope_spacing = np.zeros((count, 0), np.float32), 1.0
        if self._needs_envelope and derivative == 2 and not math.isnan(block.samples.item(0)):
            envelopes, envelope_rate = compute_envelopes(
                block.samples, block.line_spacing.item(0) * length
            )
            envelope_power = compute_power_spectra(envelopes)
            envelope_spacing = envelope_rate / envelopes.shape[1]
        amplitudes: FloatArray = measure_lines(
            block.power, block.line_spacing.item(0), envelope_power, envelope_spacing,
            block.rpm / 60, derivative, self._lines, self._anchors, self._tolerances,
        )  # fmt: skip
        amplitudes *= scale / self._units
        return amplitudes
