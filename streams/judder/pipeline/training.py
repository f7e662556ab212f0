"""Trains a health model: a baseline for each sensor and regime of healthy recordings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from judder.errors import InputError
from judder.pipeline.admission.tracks import create_sensor
from judder.pipeline.baseline.files import build_health_model
from judder.pipeline.baseline.fitting import FitContext, fit_baseline
from judder.pipeline.baseline.model import (
    Baseline,
    Maturity,
    OperatingPoint,
    compute_paper_features,
)
from judder.pipeline.batches import extract_batches
from judder.pipeline.catalog import Catalog, MachineConfig
from judder.pipeline.extract.indicators import ADDITIONAL_INDICATORS
from judder.pipeline.extract.observation import Features
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.policy import POLICY
from judder.pipeline.scoring import RecordScorer, ScoredRecord
from judder.pipeline.state import MachineState, Track
from judder.records.chunk import Chunk
from judder.records.limits import MAX_SAMPLE_MAGNITUDE
from judder.records.machine_settings import MIN_BASELINE_WINDOWS, MachineSettings
from judder.records.model_file import ModelFile
from judder.records.plant import Plant
from judder_models.arrays import FloatArray

_UNREACHABLE_LENGTH = 2**62  # of a baseline, so that every running window is learned
_MAX_FAULTY_WINDOWS = 5_000  # for each baseline


def train_health(
    healthy: Iterable[Chunk],
    faulty: Iterable[Chunk] = (),
    plant: Plant | None = None,
    provenance: dict[str, Any] | None = None,
) -> ModelFile:
    """Learn from the running windows of `healthy`, as a worker would.

    `faulty` enables Taguchi selection. The chunks count as one machine's, in the order given. A
    sensor or regime with too few windows is omitted, and named under `left_out` in the provenance.
    """
    machine, settings, state_counts = _learn_machine(healthy, plant or Plant())
    tracks = [
        (name, track)
        for name, sensor in machine.sensors.items()
        for track in sorted(sensor.tracks, key=_count_windows, reverse=True)
    ]
    usable = [item for item in tracks if _count_windows(item[1]) >= MIN_BASELINE_WINDOWS]
    if not usable:
        raise _build_too_few_windows_error(tracks, state_counts)
    profile = POLICY.machining if settings.kind == "cutting" else POLICY.continuous

    def fit_track(name: str, track: Track, faulty_features: FloatArray | None = None) -> Baseline:
        assert track.learner.sample is not None
        context = FitContext("", name, track.point, profile, POLICY)
        return fit_baseline(track.learner.sample, context, Maturity.SETTLED, faulty_features)

    baselines = [fit_track(name, track) for name, track in usable]
    features = _compute_faulty_features(faulty, build_health_model(baselines, {}), settings)
    baselines = [
        fit_track(name, track, features.get((name, replace(baseline.point, indicators=()))))
        for (name, track), baseline in zip(usable, baselines, strict=True)
    ]
    omitted = [
        f"{name}{f', regime {track.point.regime}' if track.point.regime else ''}: "
        f"{_count_windows(track)} windows"
        for name, track in tracks
        if 0 < _count_windows(track) < MIN_BASELINE_WINDOWS
    ]
    facts = {"source": "trained"} | ({"left_out": omitted} if omitted else {})
    return build_health_model(baselines, facts | (provenance or {}))


def _learn_machine(
    chunks: Iterable[Chunk], plant: Plant
) -> tuple[MachineState, MachineSettings, Counter[str]]:
    """Return the state after `chunks`, their settings, and the number of rows in each state."""
    scorer = RecordScorer(POLICY, ADDITIONAL_INDICATORS, raises_conditions=False)
    machine, settings, state_counts = MachineState(""), None, Counter[str]()
    for chunk, features in _iter_features(chunks, plant):
        settings = settings or replace(
            plant.get_settings(chunk.machine), baseline=_UNREACHABLE_LENGTH, bearings=(), gears=()
        )
        if chunk.cut:
            settings = replace(settings, kind="cutting")
        config = MachineConfig(settings, (), None, 0, 0)
        state_counts[_score_chunk(scorer, machine, chunk, features, config).row.state] += 1
    return machine, settings or plant.defaults, state_counts


def _compute_faulty_features(
    chunks: Iterable[Chunk], model: ModelFile, settings: MachineSettings
) -> dict[tuple[str, OperatingPoint], FloatArray]:
    """Return the features of Lu et al. (2014) of `chunks`, by the baseline that they belong to."""
    scorer = RecordScorer(POLICY, ADDITIONAL_INDICATORS, learns=False, raises_conditions=False)
    machine, config, scored = MachineState(""), MachineConfig(settings, (model,), None, 0, 0), None
    rows: dict[tuple[str, OperatingPoint], list[FloatArray]] = defaultdict(list)
    for chunk, features in _iter_features(chunks, Plant()):
        scored = _score_chunk(scorer, machine, chunk, features, config)
        if scored.prediction and not scored.selection.note:
            baseline = scored.prediction.baseline
            baseline_rows = rows[baseline.sensor, replace(baseline.point, indicators=())]
            if len(baseline_rows) < _MAX_FAULTY_WINDOWS:
                baseline_rows.append(compute_paper_features(features.ar_matrix, baseline.scale))
    if scored and not rows:
        sampling = (scored.selection.note or "").partition("it was trained")[2]
        raise InputError(
            "no faulty window can be compared with the healthy ones"
            + (f", which were taken{sampling}" if sampling else ""),
            "They need the same sensor, regime, rate and window, and a running machine.",
        )
    return {key: np.array(baseline_rows) for key, baseline_rows in rows.items()}


def _iter_features(chunks: Iterable[Chunk], plant: Plant) -> Iterator[tuple[Chunk, Features]]:
    """Yield each chunk whose samples are finite, with its features."""
    for entries, batch in extract_batches(Pipeline(Catalog.from_plant(plant)), chunks):
        for entry, features in zip(entries, batch, strict=True):
            if isinstance(entry.record, Chunk) and features.peak <= MAX_SAMPLE_MAGNITUDE:
                yield entry.record, features


def _score_chunk(
    scorer: RecordScorer,
    machine: MachineState,
    chunk: Chunk,
    features: Features,
    config: MachineConfig,
) -> ScoredRecord:
    sensor = machine.sensors.get(chunk.sensor) or create_sensor(machine, chunk.time)
    cadence = sensor.cadence
    if chunk.time <= cadence.last_time:  # the next recording has a clock of its own
        chunk = replace(chunk, time=cadence.last_time + (cadence.time_per_record or 1))
    scored = scorer.score(machine, sensor, chunk, features, config)
    machine.sensors[chunk.sensor] = sensor
    return scored


def _count_windows(track: Track) -> int:
    return track.learner.sample.record_count if track.learner.sample else 0


def _build_too_few_windows_error(
    tracks: list[tuple[str, Track]], state_counts: Counter[str]
) -> InputError:
    max_count = max((_count_windows(track) for _, track in tracks), default=0)
    unused = [
        f"{state_counts[state]} {text}"
        for state, text in (("idle", "idle"), ("sensor_fault", "flat, stuck or clipped"))
        if state_counts[state]
    ]
    return InputError(
        f"a baseline needs at least {MIN_BASELINE_WINDOWS} windows of a running machine, and there "
        f"are {max_count}" + (f" (besides {' and '.join(unused)})" if unused else ""),
        "Record for longer, add more recordings, or cut shorter windows with --window.",
    )
