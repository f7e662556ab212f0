"""The components under a plant file's key `drivetrain`. The field names are the file's keys."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, cast

import msgspec

PositiveFloat = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
ToothCount = Annotated[int, msgspec.Meta(ge=1, le=10_000)]  # a worm has as few as 1
VaneCount = Annotated[int, msgspec.Meta(ge=1, le=1000)]
ComponentType = Literal["motor", "belt", "gear_stage", "planetary", "pump", "fan", "shaft"]
MAX_COMPONENTS = 32
# Profile shift lets a ring gear differ from sun + 2 × planet by a few teeth.
_MAX_RING_TOOTH_DEVIATION = 4


class Bearing(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A bearing, described by its geometry, its defect frequencies, its designation or its type.

    The diameters may be in any one unit. The frequencies are in orders of the bearing's shaft.
    """

    name: str = "bearing"
    rollers: Annotated[int, msgspec.Meta(ge=3, le=1000)] | None = None  # rolling element count
    roller_diameter: PositiveFloat | None = None
    pitch_diameter: PositiveFloat | None = None
    contact_angle: Annotated[float, msgspec.Meta(ge=0, le=90)] = 0.0  # degrees
    bpfo: PositiveFloat | None = None  # ball pass frequency of the outer race
    bpfi: PositiveFloat | None = None  # ball pass frequency of the inner race
    bsf: PositiveFloat | None = None  # ball spin frequency
    ftf: PositiveFloat | None = None  # fundamental train (cage) frequency
    ratio: PositiveFloat = 1.0  # speed of its shaft divided by the machine's rpm
    sensors: tuple[str, ...] = ()  # the sensors that measure it; empty means all
    designation: str | None = None
    type: Literal["rolling", "sleeve"] | None = None  # None means rolling

    def __post_init__(self) -> None:
        geometry = {
            "rollers": self.rollers,
            "roller_diameter": self.roller_diameter,
            "pitch_diameter": self.pitch_diameter,
        }
        missing_keys = [key for key, value in geometry.items() if value is None]
        if self.type == "sleeve" and (self.has_figures or self.rollers):
            raise ValueError("a sleeve bearing has no rollers and no defect frequencies")
        has_diameter = self.roller_diameter or self.pitch_diameter
        is_partial = has_diameter or (self.rollers and not self.designation)
        if missing_keys and (is_partial or not (self.has_figures or self.designation or self.type)):
            raise ValueError(
                f"a bearing needs `{'`, `'.join(missing_keys)}`, or only `bpfo` and `bpfi`, "
                'or a `designation`, or `type = "sleeve"`'
            )
        if (self.roller_diameter or 0) >= (self.pitch_diameter or 1):
            raise ValueError(
                "`roller_diameter` must be less than `pitch_diameter`, "
                f"got {self.roller_diameter} and {self.pitch_diameter}"
            )

    @property
    def has_figures(self) -> bool:
        """Whether it has a geometry or a defect frequency, and so needs no estimate."""
        return bool(self.pitch_diameter or self.bpfo or self.bpfi or self.bsf or self.ftf)


class _Component(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="type"):
    name: str | None = None  # `list_component_names` gives the default
    bearings: tuple[Bearing, ...] = ()  # they turn with its output shaft

    @property
    def type(self) -> ComponentType:
        return cast(ComponentType, self.__struct_config__.tag)

    @property
    def speed_ratio(self) -> float:
        """The speed of its output shaft divided by that of its input shaft."""
        return 1.0


class Motor(_Component, frozen=True, tag="motor"):
    """An induction or synchronous motor."""

    poles: Annotated[int, msgspec.Meta(ge=2, le=200)] | None = None
    line_frequency: Annotated[float, msgspec.Meta(ge=1, le=1000)] | None = None  # Hz
    inverter: bool | None = None  # None leaves it to be inferred from the speed

    def __post_init__(self) -> None:
        if self.poles and self.poles % 2:
            raise ValueError(f"`poles` counts poles, not pairs, and must be even; got {self.poles}")


class BeltDrive(_Component, frozen=True, tag="belt", kw_only=True):
    """A belt on two pulleys. Its length and their pitch diameters may be in any one unit."""

    pulley_diameters: tuple[PositiveFloat, PositiveFloat]  # driver, driven
    length: PositiveFloat | None = None

    def __post_init__(self) -> None:
        if self.length is not None:
            check_belt_length(self.length, max(self.pulley_diameters))

    @property
    def speed_ratio(self) -> float:
        return self.pulley_diameters[0] / self.pulley_diameters[1]


