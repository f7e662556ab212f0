"""The shafts and forcing frequencies of a machine. Orders are multiples of the machine's `rpm`."""

from typing import Literal, NamedTuple

import msgspec

from judder.records.drivetrain import ComponentType
from judder.records.machine_settings import Band

DefectKind = Literal["outer_race", "inner_race", "roller", "cage"]
FrequencyKind = Literal[
    DefectKind,
    "shaft",
    "oil_whirl",
    "mesh",
    "tooth",
    "vane_pass",
    "belt",
    "twice_line",
    "pole_pass",
]
DEFECT_KINDS: tuple[DefectKind, ...] = ("outer_race", "inner_race", "roller", "cage")


class Shaft(NamedTuple):
    """Everything that turns at one speed, such as a motor and the pump that is coupled to it."""

    ratio: float  # its speed divided by the machine's
    tolerance: float = 0.0  # the relative uncertainty of `ratio`, as behind a belt
    components: tuple[str, ...] = ()  # those whose output it is, from the driver to the driven


class MountedBearing(NamedTuple):
    """A bearing and its position. It has no defect frequencies if its figures are unknown."""

    component: str | None
    part: str
    shaft: Shaft
    is_sleeve: bool
    sensors: tuple[str, ...]  # those that measure it; empty means all
    designation: str | None = None


class ForcingFrequency(NamedTuple):
    """A frequency at which a part excites the machine: `offset` + `order` × the machine's speed."""

    kind: FrequencyKind
    component: str | None  # None for a part that is not listed under `drivetrain`
    part: str  # the user's name for the bearing, gear or belt, or else a description of it
    shaft: Shaft
    order: float
    offset: float = 0.0  # Hz
    tolerance: float = 0.0  # relative; it includes the shaft's, but no speed error or roller slip
    sensors: tuple[str, ...] = ()  # those that measure it; empty means all
    sideband_orders: tuple[float, ...] = ()  # the spacings of its sidebands
    # Of teeth, vanes, rolling elements or poles; 0 if it is unknown.
    count: int = 0  # type: ignore[assignment]
    mesh_order: float = 0.0  # for a `tooth`, the order of its mesh
    is_estimate: bool = False  # whether it is estimated from a bearing's designation
    is_alternative: bool = False  # whether the estimate has one ball more or fewer than is likely

    def compute_hertz(self, rpm: float) -> float:
        """Return the frequency in Hz while the machine's speed is `rpm`."""
        return self.offset + self.order * rpm / 60


class Kinematics(msgspec.Struct, frozen=True, eq=False):
    """The compiled description of a machine, for one sensor.

    Instances compare and hash by identity, and equal descriptions share one instance.
    """

    shafts: tuple[Shaft, ...]  # the first has the ratio 1
    frequencies: tuple[ForcingFrequency, ...]  # those that the sensor measures
    unobserved_frequencies: tuple[ForcingFrequency, ...]  # those assigned to other sensors only
    bearings: tuple[MountedBearing, ...]  # those that the sensor measures
    bands: tuple[Band, ...]  # those that apply to the sensor
    component_types: dict[str, ComponentType]  # by name, from the driver to the driven
    sensor_component: str | None  # the component on which the sensor is mounted
    slowest_ratio: float  # the lowest `ratio` among `shafts`

    def get_output_shaft(self, component: str | None) -> Shaft:
        """Return the shaft with which `component` ends, or the first shaft for `None`."""
        matches = (shaft for shaft in reversed(self.shafts) if component in shaft.components)
        return next(matches, self.shafts[0])

    def select_frequencies(self, *kinds: FrequencyKind) -> list[ForcingFrequency]:
        """Return the frequencies of `kinds` that the sensor measures."""
        return [frequency for frequency in self.frequencies if frequency.kind in kinds]
