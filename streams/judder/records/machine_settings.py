"""The settings that a plant file can give for a machine. The field names are the file's keys."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec

from judder.records.display_units import DisplayUnits, UnitSystem
from judder.records.drivetrain import (
    MAX_COMPONENTS,
    Bearing,
    Component,
    PositiveFloat,
    VaneCount,
    check_belt_length,
)
from judder.records.literals import Criticality, Sensitivity

NonNegativeFloat = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Celsius = Annotated[float, msgspec.Meta(ge=-273, le=2000)]
IsoClass = Literal[
    "small", "medium-rigid", "medium-flexible", "large-rigid", "large-flexible",
    "pump", "pump-large", "pump-critical", "pump-critical-large", "fan-rigid", "fan-flexible",
    "none",  # no standard applies, as for a reciprocating machine
]  # fmt: skip
BandQuantity = Literal["velocity", "acceleration", "displacement", "envelope"]
MIN_BASELINE_WINDOWS = 30
MAX_BANDS = 32


class Gear(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A gear wheel."""

    teeth: Annotated[int, msgspec.Meta(ge=3, le=10_000)]
    name: str = "gear"
    ratio: PositiveFloat = 1.0  # speed of its shaft divided by the machine's rpm
    sensors: tuple[str, ...] = ()  # the sensors that measure it; empty means all


class Belt(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A belt drive. Its length and the pitch diameters of its pulleys may be in any one unit."""

    length: PositiveFloat
    pulley_diameter: PositiveFloat
    other_pulley_diameter: PositiveFloat | None = None
    name: str = "belt"
    ratio: PositiveFloat = 1.0  # speed of the first pulley divided by the machine's rpm

    def __post_init__(self) -> None:
        check_belt_length(self.length, max(self.pulley_diameter, self.other_pulley_diameter or 0))


class Band(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A range of the spectrum whose level is monitored. Without limits, it has only a baseline."""

    name: str
    order_range: tuple[NonNegativeFloat, PositiveFloat] | None = None  # of the machine's rpm
    frequency_range: tuple[NonNegativeFloat, PositiveFloat] | None = None  # Hz
    quantity: BandQuantity = "velocity"
    watch: PositiveFloat | None = None  # mm/s RMS, g RMS, or µm peak to peak
    alarm: PositiveFloat | None = None
    sensors: tuple[str, ...] = ()  # the sensors to which it applies; empty means all

    def __post_init__(self) -> None:
        bounds = self.order_range or self.frequency_range
        if bounds is None or (self.order_range and self.frequency_range):
            raise ValueError("a band needs either `order_range` or `frequency_range`")
        if bounds[0] >= bounds[1]:
            key = "order_range" if self.order_range else "frequency_range"
            raise ValueError(f"`{key}` must ascend, got {bounds[0]:g} and {bounds[1]:g}")
        if self.watch and self.alarm and self.watch > self.alarm:
            raise ValueError(f"`watch` is above `alarm`: {self.watch:g} > {self.alarm:g}")


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Absolute limits that the plant sets. They replace those of the ISO standards."""

    velocity_watch: PositiveFloat | None = None  # mm/s
    velocity_alarm: PositiveFloat | None = None
    rms_watch: PositiveFloat | None = None  # in the row's unit
    rms_alarm: PositiveFloat | None = None
    temperature_watch: Celsius | None = None
    temperature_alarm: Celsius | None = None
    wear_watch: PositiveFloat | None = None  # per cent above the level of a fresh tool
    wear_alarm: PositiveFloat | None = None
    displacement_watch: PositiveFloat | None = None  # µm peak to peak
    displacement_alarm: PositiveFloat | None = None


class SensorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of one sensor, which override those of its machine."""

    limits: Limits = Limits()
    sensitivity: Sensitivity | None = None
    direction: Literal["radial", "axial"] = "radial"
    component: str | None = None  # the name of the component on which it is mounted
    iso_class: IsoClass | None = None


class MachineSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of one machine."""

    type: str | None = None  # the name of a `[types.NAME]` table
    site: str | None = None
    line: str | None = None
    kind: Literal["rotating", "cutting"] = "rotating"
    rpm: PositiveFloat | None = None  # nameplate speed, for records that have no `rpm`
    iso_class: IsoClass | None = None
    bearings: tuple[Bearing, ...] = ()
    gears: tuple[Gear, ...] = ()
    limits: Limits = Limits()
    idle_below: NonNegativeFloat | None = None  # RMS, in the row's unit
    baseline: int | str | None = None  # a window count, or a duration such as "3d"
    sensitivity: Sensitivity = "normal"
    sensors: dict[str, SensorSettings] = {}
    rpm_range: tuple[PositiveFloat, PositiveFloat] | None = None  # from `rpm = [low, high]`
    pulses_per_turn: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1  # of the tachometer
    vanes: VaneCount | None = None
    belts: tuple[Belt, ...] = ()
    label: str | None = None  # display name; gateways send the name of the machine's table
    criticality: Criticality = "normal"
    drivetrain: Annotated[tuple[Component, ...], msgspec.Meta(max_length=MAX_COMPONENTS)] = ()
    bands: Annotated[tuple[Band, ...], msgspec.Meta(max_length=MAX_BANDS)] = ()
    display_units: UnitSystem = "metric"  # of notices and reports; a bare number is always metric

    @property
    def has_parts(self) -> bool:
        """Whether it describes a drivetrain, bearings, gears or belts."""
        return bool(self.drivetrain or self.bearings or self.gears or self.belts)

    @property
    def speed_range(self) -> tuple[float, float] | None:
        """The lowest and the highest declared rpm, which are equal at a fixed speed."""
        return self.rpm_range or ((self.rpm, self.rpm) if self.rpm else None)

    def get_display_units(self) -> DisplayUnits:
        return DisplayUnits(self.display_units)

    def get_limits(self, sensor: str) -> Limits:
        """Return the limits of `sensor`, with the machine's for each limit that it does not set."""
        overrides = self.sensors.get(sensor)
        return self.limits if overrides is None else _merge_limits(self.limits, overrides.limits)

    def get_sensitivity(self, sensor: str) -> Sensitivity:
        """Return the sensitivity of `sensor`, or the machine's if it has none."""
        overrides = self.sensors.get(sensor)
        return (overrides and overrides.sensitivity) or self.sensitivity


@lru_cache(maxsize=4096)
def _merge_limits(defaults: Limits, overrides: Limits) -> Limits:
    pairs = zip(msgspec.structs.astuple(defaults), msgspec.structs.astuple(overrides), strict=True)
    return Limits(*(default if override is None else override for default, override in pairs))
