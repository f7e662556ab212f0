"""Training of a diagnosis model: cross-validate the methods, select one and fit it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from threadpoolctl import ThreadpoolController

from judder.errors import InputError
from judder.pipeline.diagnosis.trained.diagnoser import THREAD_COUNT, DiagnosisSettings
from judder.pipeline.diagnosis.trained.training_set import ChunksByClass, TrainingSet
from judder.records.model_file import ModelFile
from judder.records.times import MINUTE
from judder_models.diagnosis.fitting import fit_method
from judder_models.diagnosis.methods import METHODS
from judder_models.diagnosis.novelty import compute_novelty_inputs
from judder_models.diagnosis.subset import MAX_RETAINED_WINDOWS, select_balanced_subset
from judder_models.diagnosis.validation import ValidationResult, cross_validate

_MIN_RELIABLE_ACCURACY = 0.9  # a lower cross-validated accuracy gets a note


class DiagnosisTrainingResult(NamedTuple):
    """A trained diagnosis model, with the data and the validation that it is based on."""

    model: ModelFile
    method: str
    validation: ValidationResult
    training_set: TrainingSet

    def list_notes(self) -> list[str]:
        """Return the caveats on the validation results, for the user."""
        training_set, validation, notes = self.training_set, self.validation, []
        accuracy = validation.compute_accuracy(self.method)
        if accuracy < _MIN_RELIABLE_ACCURACY:
            notes.append(
                f"this model's accuracy on held-out windows is only {accuracy:.0%}, where "
                f"guessing gets {1 / len(training_set.classes):.0%}. Add recordings, try a longer "
                "--window, or merge the classes that it confuses"
            )
        if validation.block_split_classes:
            names = ", ".join(
                training_set.classes[label] for label in validation.block_split_classes
            )
            notes.append(
                f"{names}: too few recordings to hold one out, so contiguous blocks were held out. "
                "That overestimates the accuracy, and data from another load or day may be "
                "classified as unknown. Record each class at least twice"
            )
        if training_set.max_channel_count > 1:
            notes.append(
                f"recordings have up to {training_set.max_channel_count} channels, which were "
                "pooled for training. To train on one, select it with --channel"
            )
        if training_set.skipped_count:
            notes.append(
                f"windows skipped as constant or not finite: {training_set.skipped_count:,}"
            )
        return notes


def train_diagnosis(
    classes: ChunksByClass,
    method: str = "auto",
    every: int = MINUTE,
    *,
    compare: bool = False,
    provenance: Mapping[str, object] | None = None,
    folds: Mapping[str, int] | None = None,
) -> DiagnosisTrainingResult:
    """Train on each class's recordings, on all cores. A recording is an iterable of chunks.

    `every` is the time in ns between diagnoses of one sensor in the stream. With `compare`, all
    methods are validated even though one is named. `folds` assigns each recording, by its name, to
    a validation fold. Raises `InputError` for unusable recordings.
    """
    check_method(method)
    methods = METHODS if compare or method == "auto" else (method,)
    # Each task uses one thread. The libraries' threads would compete, and sum in varying order.
    # OpenMP's limit holds only in the thread that sets it.
    limit_threads = partial(ThreadpoolController().limit, limits=1)
    with limit_threads(), ThreadPoolExecutor(THREAD_COUNT, initializer=limit_threads) as pool:
        training_set = TrainingSet(classes, pool, methods)
        features, labels = training_set.features, training_set.labels
        window_folds = None
        if folds is not None:
            window_folds = np.array([folds[name] for name in training_set.recording_names])
        validation = cross_validate(
            features, labels, training_set.recordings, methods, pool.map, window_folds
        )
        selected_method = validation.select_best_method() if method == "auto" else method
        arrays = fit_method(selected_method, features, labels, training_set.recordings)
    retained = select_balanced_subset(labels, MAX_RETAINED_WINDOWS)
    outlines = compute_novelty_inputs(selected_method, features.take(retained))
    arrays["outlines"] = outlines.astype(np.float32)
    arrays["limits"] = validation.limits[selected_method][labels[retained]].astype(np.float32)
    settings = DiagnosisSettings(
        selected_method,
        training_set.classes,
        float(training_set.rate),
        training_set.window_length,
        training_set.unit,
        every,
    )
    statistics = {
        "windows": dict(zip(training_set.classes, np.bincount(labels).tolist(), strict=True)),
        "validation": {name: round(validation.compute_accuracy(name), 4) for name in methods},
    }
    model = ModelFile.build(
        "diagnosis", msgspec.structs.asdict(settings), arrays, {**statistics, **(provenance or {})}
    )
    return DiagnosisTrainingResult(model, selected_method, validation, training_set)


def check_method(method: str) -> None:
    """Raise `InputError` unless `method` is `auto` or the name of a diagnosis method."""
    if method not in ("auto", *METHODS):
        raise InputError(f"there is no method {method!r}", f"Use auto, {', '.join(METHODS)}.")
