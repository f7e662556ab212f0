"""The indicators of a machine's components and bands, with the titles that people read."""

from collections.abc import Iterable
from typing import NamedTuple, cast

from judder.pipeline.extract.component_indicators import select_indicators
from judder.pipeline.extract.component_lines import DEFECT_LABELS
from judder.pipeline.extract.indicators import Indicator
from judder.pipeline.kinematics.model import DEFECT_KINDS, ForcingFrequency
from judder.records.machine_settings import Band, MachineSettings
from judder.text import capitalize_first

# By label.
_TITLES = {
    "bpfo": "outer race (BPFO)",
    "bpfi": "inner race (BPFI)",
    "bsf": "rolling elements (2×BSF)",
    "ftf": "cage (FTF)",
    "whirl": "oil whirl",
    "twice_line": "twice line frequency",
    "pole_pass": "pole-pass sidebands",
    "floor_low": "noise floor, low",
    "floor_mid": "noise floor, middle",
    "floor_high": "noise floor, high",
    **{f"{number}x": f"velocity at {number}×" for number in (1, 2, 3)},
}
# By fault, the label of the indicator that shows it best.
_EVIDENCE_LABELS = {
    **DEFECT_LABELS,
    "oil_whirl": "whirl",
    "gear_tooth": "sidebands",
    "gear_wear": "mesh_harmonics",
    "vane_pass": "vane_pass",
    "belt": "belt_pass",
    "rotor_bar": "pole_pass",
    "electrical": "twice_line",
    "unbalance": "1x",
    "misalignment": "2x",
}
_BEARING_KINDS = (*DEFECT_KINDS, "oil_whirl")


class ComponentMetric(NamedTuple):
    """One indicator, and the part that it describes."""

    name: str  # the column of the rows
    label: str  # the last part of `name`; empty for a band
    unit: str
    source: ForcingFrequency | Band | None  # None for a noise floor or the first shaft

    @property
    def title(self) -> str:
        """The title without the component and the part."""
        if isinstance(self.source, Band):
            return f"band {self.source.name}"
        return _TITLES.get(self.label, self.label.replace("_", " "))

    @property
    def frequency(self) -> ForcingFrequency | None:
        return self.source if isinstance(self.source, ForcingFrequency) else None

    @property
    def scaled_unit(self) -> str:
        """``unit`` with the scale of the amplitude."""
        return f"{self.unit} {'p-p' if self.unit == 'µm' else 'RMS'}"

    @property
    def is_envelope(self) -> bool:
        if isinstance(self.source, Band):
            return self.source.quantity == "envelope"
        return self.source is not None and self.source.kind in DEFECT_KINDS

    @property
    def full_title(self) -> str:
        """The title with its component and part, such as `Fan, bearing DE: cage (FTF)`."""
        frequency = self.frequency
        names = [frequency.component, format_part(frequency)] if frequency else []
        owner = ", ".join(dict.fromkeys(filter(None, names)))
        return capitalize_first(f"{owner}: {self.title}" if owner else self.title)

    def is_evidence_of(self, fault: str | None) -> bool:
        return self.label == _EVIDENCE_LABELS.get(fault or "")


def describe_component_metrics(
    settings: MachineSettings, sensors: Iterable[str]
) -> dict[str, ComponentMetric]:
    """Return the indicators that any of ``sensors`` measures, by name."""
    return {
        indicator.name: _describe_indicator(indicator)
        for sensor in sensors
        for indicator in select_indicators(settings, sensor, ())
    }


def list_first_shaft_metrics() -> list[ComponentMetric]:
    """Return the orders of the first shaft, which are standard columns of the rows."""
    return [ComponentMetric(f"order_{number}", f"{number}x", "mm/s", None) for number in (1, 2, 3)]


def format_bearing(name: str) -> str:
    return name if "bearing" in name.lower() else f"bearing {name}"


def format_part(frequency: ForcingFrequency) -> str:
    """Return the name of the part that excites ``frequency``, which may be its component's."""
    if frequency.kind in _BEARING_KINDS:
        return format_bearing(frequency.part)
    if frequency.kind == "shaft" and not frequency.component:
        return f"shaft at {frequency.order:.3g} times the speed"
    return frequency.part


def _describe_indicator(indicator: Indicator) -> ComponentMetric:
    label, source = cast(tuple[str, ForcingFrequency | Band | None], indicator.source)
    return ComponentMetric(indicator.name, label, indicator.unit, source)
