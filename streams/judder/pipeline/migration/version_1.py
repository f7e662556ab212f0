"""Snapshots of version 1, from Judder 0.1.0.

A machine keeps its baselines, its progress in learning and its open alarm. That version had one
track for each band of speed, where there is now one for all speeds.
"""

from collections import defaultdict
from typing import Any

import msgspec
import numpy as np

from judder.pipeline.admission.streams import WAVEFORM
from judder.pipeline.baseline.fitting import FitContext, fit_baseline
from judder.pipeline.baseline.learner import BaselineLearner
from judder.pipeline.baseline.model import FEATURE_COUNT, Baseline, Maturity, OperatingPoint
from judder.pipeline.baseline.sample import BaselineSample, get_row_dtype
from judder.pipeline.diagnosis.defects import FaultState
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.extract.cuts.tracker import CutTracker
from judder.pipeline.extract.indicators import STANDARD_LEVEL_COUNT
from judder.pipeline.limits.rules import BASELINE
from judder.pipeline.migration.baselines import convert_levels
from judder.pipeline.migration.fields import convert_stored
from judder.pipeline.migration.version_2 import Stored, convert_cadence, convert_machine
from judder.pipeline.operating_state.gate import Gate
from judder.pipeline.persistence.conditions import ActiveCondition, ConditionSet
from judder.pipeline.policy import POLICY
from judder.pipeline.state import MachineState, SensorCondition, SensorState, Track
from judder.records.literals import FaultName
from judder_models.features.tones import TONE_COUNT

_SAMPLE_ROW = np.dtype(
    [("levels", "<f4", STANDARD_LEVEL_COUNT), ("features", "<f4", FEATURE_COUNT), ("key", "<f4")]
)


class _StoredBaseline(msgspec.Struct):
    id: str
    sensor: str
    point: OperatingPoint
    windows: int
    first: int
    last: int
    scale: float
    confidence_scale: float
    mean: np.ndarray
    whitening: np.ndarray
    levels: np.ndarray
    lines: np.ndarray


class _StoredVerdict(msgspec.Struct):
    tier: int  # the level of the condition
    severity: float | None
    reason: str | None
    fault: FaultName | None


class _StoredTrack(msgspec.Struct):
    """One sensor in one regime and one band of speed."""

    point: OperatingPoint
    last: int
    learner: BaselineSample | None
    guide: np.ndarray | None  # provisional levels
    baseline: _StoredBaseline | None
    replaced: np.ndarray | None
    cuts: int
    fresh_tool: bool
    has_stopped: bool
    scored_by: str | None
    by_model: bool
    verdict: _StoredVerdict
    faults: tuple[Any, FaultName | None, Any, Any]

    @property
    def sample_size(self) -> int:
        return self.learner.record_count if self.learner else 0


class _StoredSensor(msgspec.Struct):
    first: int
    tracks: list[_StoredTrack]
    level: float | None
    stop_level: float | None
    limit_verdict: _StoredVerdict
    cut: dict[str, Any] | None
    status: SensorCondition
    spectrum_at: int
    diagnosed_at: int
    diagnosed_by: str | None


def migrate_snapshot(stored: Stored) -> MachineState:
    """Return the state of a stored machine."""
    sensors = {
        name: _convert_sensor(stored["name"], name, sensor)
        for name, sensor in stored["sensors"].items()
    }
    return convert_machine(stored | {"summary": (None, None)}, sensors)


def _convert_sensor(machine: str, name: str, stored: Stored) -> SensorState:
    old = convert_stored(stored, _StoredSensor)
    bands_by_point: dict[OperatingPoint, list[_StoredTrack]] = defaultdict(list)
    for track in old.tracks:
        point = msgspec.structs.replace(track.point, rpm=None)
        similar = (other for other in bands_by_point if other.has_same_sampling(point))
        bands_by_point[next(similar, point)].append(track)
    profile = POLICY.continuous if old.cut is None else POLICY.machining
    sensor = SensorState(
        old.first,
        convert_cadence(stored["cadence"]),
        tracks=[
            track
            for point, bands in bands_by_point.items()
            for track in _merge_bands(FitContext(machine, name, point, profile, POLICY), bands)
        ],
        faults=FaultState(FaultMemory.from_fault(old.tracks[0].faults[1] if old.tracks else None)),
        status=old.status,
        spectrum_at=old.spectrum_at,
        diagnosed_at=old.diagnosed_at,
        diagnosed_by=old.diagnosed_by,
    )
    is_rms_limit = (old.limit_verdict.reason or "").startswith("RMS")
    _activate(
        sensor.conditions, "rms_limit" if is_rms_limit else "velocity_limit", old.limit_verdict
    )
    if old.cut is None:
        sensor.gates[WAVEFORM] = _build_gate(old)
    else:  # each tool takes its fresh level from its baseline, with its next record
        sensor.cuts = CutTracker(old.cut.get("number", 0), steady_at=old.cut.get("steady_at", 0))
    return sensor