class GearStage(_Component, frozen=True, tag="gear_stage"):
    """A pair of gears in mesh, or a gearbox of which only the nameplate's ratio is known."""

    teeth: tuple[ToothCount, ToothCount] | None = None  # driver, driven
    reduction: PositiveFloat | None = None  # the input speed divided by the output speed

    def __post_init__(self) -> None:
        if (self.teeth is None) == (self.reduction is None):
            raise ValueError("a gear stage needs either `teeth` or `reduction`")

    @property
    def speed_ratio(self) -> float:
        return self.teeth[0] / self.teeth[1] if self.teeth else 1 / (self.reduction or 1)


class PlanetaryStage(_Component, frozen=True, tag="planetary"):
    """A planetary stage whose sun drives, whose ring is fixed and whose carrier is the output."""

    sun_teeth: ToothCount | None = None
    planet_teeth: ToothCount | None = None
    ring_teeth: ToothCount | None = None
    planet_count: Annotated[int, msgspec.Meta(ge=1, le=24)] | None = None

    def __post_init__(self) -> None:
        if (self.sun_teeth, self.planet_teeth, self.ring_teeth).count(None) > 1:
            raise ValueError("at least two of `sun_teeth`, `planet_teeth`, `ring_teeth` are needed")
        sun, planet, ring = self.tooth_counts
        if min(sun, planet) < 1:
            raise ValueError(f"`ring_teeth` is {ring}, which is too few to enclose the other gears")
        if abs(ring - sun - 2 * planet) > _MAX_RING_TOOTH_DEVIATION:
            raise ValueError(
                f"`ring_teeth` is {ring}, but a sun of {sun} and planets of {planet} teeth need a "
                f"ring of about {sun + 2 * planet}"
            )
        count = self.planet_count or 1
        if count > 2 and (sun + planet) * math.sin(math.pi / count) <= planet:
            raise ValueError(
                f"`planet_count` is {count}, but that many planets of {planet} teeth do not fit "
                f"around a sun of {sun}"
            )

    @property
    def tooth_counts(self) -> tuple[int, int, int]:
        """The teeth of (sun, planet, ring). A missing one follows from ring = sun + 2 × planet."""
        sun, planet, ring = self.sun_teeth or 0, self.planet_teeth or 0, self.ring_teeth or 0
        return sun or ring - 2 * planet, planet or (ring - sun) // 2, ring or sun + 2 * planet

    @property
    def speed_ratio(self) -> float:
        sun, _, ring = self.tooth_counts
        return sun / (sun + ring)


class Pump(_Component, frozen=True, tag="pump"):
    """A rotodynamic pump."""

    vanes: VaneCount | None = None


class Fan(_Component, frozen=True, tag="fan"):
    """A fan or blower."""

    vanes: VaneCount | None = None


class PlainShaft(_Component, frozen=True, tag="shaft"):
    """Any other rotor, such as a roll, a drum or a gearbox's input shaft."""


Component = Motor | BeltDrive | GearStage | PlanetaryStage | Pump | Fan | PlainShaft


def check_belt_length(length: float, larger_diameter: float) -> None:
    """Raise `ValueError` unless a belt of `length` can go around its larger pulley."""
    if length <= (circumference := math.pi * larger_diameter):
        raise ValueError(
            f"a belt's `length` is {length:g}; it must exceed the circumference of the "
            f"larger pulley, {circumference:g}, and be in the same unit"
        )


def list_component_names(drivetrain: Sequence[Component]) -> list[str]:
    """Return each component's `name`. The default is its type, numbered if the type repeats."""
    return name_components([(part.type, part.name) for part in drivetrain])


def name_components(components: Sequence[tuple[str, str | None]]) -> list[str]:
    """Return the names of components that are given as pairs of their `type` and `name`."""
    defaults = number_duplicates([part_type.replace("_", " ") for part_type, _ in components])
    return [name or default for (_, name), default in zip(components, defaults, strict=True)]


def number_duplicates(names: Sequence[str]) -> list[str]:
    """Return `names`, with " 1", " 2" and so on after each name that occurs more than once."""
    totals, counts = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        counts[name] += 1
        numbered.append(f"{name} {counts[name]}" if totals[name] > 1 else name)
    return numbered
