"""The named lines that charts and tables show for a machine's forcing frequencies."""

from typing import NamedTuple

from judder.pipeline.kinematics.model import (
    DEFECT_KINDS,
    ForcingFrequency,
    FrequencyKind,
    Kinematics,
)

_NAME_BY_KIND: dict[FrequencyKind, str] = {
    "shaft": "1×",
    "outer_race": "BPFO",
    "inner_race": "BPFI",
    "roller": "2×BSF",
    "cage": "FTF",
    "oil_whirl": "oil whirl",
    "mesh": "mesh",
    "tooth": "tooth",
    "vane_pass": "vane pass",
    "belt": "belt",
    "twice_line": "2×line",
}
# The faults that a line shows, where those are not just the name of its kind.
_FAULTS_BY_KIND: dict[FrequencyKind, tuple[str, ...]] = {
    "shaft": (),
    "mesh": ("gear_tooth", "gear_wear"),
    "tooth": ("gear_tooth",),
    "twice_line": ("electrical",),
}


class FrequencyMarker(NamedTuple):
    """One line of a chart. The field names are keys of the console's chart API."""

    label: str  # such as "motor DE BPFO"; an estimate has "≈" before the line's name
    order: float  # a multiple of the machine's speed
    kind: FrequencyKind
    components: tuple[str, ...]  # those that it belongs to
    faults: tuple[str, ...]  # those that it shows
    tolerance: float  # relative

    @property
    def is_bearing_defect(self) -> bool:
        return self.kind in DEFECT_KINDS


def list_frequency_markers(kinematics: Kinematics, rpm: float | None) -> list[FrequencyMarker]:
    """Return a marker for each distinct line. One that is fixed in Hz needs the speed `rpm`."""
    groups: dict[tuple[str | None, FrequencyKind, float], list[ForcingFrequency]] = {}
    for row in kinematics.frequencies:
        # A wheel's tooth strikes at its shaft's speed, and pole pass is only a sideband spacing.
        is_line = row.kind in _NAME_BY_KIND and not (
            row.kind == "tooth" and not row.sideband_orders
        )
        if is_line and not row.is_alternative and (rpm or not row.offset):
            order = row.order + (60 * row.offset / rpm if rpm else 0.0)
            groups.setdefault((row.component, row.kind, order), []).append(row)
    return [
        FrequencyMarker(
            _format_label(rows, kinematics),
            order,
            kind,
            rows[0].shaft.components if kind == "shaft" else tuple(filter(None, [component])),
            _FAULTS_BY_KIND.get(kind, (kind,)),
            rows[0].tolerance,
        )
        for (component, kind, order), rows in groups.items()
    ]


def _format_label(rows: list[ForcingFrequency], kinematics: Kinematics) -> str:
    """Name a line by its component, its parts and its kind. `rows` differ only in their part."""
    first = rows[0]
    name, component = _NAME_BY_KIND[first.kind], first.component
    if first.kind == "shaft":
        return _format_shaft_label(first, kinematics)
    parts = "/".join(dict.fromkeys(row.part for row in rows))
    if first.kind in (*DEFECT_KINDS, "oil_whirl"):
        is_named = not all(row.part.rstrip("0123456789 ") == "bearing" for row in rows)
        words = [component, parts * is_named, "≈" * first.is_estimate + name]
    elif first.kind == "tooth":
        words = [component, parts]
    elif first.kind == "belt":
        words = [component or parts]
    elif first.kind == "mesh":
        words = [component or parts, name]
    else:
        words = [component, name]
    return " ".join(filter(None, words))


def _format_shaft_label(row: ForcingFrequency, kinematics: Kinematics) -> str:
    """Name a shaft by its rotors, or else by the stage that it drives or that drives it."""
    names, types = row.shaft.components, kinematics.component_types
    if not names:
        return "1×" if row.order == 1 else f"shaft at {row.order:.3g}×"
    if rotors := [name for name in names if types[name] in ("motor", "pump", "fan", "shaft")]:
        return f"{'/'.join(rotors)} 1×"
    is_output = kinematics.get_output_shaft(names[0]) == row.shaft
    return f"{names[0]} {'output' if is_output else 'input'} 1×"
