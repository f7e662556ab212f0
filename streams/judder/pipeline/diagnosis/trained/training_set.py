"""The training set of a diagnosis model: labelled recordings, validated and reduced to features."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future

import numpy as np

from judder.errors import InputError
from judder.pipeline.diagnosis.trained.diagnoser import (
    BATCH_SAMPLES,
    THREAD_COUNT,
    compute_diagnosis_features,
    is_same_rate,
)
from judder.pipeline.extract.samples import get_samples
from judder.records.chunk import Chunk
from judder.records.fault_labels import UNKNOWN
from judder.records.names import check_name
from judder.records.units import UNITS
from judder_models.arrays import Float32Array
from judder_models.diagnosis.fitting import MAX_CLASSES
from judder_models.diagnosis.folds import MIN_WINDOWS_PER_CLASS
from judder_models.diagnosis.methods import DiagnosisFeatures

# Each class's recordings: a sequence, or a mapping from the names that messages should use.
type ChunksByClass = Mapping[str, Sequence[Iterable[Chunk]] | Mapping[str, Iterable[Chunk]]]


class TrainingSet:
    """The features of every usable window, computed on `pool` as the recordings are read.

    `labels` and `recordings` give each window's class index, and the index of its recording within
    that class. Samples are retained only for one example window per class.
    """

    def __init__(self, classes: ChunksByClass, pool: Executor, methods: Sequence[str]) -> None:
        _check_class_names(list(classes))
        self.classes = list(classes)
        self.example_windows: dict[str, Float32Array] = {}
        self.max_channel_count = 0  # in one recording
        self.skipped_count = 0  # windows that were constant or not finite
        self.recording_names: list[str] = []  # of each window
        self._first_recording = ""
        self._origins: list[tuple[int, int]] = []  # (class index, recording index) per window
        completed: list[DiagnosisFeatures] = []
        pending: deque[Future[DiagnosisFeatures]] = deque()
        for batch in self._iter_batches(classes):
            pending.append(
                pool.submit(compute_diagnosis_features, np.stack(batch), self.rate, methods)
            )
            if len(pending) > 4 * THREAD_COUNT:
                completed.append(pending.popleft().result())
        completed += [future.result() for future in pending]
        self.features = DiagnosisFeatures(*map(np.concatenate, zip(*completed, strict=True)))
        self.labels, self.recordings = np.array(self._origins).T

    def _iter_batches(self, classes: ChunksByClass) -> Iterator[list[Float32Array]]:
        batch: list[Float32Array] = []
        for label, (name, recordings) in enumerate(classes.items()):
            if not isinstance(recordings, Mapping):
                recordings = {
                    f"recording {number} of {name}": chunks
                    for number, chunks in enumerate(recordings, 1)
                }
            count_before, skipped_before = len(self._origins), self.skipped_count
            for index, (recording, chunks) in enumerate(recordings.items()):
                for window in self._iter_usable_windows(recording, chunks):
                    self.example_windows.setdefault(name, window)
                    self._origins.append((label, index))
                    self.recording_names.append(recording)
                    batch.append(window)
                    if len(batch) * self.window_length >= BATCH_SAMPLES:
                        yield batch
                        batch = []
            _check_window_count(
                name, len(self._origins) - count_before, self.skipped_count - skipped_before
            )
        if batch:
            yield batch

    def _iter_usable_windows(
        self, recording: str, chunks: Iterable[Chunk]
    ) -> Iterator[Float32Array]:
        sensors = set()
        for chunk in chunks:
            self._check_same_sampling(recording, chunk)
            window = get_samples(chunk)
            if -np.inf < window.min() < window.max() < np.inf:
                sensors.add(chunk.sensor)
                yield window
            else:
                self.skipped_count += 1
        self.max_channel_count = max(self.max_channel_count, len(sensors))

    def _check_same_sampling(self, name: str, chunk: Chunk) -> None:
        unit = UNITS[chunk.unit][0]
        if not self._first_recording:
            self._first_recording = name
            self.rate, self.window_length, self.unit = chunk.rate, chunk.length, unit
        first = self._first_recording
        if not is_same_rate(chunk.rate, self.rate):
            raise InputError(
                f"the sample rates are mixed: {first} has {self.rate:,.0f} Hz, "
                f"and {name} has {chunk.rate:,.0f} Hz",
                "Resample the recordings to one rate, or train a model for each rate.",
            )
        if chunk.length != self.window_length:
            raise InputError(
                f"the window lengths are mixed: {first} gives {self.window_length:,} samples, "
                f"and {name} gives {chunk.length:,}",
                "Set one length with --window.",
            )
        if unit != self.unit:
            raise InputError(
                f"the units are mixed: {first} is in {self.unit}, and {name} in {unit}",
                "State the unit with --unit, or choose one channel with --channel.",
            )


def _check_class_names(names: list[str]) -> None:
    if len(names) < 2:
        raise InputError(
            f"there is only one class, {names[0]!r}" if names else "there are no classes",
            "Diagnosis needs at least two classes, with one subdirectory each. "
            "To learn from healthy recordings alone, use `judder train health`.",
        )
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"there are {len(names):,} classes; the limit is {MAX_CLASSES}",
            "Merge similar classes, or train a model for each type of machine.",
        )
    for name in names:
        check_name("class", name)
        if name.casefold() == UNKNOWN:
            raise InputError(
                f"a class cannot be called {name!r}: it is reserved for unrecognized windows",
                "Rename or remove its directory.",
            )


def _check_window_count(name: str, count: int, skipped_count: int) -> None:
    if count < MIN_WINDOWS_PER_CLASS:
        remark = f", excluding {skipped_count:,} that are constant or not finite"
        raise InputError(
            f"the class {name!r} has too few windows: {count}{remark if skipped_count else ''}",
            f"Each class needs at least {MIN_WINDOWS_PER_CLASS}. "
            "Add recordings, or use a shorter --window.",
        )
