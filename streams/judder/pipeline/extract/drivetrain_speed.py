"""The speed of a drivetrain with several shafts, any of which may cause the strongest tone."""

import math
from functools import lru_cache

import numpy as np
from numba import njit

from judder.pipeline.kinematics.model import Kinematics
from judder_models.arrays import Float64Array, FloatArray
from judder_models.features.peaks import ERROR, POSITION, POWER, find_tones

_ORDER, _TOLERANCE, _WEIGHT = range(3)  # the columns of a table of lines
_WEIGHTS_BY_KIND = {"shaft": (1.0, 0.8, 0.5), "mesh": (1.0, 0.8), "vane_pass": (1.0, 0.5)}
_SENSOR_SHAFT_FACTOR = 1.25  # if nothing else decides, the tones are those of the sensor's shaft
_MIN_PROMINENCE = 20.0
_MAX_TONES = 16
_RANGE_MARGIN = 0.03


def find_drivetrain_speed(
    power: FloatArray, low: float, high: float, slope: int, kinematics: Kinematics
) -> float:
    """Return the first shaft's speed at which the model explains the most tones of `power`.

    Speeds are in bins, and `slope` is that of `find_speed`. Without two such tones, it is NaN.
    """
    return _find_best_speed(power, low, high, slope, _build_lines(kinematics))


@lru_cache(maxsize=4096)
def _build_lines(kinematics: Kinematics) -> Float64Array:
    """Return a row for each harmonic of each shaft, gear mesh and vane pass."""
    sensor_shaft = kinematics.get_output_shaft(kinematics.sensor_component)
    lines = []
    for row in kinematics.frequencies:
        factor = _SENSOR_SHAFT_FACTOR if (row.kind, row.shaft) == ("shaft", sensor_shaft) else 1.0
        for number, weight in enumerate(_WEIGHTS_BY_KIND.get(row.kind, ()), 1):
            lines.append((number * row.order, row.tolerance, factor * weight))
    return np.array(lines, float)


@njit(cache=True, nogil=True, error_model="numpy")
def _find_best_speed(
    power: FloatArray, low: float, high: float, slope: int, lines: Float64Array
) -> float:
    """Try each tone as each line. A tone counts with the square root of its velocity."""
    low, high = (1 - _RANGE_MARGIN) * low, (1 + _RANGE_MARGIN) * high
    tones = find_tones(power, 2.5, high * lines[:, _ORDER].max(), _MIN_PROMINENCE)
    strengths = (tones[:, POWER] / tones[:, POSITION] ** float(slope)) ** 0.25
    for _ in range(len(tones) - _MAX_TONES):
        strengths[np.where(strengths > 0, strengths, np.inf).argmin()] = 0.0
    tones, strengths = tones[strengths > 0], strengths[strengths > 0]
    best_score, best_speed = 0.0, math.nan
    for tone in tones:
        for anchor in lines:
            speed = tone[POSITION] / anchor[_ORDER]
            if low <= speed <= high:
                error = tone[ERROR] / tone[POSITION]
                score = _score_speed(tones, strengths, lines, speed, error, anchor[_TOLERANCE])
                # Of equal fits, one that no belt makes uncertain and whose tone is exact is best.
                score *= 1 - anchor[_TOLERANCE] - error
                if score > best_score:
                    best_score, best_speed = score, speed
    return best_speed


@njit(cache=True, nogil=True, error_model="numpy")
def _score_speed(
    tones: Float64Array,
    strengths: Float64Array,
    lines: Float64Array,
    speed: float,
    speed_error: float,
    anchor_tolerance: float,
) -> float:
    """Sum the weighted `strengths` of the tones that lie on a line, or return 0 for only one."""
    score, match_count = 0.0, 0
    for index in range(len(tones)):
        position, weight = tones[index, POSITION], 0.0
        for line in lines:
            tolerance = (
                abs(line[_TOLERANCE] - anchor_tolerance) + min(3 * speed_error, 0.01) + 0.001
            )
            if (
                abs(position - line[_ORDER] * speed)
                < tolerance * position + 3 * tones[index, ERROR]
            ):
                weight = max(weight, line[_WEIGHT])
        score += weight * strengths[index]
        match_count += weight > 0
    return score if match_count > 1 else 0.0
