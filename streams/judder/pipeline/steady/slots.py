"""The slot of a steady sensor: a copy of its scalar state, its bounds, and its arrays."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judder.pipeline.admission.cadence import GAP_COUNT
from judder.pipeline.admission.streams import WAVEFORM
from judder.pipeline.baseline.prediction import Predictor
from judder.pipeline.baseline.sample import BaselineSample
from judder.pipeline.state import SensorState, Track
from judder_models.arrays import FloatArray

# The fields of each struct that a steady record changes. A `jitable` function accepts either the
# struct or its copy, as they have the same names.
_CLOCK = [
    ("last_chunk_time", "i8"),
    ("last_arrival_time", "i8"),
    ("offset", "i8"),
    ("unconfirmed_offset", "i8"),
    ("offset_since", "i8"),
]
_UPLOAD_DELAY = [
    ("first_arrival_time", "i8"),
    ("first_delay", "i8"),
    ("min_delay", "i8"),
    ("last_chunk_time", "i8"),
    ("last_arrival_time", "i8"),
    ("upload_count", "i8"),
    ("batch_gap", "i8"),
]
_CADENCE = [
    ("last_time", "i8"),
    ("median_gap", "i8"),
    ("count_since_pause", "i8"),
    ("interval", "i8"),
    ("time_per_record", "i8"),
    ("gaps", "i8", GAP_COUNT),
]
_GATE = [("running_count", "i8"), ("running_level", "f8"), ("run_in_db", "f8")]
_BUDGET = [
    ("time", "i8"),
    ("used_revolutions", "f8"),
    ("searched_revolutions", "f8"),
    ("rms", "f8"),
    ("kurtosis", "f8"),
]
_SAMPLE = [
    ("record_count", "i8"),
    ("last_time", "i8"),
    ("running_time", "i8"),
    ("retained_fraction", "f8"),
]
STATE = np.dtype(
    [
        ("clock", [*_CLOCK, ("live_delay", _UPLOAD_DELAY)]),
        ("cadence", _CADENCE),
        ("gate", _GATE),
        ("budget", _BUDGET),
        ("sample", _SAMPLE),
        ("last_speed", "f8"),  # of the learner
        ("last_rpm", "f8"),  # of the gate, or 0
    ]
)
_NAMES = [
    tuple(str(field[0]) for field in fields)
    for fields in (_CLOCK, _UPLOAD_DELAY, _CADENCE, _GATE, _BUDGET, _SAMPLE)
]
_get_clock, _get_upload_delay, _get_cadence, _get_gate, _get_budget, _get_sample = (
    attrgetter(*names) for names in _NAMES
)
_NO_SAMPLE = BaselineSample()


class Bounds(NamedTuple):
    """What stays constant while a sensor is steady, and the limits of that. Times are in ns."""

    machine_hash: int
    deadline: int  # the record time from which an output is due, other than a periodic report
    min_arrival_time: int
    arrival_deadline: int
    first_time: int  # of the sensor
    sample_count: int
    rate: float
    is_rpm_measured: bool  # or estimated from the spectrum
    is_rpm_fixed: bool  # each record must have `rpm`; otherwise it must have any other
    rpm: float  # 0 if it is unknown
    max_rpm_change: float  # relative, between two records
    has_load: bool  # the baseline has a reference load
    can_extend: bool  # the baseline was learned, and may gain speeds, loads and levels
    refit_count: float  # of the sample; 0 unless the records are added to one
    top_speed: float  # of the baseline
    min_shaft_level: float  # dB at that speed
    idle_below: float
    is_searched: bool  # for faults, within its budget
    max_velocity: float  # mm/s
    trend: int
    samples_components: bool  # see `is_between_samples`


BOUNDS = np.dtype(
    [(name, np.dtype(kind)) for name, kind in Bounds.__annotations__.items()], align=True
)


class SlotArrays(NamedTuple):
    """The arrays of a slot. It shares the last five with the sensor and its track."""

    predictor: Predictor
    rules: NDArray[Any]
    extents: FloatArray
    sensor_conditions: NDArray[Any]
    track_conditions: NDArray[Any]
    indicator_history: NDArray[Any]
    track_history: NDArray[Any]
    spectrum_sum: FloatArray


def get_sample(track: Track) -> BaselineSample:
    """Return the sample of `track`, or an empty one that nothing changes."""
    return track.learner.sample or _NO_SAMPLE


def read_state(sensor: SensorState, track: Track) -> tuple[Any, ...]:
    """Return the fields of a `STATE`."""
    gate = sensor.gates[WAVEFORM]
    return (
        (*_get_clock(sensor.clock), _get_upload_delay(sensor.clock.live_delay)),
        _get_cadence(sensor.cadence),
        _get_gate(gate),
        _get_budget(sensor.faults.memory.budget),
        _get_sample(get_sample(track)),
        track.learner.last_speed,
        gate.last_rpm or 0.0,
    )


def write_state(state: Sequence[Any], sensor: SensorState, track: Track) -> None:
    """Copy the fields of a `STATE` back into the structs that `read_state` took them from."""
    clock, cadence, gate_values, budget, sample, track.learner.last_speed, last_rpm = state
    gate = sensor.gates[WAVEFORM]
    rows = (
        (sensor.clock, clock[:-1]),
        (sensor.clock.live_delay, clock[-1]),
        (sensor.cadence, (*cadence[:-1], cadence[-1].tolist())),
        (gate, gate_values),
        (sensor.faults.memory.budget, budget),
        (get_sample(track), sample),
    )
    for (struct, values), names in zip(rows, _NAMES, strict=True):
        for name, value in zip(names, values, strict=True):
            setattr(struct, name, value)
    track.last_time, gate.last_rpm = sensor.cadence.last_time, last_rpm or None
