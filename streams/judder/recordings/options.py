"""The options that supply or override a file's metadata."""

import math
from dataclasses import dataclass

from judder.errors import InputError
from judder.recordings.units import VIBRATION_CONVERSIONS, get_chunk_unit
from judder.recordings.zones import parse_zone
from judder.records.limits import MAX_RATE, MAX_SAMPLES, MIN_RATE, MIN_SAMPLES
from judder.records.names import check_name
from judder.records.overall_values import QUANTITIES
from judder.records.units import PROCESS_UNITS

KEY_FIELDS = ("time", "machine", "sensor", "axis", "regime", "tag", "value", "unit", "quality")


@dataclass(frozen=True)
class InputOptions:
    """Each field is the command-line option of that name."""

    rate: float | None = None  # Hz
    unit: str | None = None
    scale: float = 1.0
    window: int | None = None  # samples
    every: int | None = None  # ns
    start: int | None = None  # ns since 1970
    channels: tuple[str, ...] = ()
    machine: str | None = None
    sensor: str | None = None
    rpm: float | None = None
    regime: str | None = None
    tacho: str | None = None
    cuts: bool = False  # each file is one cut, which is named after it
    timezone: str | None = None
    encoding: str | None = None
    columns: tuple[tuple[str, str], ...] = ()  # (field, heading); an empty heading disables a field

    def __post_init__(self) -> None:
        if self.rate is not None and not MIN_RATE <= self.rate <= MAX_RATE:
            bounds = f"{MIN_RATE:g} to {MAX_RATE:,.0f} Hz"
            raise InputError(f"--rate must be {bounds}, got {self.rate:g}")
        if self.unit not in (None, "raw") and get_chunk_unit(self.unit)[0] == "raw":
            units = ", ".join([*VIBRATION_CONVERSIONS, *PROCESS_UNITS])
            raise InputError(
                f"--unit must be raw or one of {units}, got {self.unit!r}",
                "For volts or counts, add --scale: --unit g --scale 10 at 100 mV/g.",
            )
        if not 0 < abs(self.scale) < math.inf:
            raise InputError(f"--scale must be finite and not 0, got {self.scale:g}")
        if self.window is not None and not MIN_SAMPLES <= self.window <= MAX_SAMPLES:
            bounds = f"{MIN_SAMPLES} to {MAX_SAMPLES:,} samples"
            raise InputError(f"--window must be {bounds}, got {self.window}")
        if self.rpm is not None and not 0 < self.rpm < math.inf:
            raise InputError(f"--rpm must be positive and finite, got {self.rpm:g}")
        for option in ("machine", "sensor", "regime"):
            if getattr(self, option) is not None:
                check_name(f"--{option}", getattr(self, option))
        if self.timezone is not None:
            parse_zone(self.timezone)
        for field, _ in self.columns:
            if field not in (fields := (*KEY_FIELDS, *QUANTITIES)):
                raise InputError(f"--column has no field {field!r}", f"Use {', '.join(fields)}.")
