"""The table of fault signatures: what finds each fault, what it means, and what explains it."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from judder.pipeline.diagnosis.faults import descriptions
from judder.pipeline.diagnosis.faults.bearings import find_bearing_symptoms
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS, Symptom
from judder.pipeline.diagnosis.faults.floors import find_floor_symptoms
from judder.pipeline.diagnosis.faults.fluids import find_vane_pass_symptoms, find_whirl_symptoms
from judder.pipeline.diagnosis.faults.gears import find_gear_impact_symptoms
from judder.pipeline.diagnosis.faults.meshes import find_mesh_symptoms
from judder.pipeline.diagnosis.faults.motors import find_motor_symptoms
from judder.pipeline.diagnosis.faults.planets import find_planetary_symptoms
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.window import Window
from judder.records.literals import FaultName

type SymptomFinder = Callable[[Segment, Window], list[Symptom]]


class Effect(IntEnum):
    """What a fault's name does to the condition. Each member includes those before it."""

    EXPLAINS = 0  # every machine has these lines, so the name only explains a raised level
    RAISES = 1  # the name alone is `watch`
    PERSISTS = 2  # it is damage, so after an alarm it stays at `watch` until an event


class Signature(NamedTuple):
    """One row of the table."""

    effect: Effect
    describe: Callable[[Symptom], str]
    # Without any, it is named only from the order patterns of all sensors: see `shafts`.
    finders: tuple[SymptomFinder, ...] = ()
    # The faults that cause its symptoms too. Where one of them is found, it is not named.
    explained_by: tuple[FaultName, ...] = ()


_DEFECT = Signature(Effect.PERSISTS, descriptions.describe_bearing_fault, (find_bearing_symptoms,))
_SHAFT = Signature(Effect.EXPLAINS, descriptions.describe_shaft_fault)
_IMPACT_FAULTS: tuple[FaultName, ...] = (*BEARING_FAULTS, "gear_tooth", "looseness")

# In the order in which a machine's findings are listed.
SIGNATURES: dict[FaultName, Signature] = {
    "outer_race": _DEFECT,
    "inner_race": _DEFECT,
    "roller": _DEFECT,
    "cage": _DEFECT._replace(explained_by=("roller",)),  # the cage modulates a roller's impacts
    "bearing": _DEFECT,
    "gear_tooth": Signature(
        Effect.PERSISTS,
        descriptions.describe_tooth_fault,
        (find_gear_impact_symptoms, find_planetary_symptoms, find_mesh_symptoms),
    ),
    "gear_wear": Signature(Effect.PERSISTS, descriptions.describe_gear_wear, (find_mesh_symptoms,)),
    "rotor_bar": Signature(
        Effect.PERSISTS, descriptions.describe_rotor_bar_fault, (find_motor_symptoms,)
    ),
    "electrical": Signature(
        Effect.RAISES, descriptions.describe_electrical_fault, (find_motor_symptoms,)
    ),
    "oil_whirl": Signature(Effect.RAISES, descriptions.describe_oil_whirl, (find_whirl_symptoms,)),
    "cavitation": Signature(
        Effect.RAISES, descriptions.describe_cavitation, (find_floor_symptoms,), _IMPACT_FAULTS
    ),
    "lubrication": Signature(
        Effect.RAISES,
        descriptions.describe_lubrication_fault,
        (find_floor_symptoms,),
        (*_IMPACT_FAULTS, "gear_wear", "cavitation"),
    ),
    "vane_pass": Signature(
        Effect.EXPLAINS, descriptions.describe_harmonic_source, (find_vane_pass_symptoms,)
    ),
    "belt": Signature(Effect.EXPLAINS, descriptions.describe_harmonic_source),
    "unbalance": _SHAFT,
    "misalignment": _SHAFT,
    "looseness": _SHAFT,
}
DAMAGE_FAULTS = tuple(name for name, row in SIGNATURES.items() if row.effect == Effect.PERSISTS)
RAISING_FAULTS = tuple(name for name, row in SIGNATURES.items() if row.effect >= Effect.RAISES)
_FINDERS = tuple(dict.fromkeys(find for row in SIGNATURES.values() for find in row.finders))
# These read only the power spectrum. The others need impacts, and so samples.
_LINE_FINDERS = (
    find_mesh_symptoms,
    find_motor_symptoms,
    find_whirl_symptoms,
    find_vane_pass_symptoms,
)


def find_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return the symptoms of all signatures in one `segment` of `window`."""
    finders = _FINDERS if segment.has_samples else _LINE_FINDERS
    symptoms = [symptom for find in finders for symptom in find(segment, window)]
    supported_faults = {symptom.fault for symptom in symptoms if symptom.support > 0}
    return [
        row for row in symptoms if supported_faults.isdisjoint(SIGNATURES[row.fault].explained_by)
    ]
