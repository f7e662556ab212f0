"""Decides whether a sensor is steady after a record, and within which bounds it stays so."""

from judder.pipeline.admission.cadence import GAP_COUNT
from judder.pipeline.admission.streams import WAVEFORM
from judder.pipeline.baseline.learner import BaselineLearner, get_refit_count
from judder.pipeline.baseline.prediction import is_measured_alike
from judder.pipeline.catalog import MachineConfig
from judder.pipeline.evaluation import get_min_shaft_level
from judder.pipeline.operating_state.states import RUNNING
from judder.pipeline.persistence.trend import DIRECTIONS
from judder.pipeline.scoring import ScoredRecord
from judder.pipeline.state import SensorState
from judder.pipeline.steady.loop import NO_ARRIVAL
from judder.pipeline.steady.slots import Bounds

# Taking a slot costs about as much as a few records save.
_MIN_RUN_LENGTH = 3


def is_steady(sensor: SensorState, scored: ScoredRecord) -> bool:
    """Return whether the sensor's next records may be as uneventful as the `scored` one."""
    row, prediction, selection = scored.row, scored.prediction, scored.selection
    track, cadence, faults = selection.track, sensor.cadence, sensor.faults
    return (
        row.condition == "ok" == sensor.status.condition
        and row.md is not None
        and row.trend is not None
        and scored.decision is RUNNING
        and scored.observation.measured_rpm != 0
        and not (sensor.cuts or sensor.streams or cadence.burst_pause)
        and sensor.gates[WAVEFORM].pending is None
        and not (scored.observation.is_rpm_estimated or scored.step_input["has_knock"][0])
        and sensor.clock.shift is None
        and len(cadence.gaps) == GAP_COUNT
        and not (faults.memory.has_evidence or faults.is_shaft_raised)
        and selection.evaluating is track
        and not (scored.announcement or selection.note or track.replaced_learner)
        and (selection.model is not None or _learns_rarely(track.learner, row.time))
        and prediction is not None
        and prediction.baseline is (selection.model or track.learner.baseline)
        and is_measured_alike(scored.observation.features, prediction.baseline)
    )


def _learns_rarely(learner: BaselineLearner, time: int) -> bool:
    """Return whether `learner` is settled, or only counts most records, as it did at `time`."""
    sample = learner.sample
    return learner.late_sample is None and (
        sample is None
        or (sample.last_time == time and sample.retained_fraction * _MIN_RUN_LENGTH < 1 / 2)
    )


def compute_bounds(
    sensor: SensorState,
    scored: ScoredRecord,
    config: MachineConfig,
    deadline: int,
    is_live: bool,
) -> Bounds | None:
    """Return the bounds of a steady sensor, or None if too few records fit before `deadline`.

    Without `is_live`, the records are of a recording, and have no arrival time.
    """
    observation, model, time = scored.observation, scored.selection.model, scored.row.time
    if deadline - time <= _MIN_RUN_LENGTH * observation.duration:
        return None
    assert scored.prediction is not None
    features, policy, baseline = (
        observation.features,
        observation.policy,
        scored.prediction.baseline,
    )
    arrival_range = (config.since, config.until) if is_live else (NO_ARRIVAL, NO_ARRIVAL + 1)

    is_sampled = model is None and scored.selection.track.learner.sample is not None
    is_rpm_measured = observation.measured_rpm is not None
    # Pulses that are unusable give the nameplate's speed, which then does not count as measured.
    rpm = observation.settings.rpm if getattr(observation.record, "pulses", None) else None
    # Among several baselines for one sampling, the speed selects one.
    is_rpm_fixed = (
        not is_rpm_measured
        or bool(config.health_models)
        or sum(track.point.has_same_sampling(baseline.point) for track in sensor.tracks) > 1
    )
    return Bounds(
        hash(scored.row.machine),
        deadline,
        *arrival_range,
        sensor.first_time,
        features.sample_count,
        features.rate,
        is_rpm_measured,
        is_rpm_fixed,
        (features.rpm if is_rpm_fixed else rpm) or 0.0,
        policy.speed_tolerance if sensor.gates[WAVEFORM].is_rpm_nameplate is False else 0.0,
        baseline.load is not None,
        model is None,
        get_refit_count(baseline, policy) if is_sampled else 0,
        baseline.reach[1],
        get_min_shaft_level(observation),
        observation.settings.idle_below or 0.0,
        sensor.faults.memory.budget.time == time,
        scored.rule_table.min_velocity_limit,
        DIRECTIONS.index(scored.row.trend),
        features.indicators.are_sampled,
    )
