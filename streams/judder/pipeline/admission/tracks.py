"""Finds the sensor and the track of a record, within the limits for one machine.

At a limit, sensors and tracks that have long been silent and have no condition are removed.
"""

import msgspec

from judder.errors import RecordError
from judder.pipeline.baseline.columns import remap_columns
from judder.pipeline.baseline.model import Baseline, Maturity, OperatingPoint
from judder.pipeline.extract.observation import Features
from judder.pipeline.model_cache import ModelCache
from judder.pipeline.state import MachineState, SensorState, Track
from judder.records.chunk import Measurement
from judder.records.limits import MAX_BASELINES, MAX_REGIMES, MAX_SENSORS
from judder.records.model_file import ModelFile
from judder.records.silence import SILENCE_LOOKBACK
from judder.records.times import DAY


class TrackSelection(msgspec.Struct, gc=False):
    """The tracks and the trained baseline for one record."""

    track: Track  # its own
    evaluating: Track  # its own, or while that learns, one whose baseline carries over
    model: Baseline | None = None
    note: str | None = None  # why a model only carries over, or is not used


def select_tracks(
    machine: MachineState,
    sensor: SensorState,
    record: Measurement,
    features: Features,
    models: tuple[ModelFile, ...],
    model_cache: ModelCache,
) -> TrackSelection:
    """Find or add the record's track. At the machine's limit, raise `RecordError` instead."""
    names = features.indicators.keys
    point = OperatingPoint(
        record.regime,
        record.rpm or None,
        features.unit,
        features.rate,
        features.sample_count,
        names,
        features.source,
    )
    if not features.unit:  # a record with no vibration level has no baseline
        track = Track.create(point, record.time)
    elif len(sensor.tracks) == 1 and sensor.tracks[0].point == point:
        track = sensor.tracks[0]
    else:
        track = _find_track(sensor, point) or _add_track(machine, sensor, point, record.time)
        if track.point.indicators != names:
            _set_indicators(track, names)
    model = note = None
    if models and features.waveform:
        model, note = model_cache.find_baseline(models, record.sensor, point)
        if model and note and not track.learner.sample:  # it served only until the track had one
            model = note = None
    is_self_sufficient = model or track.learner.sample is None or len(sensor.tracks) == 1
    evaluating = track if is_self_sufficient else _find_donor(sensor, track)
    track.last_time = evaluating.last_time = record.time
    return TrackSelection(track, evaluating, model, note)


def adopt_baseline(sensor: SensorState, baseline: Baseline) -> None:
    """Install `baseline` in place of the previous one, unless each is for another single speed."""
    track = _find_track(sensor, baseline.point)
    previous = track.learner.baseline if track else None
    is_other_speed = previous and not (
        previous.surface or baseline.surface or previous.point.is_comparable(baseline.point)
    )
    if track is None or is_other_speed:
        track = Track.create(baseline.point, baseline.last)
        sensor.tracks.append(track)
    _set_indicators(track, baseline.point.indicators)
    track.point = baseline.point
    track.learner.install(baseline)


def create_sensor(machine: MachineState, time: int) -> SensorState:
    """Return a new sensor, which the caller adds once its first record is accepted."""
    if len(machine.sensors) >= MAX_SENSORS:
        machine.sensors = {
            name: sensor
            for name, sensor in machine.sensors.items()
            if time - sensor.cadence.last_time < SILENCE_LOOKBACK
            or sensor.status.condition in ("watch", "alarm")
        }
    if len(machine.sensors) >= MAX_SENSORS:
        raise RecordError(f"the machine already has {MAX_SENSORS} sensors, which is the limit")
    return SensorState(time)


def _find_track(sensor: SensorState, point: OperatingPoint) -> Track | None:
    """Return the track for `point`. One that is still learning takes any window length."""
    matches = [
        track
        for track in sensor.tracks
        if track.point.has_same_sampling(point)
        or (
            track.learner.sample
            and track.point.can_carry_over(point)
            and track.point.has_rate(point.rate)
        )
    ]
    if len(matches) > 1:  # baselines that were learned for single speeds
        matches.sort(
            key=lambda track: (
                not track.point.has_same_sampling(point),
                track.point.get_speed_difference(point),
            )
        )
    return matches[0] if matches else None


def _set_indicators(track: Track, names: tuple[str, ...]) -> None:
    """Give `track` the additional indicators `names`. Those that it had keep their state."""
    old_names, history = track.point.indicators, track.history
    track.point = msgspec.structs.replace(track.point, indicators=names)
    history.indicators = remap_columns(history.indicators, old_names, names, fill=0)
    for learner in filter(None, (track.learner, track.replaced_learner)):
        learner.remap_indicators(old_names, names)


def _find_donor(sensor: SensorState, track: Track) -> Track:
    """Return the track whose baseline best evaluates the records of `track`, which is learning."""
    donors = [
        other
        for other in sensor.tracks
        if other.point.can_carry_over(track.point) and other.learner.maturity >= Maturity.EVALUATING
    ]
    return max(
        donors,
        key=lambda donor: (donor.level, donor.learner.maturity, donor is track),
        default=track,
    )


def _add_track(
    machine: MachineState, sensor: SensorState, point: OperatingPoint, time: int
) -> Track:
    if _find_exceeded_limit(machine, point):
        _remove_silent_tracks(machine, time)
        if cause := _find_exceeded_limit(machine, point):
            raise RecordError(cause, "`judder event MACHINE relearn` frees them.")
    sensor.tracks.append(Track.create(point, time))
    return sensor.tracks[-1]


def _find_exceeded_limit(machine: MachineState, point: OperatingPoint) -> str | None:
    """Return the limit that a new track for `point` would exceed, as an error's cause."""
    tracks = [track for sensor in machine.sensors.values() for track in sensor.tracks]
    regimes = {track.point.regime for track in tracks} | {point.regime}
    if len(regimes - {None}) > MAX_REGIMES:
        return f"the machine already has {MAX_REGIMES} regimes, which is the limit"
    if len(tracks) >= MAX_BASELINES:
        return (
            f"the machine already has {MAX_BASELINES} baselines, which is the limit; each sensor "
            "has one for each regime, sample rate and window length"
        )
    return None


def _remove_silent_tracks(machine: MachineState, time: int) -> None:
    """Remove silent tracks with no condition. One without a baseline is removed sooner."""
    for sensor in machine.sensors.values():
        sensor.tracks = [
            track
            for track in sensor.tracks
            if track.level
            or time - track.last_time < (SILENCE_LOOKBACK if track.learner.baseline else DAY)
        ]
