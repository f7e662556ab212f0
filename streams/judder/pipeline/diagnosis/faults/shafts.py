"""Signatures of shafts, belts and vanes in the order patterns of all of a machine's sensors."""

import math
from collections.abc import Mapping
from typing import Literal

from judder.pipeline.diagnosis.faults.evidence import Symptom
from judder.pipeline.diagnosis.faults.locations import Location, locate_shaft
from judder.pipeline.diagnosis.faults.order_patterns import (
    MAX_SHAFT_ORDER,
    OrderPattern,
    compute_order_pattern,
    sum_patterns,
)
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS
from judder.pipeline.diagnosis.faults.window import Window
from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.kinematics.model import Kinematics
from judder.records.literals import FaultName
from judder.records.machine_settings import MachineSettings

_MIN_CAUSE_FRACTION = 0.3  # of the total power, for a source to count as a cause of high velocity
_DOMINANT_FRACTION = 0.6  # of the power that no other source explains
_MIN_VANE_FRACTION = 0.5  # a sound pump has some of its velocity at vane pass


def find_shaft_symptoms(
    patterns: Mapping[str, OrderPattern], settings: MachineSettings
) -> list[tuple[str, Symptom]]:
    """Return (strongest sensor, symptom) for each fault in the `patterns`, which are by sensor.

    The powers of all sensors are summed, so the strongest sensors decide. A direction that happens
    to have little power at the other orders cannot indicate a fault by itself.
    """
    axial_sensors = {name for name, row in settings.sensors.items() if row.direction == "axial"}
    ratios = next(iter(patterns.values())).shaft_ratios
    patterns = {
        sensor: pattern for sensor, pattern in patterns.items() if pattern.shaft_ratios == ratios
    }
    combined = sum_patterns([(pattern, 1.0) for pattern in patterns.values()], 0.0)
    min_power = _MIN_CAUSE_FRACTION * combined.total_power
    strongest = max(patterns.values(), key=lambda pattern: pattern.total_power)
    symptoms = []
    for shaft_index, ratio in enumerate(ratios):
        if ratio == 1 and strongest.motor_modulation > 2 * FAULT_THRESHOLDS.pole_pass_ratio:
            continue  # broken rotor bars raise the same orders
        powers = combined.half_order_powers[shaft_index]
        other_shaft_power = sum(map(sum, combined.half_order_powers)) - sum(powers)
        unexplained_power = max(
            combined.total_power
            - combined.known_source_power
            - combined.belt_power
            - other_shaft_power,
            1e-30,
        )
        powers_by_sensor = {
            sensor: pattern.half_order_powers[shaft_index] for sensor, pattern in patterns.items()
        }
        if sum(powers) > min_power and (
            match := _classify_fault(powers, unexplained_power, powers_by_sensor, axial_sensors)
        ):
            fault, sensor = match
            figures = {
                f"{half_order / 2:g}×": math.sqrt(power)
                for half_order, power in enumerate(powers_by_sensor[sensor])
                if power
            }
            figures |= {
                "overall": math.sqrt(patterns[sensor].total_power),
                "axial": sensor in axial_sensors,
            }
            level = math.sqrt(sum(powers_by_sensor[sensor]))
            location = _locate_ratio(get_kinematics(settings, sensor), ratio)
            symptoms.append((sensor, Symptom(fault, ratio, 1.0, level, figures, *location)))
    if combined.belt_power > min_power:
        sensor, pattern = max(patterns.items(), key=lambda item: item[1].belt_power)
        source = pattern.belt_order, pattern.belt_power, pattern.total_power
        symptoms.append((sensor, _build_symptom("belt", *source, get_kinematics(settings, sensor))))
    if combined.vane_power > _MIN_VANE_FRACTION * combined.total_power:
        sensor, pattern = max(patterns.items(), key=lambda item: item[1].vane_power)
        source = pattern.vane_order, pattern.vane_power, pattern.total_power
        symptoms.append(
            (sensor, _build_symptom("vane_pass", *source, get_kinematics(settings, sensor)))
        )
    return symptoms


def has_looseness_impacts(segment: Segment, window: Window) -> bool:
    """Return whether looseness explains one impact per revolution.

    The impact of a damaged tooth has little power at low orders.
    """
    pattern = compute_order_pattern(segment, window)
    shaft_position = segment.get_speed().frequency / segment.resolution
    start, end = int(1.5 * shaft_position), int((MAX_SHAFT_ORDER + 0.5) * shaft_position)
    has_low_orders = segment.power[start:end].sum() > 0.05 * segment.power[end:].sum()
    return bool(has_low_orders and pattern and any(map(_is_looseness, pattern.half_order_powers)))


def _is_looseness(half_order_powers: list[float]) -> bool:
    """Return whether a shaft has many harmonics or half orders. Unbalance has few harmonics."""
    levels = [math.sqrt(power) for power in half_order_powers]
    reference = max(levels[2:7:2])  # the largest of 1×, 2× and 3×
    if reference < 0.6 * max(levels) or levels[2] <= 0.3 * reference:
        return False
    return (
        sum(level > 0.1 * reference for level in levels[1::2]) >= 2
        or min(levels[4:11:2]) > 0.17 * reference
        or sum(level > 0.2 * reference for level in levels[6::2]) >= 4
    )


def _classify_fault(
    powers: list[float],
    unexplained_power: float,
    powers_by_sensor: dict[str, list[float]],
    axial_sensors: set[str],
) -> tuple[FaultName, str] | None:
    """Return the fault that one shaft's half-order `powers` indicate, and its strongest sensor."""

    def find_strongest_sensor(half_orders: slice, sensors: set[str] | None = None) -> str:
        return max(
            sorted(sensors or powers_by_sensor),
            key=lambda sensor: sum(powers_by_sensor[sensor][half_orders]),
        )

    power_1x, power_2x, power_3x = powers[2:7:2]
    dominant_power = _DOMINANT_FRACTION * unexplained_power
    if sum(powers) > dominant_power and _is_looseness(powers):
        return "looseness", find_strongest_sensor(slice(3, None))
    if power_1x + power_2x + power_3x < dominant_power:
        return None
    # Unbalance causes radial forces, and angular misalignment causes axial ones.
    low_order_sensor = find_strongest_sensor(slice(2, 5))
    if low_order_sensor in axial_sensors and power_1x + power_2x > power_3x:
        return "misalignment", low_order_sensor
    if power_2x > 0.75**2 * max(power_1x, power_3x):
        return "misalignment", find_strongest_sensor(slice(4, 5))
    if power_1x > dominant_power and power_2x < 0.6**2 * power_1x:
        radial_sensors = powers_by_sensor.keys() - axial_sensors
        return "unbalance", find_strongest_sensor(slice(2, 3), radial_sensors)
    return None


def _locate_ratio(kinematics: Kinematics, ratio: float) -> Location:
    shaft = next((shaft for shaft in kinematics.shafts if shaft.ratio == ratio), None)
    return locate_shaft(kinematics, shaft) if shaft else Location(None)


def _build_symptom(
    fault: Literal["belt", "vane_pass"],
    order: float,
    power: float,
    total_power: float,
    kinematics: Kinematics,
) -> Symptom:
    """Return the symptom of the source whose frequency is nearest to `order`."""
    rows = sorted(kinematics.select_frequencies(fault), key=lambda row: abs(row.order - order))
    figures = {"overall": math.sqrt(total_power)}
    return Symptom(
        fault, order, 1.0, math.sqrt(power), figures, rows[0].component if rows else None
    )
