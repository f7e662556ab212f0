"""What a valid plant file leaves out or assumes, for the person who wrote it."""

from collections import defaultdict
from collections.abc import Iterator

from judder.pipeline.kinematics import compile_machine_kinematics
from judder.pipeline.kinematics.model import DEFECT_KINDS, Kinematics
from judder.pipeline.limits.iso import MAX_RPM, MIN_RPM, get_iso_class, is_in_scope
from judder.records.drivetrain import GearStage, Motor, PlanetaryStage, Pump
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant

_SPEED_SCOPE = f"{MIN_RPM:,.0f} to {MAX_RPM:,.0f} rpm"


def review_plant(plant: Plant) -> dict[str, list[str]]:
    """Return each remark on the machines of `plant`, with the names of those that it concerns."""
    machines_by_remark = defaultdict(list)
    for name, settings in plant.machines.items():
        for remark in review_machine(settings):
            machines_by_remark[remark].append(name)
    return dict(sorted(machines_by_remark.items()))


def review_machine(settings: MachineSettings) -> list[str]:
    """Return the remarks on one machine. Each is the start of a sentence."""
    kinematics = compile_machine_kinematics(settings)
    remarks = [*_review_iso_class(settings, kinematics), *_review_parts(settings, kinematics)]
    return list(dict.fromkeys(remarks))


def _review_iso_class(settings: MachineSettings, kinematics: Kinematics) -> Iterator[str]:
    iso_class, speeds = get_iso_class(settings, ""), settings.speed_range
    if settings.kind == "cutting" or any(sensor.iso_class for sensor in settings.sensors.values()):
        return
    types = kinematics.component_types
    rotors = [name for name in types if types[name] in ("pump", "fan")]
    ratio = kinematics.get_output_shaft(rotors[-1] if rotors else None).ratio
    is_outside_scope = speeds and not is_in_scope(ratio * speeds[1])
    if iso_class == "none":
        yield "No ISO zone, as no standard applies"
    elif is_outside_scope:
        has_zone = "An ISO zone, although" if iso_class else "No ISO zone, as"
        yield f"{has_zone} the standards cover only {_SPEED_SCOPE}"
    elif iso_class is None:
        yield "No ISO zone, as there is no `iso_class`"
    elif iso_class.startswith(("medium", "large")) and any(
        isinstance(component, Pump) for component in settings.drivetrain
    ):
        yield "A pump whose `iso_class` is of a standard that excludes pumps"


def _review_parts(settings: MachineSettings, kinematics: Kinematics) -> Iterator[str]:
    defects = kinematics.select_frequencies(*DEFECT_KINDS)
    if any(row.is_estimate for row in defects):
        yield "Estimated bearing frequencies, which an entry under [bearings] would replace"
    described = {(row.component, row.part) for row in defects}
    for bearing in kinematics.bearings:
        if not (bearing.is_sleeve or (bearing.component, bearing.part) in described):
            yield f"No defect frequencies for the bearing {bearing.designation or bearing.part}"
    if settings.has_parts and not settings.speed_range:
        yield "No `rpm`, so each record must give the speed"
    for component in settings.drivetrain:
        if isinstance(component, GearStage) and not component.teeth:
            yield "No gear mesh, as a stage has no `teeth`"
        elif isinstance(component, PlanetaryStage) and not component.planet_count:
            yield "Uncertain sun and ring frequencies, as there is no `planet_count`"
        elif isinstance(component, Motor):
            lines = kinematics.select_frequencies("twice_line")
            if not lines:
                yield "No electrical frequencies, as the motor's `poles` are not known"
            elif not (lines[0].offset or component.inverter):
                yield "A motor taken to be on an inverter, as `rpm` does not fit its `poles`"