def _build_gate(old: _StoredSensor) -> Gate:
    return Gate(
        old.tracks[0].point.unit if old.tracks else "",
        old.level,
        old.stop_level,
        running_count=sum(
            track.baseline.windows if track.baseline else track.sample_size for track in old.tracks
        ),
        has_restarted=any(track.has_stopped for track in old.tracks),
    )


def _merge_bands(context: FitContext, bands: list[_StoredTrack]) -> list[Track]:
    """Keep each finished baseline, for the speeds nearest to it.

    Where no band has one yet, the records of all bands go into one sample.
    """
    finished = [band for band in bands if band.baseline or band.by_model]
    if not finished:
        return [_build_track(context, max(bands, key=lambda band: band.sample_size), bands)]

    def find_nearest(band: _StoredTrack) -> _StoredTrack:
        return min(finished, key=lambda other: other.point.get_speed_difference(band.point))

    return [
        _build_track(context, main, [band for band in bands if find_nearest(band) is main])
        for main in finished
    ]


def _build_track(context: FitContext, main: _StoredTrack, bands: list[_StoredTrack]) -> Track:
    """Return the track that continues `main`, and takes over the other `bands`."""
    sample, track = _merge_samples(main, bands), Track.create(main.point, main.last)
    track.learner = learner = BaselineLearner(sample, began_at_tool_change=main.fresh_tool)
    if main.replaced is not None:
        learner.replaced_levels = convert_levels(main.replaced)
    if main.baseline:
        fields = msgspec.structs.asdict(main.baseline)
        fields["levels"] = convert_levels(main.baseline.levels)
        maturity = Maturity.SCORING if sample else Maturity.SETTLED
        learner.install(Baseline(maturity=maturity, tones=np.zeros(TONE_COUNT), **fields))
    elif sample and sample.record_count >= context.profile.gating_targets[0].record_count:
        has_levels = any(band.guide is not None for band in bands)
        maturity = Maturity.EVALUATING if has_levels else Maturity.GATING
        learner.install(fit_baseline(sample, context, maturity))
    track.model_id = main.scored_by if main.by_model else None
    worst = max((band.verdict for band in bands), key=lambda verdict: verdict.tier)
    _activate(track.conditions, BASELINE, worst)
    return track


def _merge_samples(main: _StoredTrack, bands: list[_StoredTrack]) -> BaselineSample | None:
    """Each band's features of Lu et al. (2014) have their own scale, so only `main`'s stay."""
    if main.learner is None:
        return None
    others = [band for band in bands if band is not main and main.learner.scale]
    samples = [(band, band.learner) for band in (main, *others) if band.learner]
    parts = []
    for band, sample in samples:
        stored_rows = np.frombuffer(sample.data, _SAMPLE_ROW)
        rows = np.zeros(len(stored_rows), get_row_dtype(STANDARD_LEVEL_COUNT))
        rows["levels"], rows["key"] = stored_rows["levels"], stored_rows["key"]
        rows["features"] = stored_rows["features"] if band is main else np.nan
        rows["rpm"], rows["load"] = band.point.rpm or np.nan, np.nan
        parts.append(rows)
    return msgspec.structs.replace(
        main.learner,
        record_count=sum(sample.record_count for _, sample in samples),
        cut_count=main.cuts,
        first_time=min(
            (sample.first_time for _, sample in samples if sample.first_time), default=0
        ),
        last_time=max(sample.last_time for _, sample in samples),
        running_time=sum(sample.running_time for _, sample in samples),
        data=bytearray(np.concatenate(parts).tobytes()),
        spectrum_sum=np.sum([sample.spectrum_sum for _, sample in samples], axis=0),
    )


def _activate(conditions: ConditionSet, name: str, verdict: _StoredVerdict) -> None:
    if verdict.tier:
        severity = verdict.severity or 0.0
        conditions.activate(
            name, ActiveCondition(verdict.tier, severity, verdict.reason, verdict.fault)
        )
