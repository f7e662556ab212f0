"""The evidence of each fault as text, for alarms and reports."""

from judder.pipeline.diagnosis.faults.evidence import Symptom

DEFECT_FREQUENCY_NAMES = {
    "outer_race": "BPFO",
    "inner_race": "BPFI",
    "roller": "2×BSF",
    "cage": "FTF",
}
_MIN_ECCENTRICITY_SIDEBANDS = 0.1


def describe_bearing_fault(symptom: Symptom) -> str:
    figures, name = symptom.figures, DEFECT_FREQUENCY_NAMES.get(symptom.fault, "non-synchronous")
    name = f"{name} as estimated from the designation" if figures.get("estimate", 0) > 0.5 else name
    sidebands = ", with sidebands at the shaft's speed" * (figures["sidebands"] > 0.35)
    caveat = "; not clearly apart from a whole order" * (figures["synchronous"] > 0.7)
    if rival := figures.get("rival_order"):
        caveat += f"; both races fit, as there are impacts at {rival:.2f}× too"
    return (
        f"impacts at {symptom.order:.2f}× ({figures['hertz']:.1f} Hz, {name}) and harmonics, "
        f"{min(figures['depth'], 1):.0%} modulation{sidebands}{caveat}"
    )


def describe_tooth_fault(symptom: Symptom) -> str:
    """Describe the most direct of the three kinds of evidence that the symptom has."""
    figures = symptom.figures
    if "fm4" in figures:
        is_masked_by_sidebands = figures["kurtosis"] > 1.5 * figures["fm4"]
        remark = f" ({figures['kurtosis']:.1f} without the sidebands)" * is_masked_by_sidebands
        return (
            f"one local impact a turn of its shaft, in the synchronous average: FM4 "
            f"{figures['fm4']:.1f}{remark}, NA4 {figures['na4']:.1f}, peak {figures['peak']:.1f} "
            "times the mesh"
        )
    rate = f"{symptom.order:.2f}× ({figures['hertz']:.1f} Hz)"
    if "depth" in figures:
        return f"sharp impacts at {rate} and harmonics, {min(figures['depth'], 1):.0%} modulation"
    return f"the mesh's sidebands at a spacing of {rate} are up {figures['rise']:.0f} dB"


def describe_gear_wear(symptom: Symptom) -> str:
    figures = symptom.figures
    rise = f", up {figures['rise']:.0f} dB" * bool(figures["rise"])
    return (
        f"the second and third harmonics of the mesh at {figures['hertz']:,.0f} Hz are "
        f"{figures['ratio']:.1f} times the mesh{rise}"
    )


def describe_rotor_bar_fault(symptom: Symptom) -> str:
    figures = symptom.figures
    return (
        f"sidebands at the pole-pass frequency, {figures['hertz']:.2f} Hz, on "
        f"{figures['orders']:.0f} of the orders 1× to 5×, with {figures['sidebands']:.0%} of them"
    )


def describe_electrical_fault(symptom: Symptom) -> str:
    figures, cause = symptom.figures, ""
    if figures["sidebands"] > _MIN_ECCENTRICITY_SIDEBANDS:
        cause = ", with pole-pass sidebands as from an eccentric air gap"
    return (
        f"twice the line frequency, {figures['hertz']:.1f} Hz, has "
        f"{min(figures['fraction'], 1):.0%} of the overall velocity{cause}"
    )


def describe_oil_whirl(symptom: Symptom) -> str:
    figures = symptom.figures
    return (
        f"a tone at {figures['shaft_order']:.2f}× of the journal ({figures['hertz']:.1f} Hz), with "
        f"{figures['ratio']:.1f} times the displacement of 1×"
    )


def describe_lubrication_fault(symptom: Symptom) -> str:
    return (
        f"the random floor above 2 kHz {_describe_floor(symptom)}, with a kurtosis of "
        f"{symptom.figures['kurtosis']:.1f} and no defect frequency"
    )


def describe_cavitation(symptom: Symptom) -> str:
    depth = symptom.figures["modulation"]
    modulation = f", with {depth:.0%} modulation at vane pass" * (depth > 0.05)
    return f"the random floor from 0.5 kHz up {_describe_floor(symptom)}{modulation}"


def describe_harmonic_source(symptom: Symptom) -> str:
    source = "the belt's frequency" if symptom.fault == "belt" else "vane pass"
    fraction = min(symptom.level / symptom.figures["overall"], 1) ** 2
    harmonics = f"harmonics of {symptom.order:.2f}×, {source},"
    return f"{harmonics} carry {fraction:.0%} of the velocity's power"


def describe_shaft_fault(symptom: Symptom) -> str:
    overall = symptom.figures["overall"]
    orders = list_significant_orders(symptom.figures, symptom.level)
    fractions = ", ".join(f"{name} {level / overall:.0%}" for name, level in orders[:6])
    shaft = f" of the shaft at {symptom.order:.3g} times the speed" * (symptom.order != 1)
    direction = "axial " * bool(symptom.figures["axial"])
    return f"{direction}velocity by order{shaft}: {fractions} of overall"


def list_significant_orders(figures: dict[str, float], level: float) -> list[tuple[str, float]]:
    """Return the (label, velocity) of each order that matters to a shaft fault of this `level`."""
    return [item for item in figures.items() if item[0].endswith("×") and item[1] > 0.1 * level]


def _describe_floor(symptom: Symptom) -> str:
    rise = symptom.figures["rise"]
    return f"is up {rise:.0f} dB" if rise else f"is {symptom.level:.2f} g"
