"""Cross-validation of the diagnosis methods and the novelty check on held-out recordings."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from judder_models.arrays import BoolArray, FloatArray, IntArray
from judder_models.diagnosis.fitting import fit_method
from judder_models.diagnosis.folds import assign_folds
from judder_models.diagnosis.methods import DiagnosisFeatures, predict_probabilities
from judder_models.diagnosis.novelty import (
    compute_novelty,
    compute_novelty_inputs,
    compute_novelty_limits,
)
from judder_models.diagnosis.subset import MAX_RETAINED_WINDOWS, select_balanced_subset


class ValidationResult(NamedTuple):
    """The confusion matrices and novelty limits from `cross_validate`."""

    # For each method, the number of held-out windows by true class (rows) and predicted class
    # (columns). The last column counts the windows that were classified as `unknown`.
    confusions: dict[str, IntArray]
    limits: dict[str, FloatArray]  # for each method, each class's novelty limit, in dB
    folds: IntArray  # the fold in which each window was held out
    block_split_classes: list[int]  # the classes with too few recordings to hold out a complete one
    predictions: dict[str, IntArray]  # for each method, each window's column in `confusions`

    def compute_accuracy(self, method: str) -> float:
        """Return the balanced accuracy of `method`, which is the mean recall of the classes."""
        return float(self.compute_recall(method).mean())

    def compute_recall(self, method: str) -> FloatArray:
        """Return the fraction of each class's windows that `method` classified correctly."""
        confusion = self.confusions[method]
        return np.asarray(confusion.diagonal() / confusion.sum(axis=1))

    def select_best_method(self) -> str:
        """Return the first (cheapest) method within one standard error of the best accuracy."""
        most_accurate = max(self.confusions, key=self.compute_accuracy)
        recall = self.compute_recall(most_accurate)
        counts = self.confusions[most_accurate].sum(axis=1)
        error = np.sqrt((recall * (1 - recall) / counts).sum()) / len(counts)
        return next(
            method
            for method in self.confusions
            if self.compute_accuracy(method) >= self.compute_accuracy(most_accurate) - error
        )


def cross_validate(
    features: DiagnosisFeatures,
    labels: IntArray,
    recordings: IntArray,
    methods: Sequence[str],
    map_folds: Callable[..., Iterable[None]] = map,
    folds: IntArray | None = None,
) -> ValidationResult:
    """Cross-validate `methods`, and derive the novelty limits from the held-out windows.

    Parameters
    ----------
    labels : (window_count,), from 0 to class_count - 1, with at least `MIN_WINDOWS_PER_CLASS`
        windows in each class
    recordings : (window_count,), each window's recording number. The windows of a recording must be
        in time order.
    map_folds : the function that maps over the folds, such as an executor's `map`
    folds : (window_count,), each window's fold; by default those of `assign_folds`
    """
    folds, block_split_classes = assign_folds(labels, recordings) if folds is None else (folds, [])
    predictions = {method: np.empty(len(labels), int) for method in methods}

    def evaluate_fold(fold: int) -> None:
        test, train = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        for method, prediction in predictions.items():
            arrays = fit_method(method, features.take(train), labels[train], recordings[train])
            probabilities = predict_probabilities(method, arrays, features.take(test))
            prediction[test] = probabilities.argmax(axis=1)

    list(map_folds(evaluate_fold, np.unique(folds)))
    class_count, limits, confusions = labels.max() + 1, {}, {}
    for method, prediction in predictions.items():
        limits[method], is_unknown = _validate_novelty(
            compute_novelty_inputs(method, features), labels, folds, block_split_classes
        )
        prediction[is_unknown] = class_count
        confusions[method] = np.zeros((class_count, class_count + 1), int)
        np.add.at(confusions[method], (labels, prediction), 1)
    return ValidationResult(confusions, limits, folds, block_split_classes, predictions)


def _validate_novelty(
    shapes: FloatArray, labels: IntArray, folds: IntArray, block_split_classes: list[int]
) -> tuple[FloatArray, BoolArray]:
    """Return each class's novelty limit, and whether each window exceeds it when held out."""
    held_out, unseen_class = np.empty((2, len(labels)))
    nearest_class = np.empty(len(labels), int)
    # A balanced subset gives a rare class the same weight in the limits as a common class.
    subset = select_balanced_subset(labels, MAX_RETAINED_WINDOWS)
    for fold in np.unique(folds):
        test, train = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        retained = train[select_balanced_subset(labels[train], MAX_RETAINED_WINDOWS)]
        held_out[test], nearest = compute_novelty(shapes[test], shapes[retained])
        nearest_class[test] = labels[retained[nearest]]
        for label in range(labels.max() + 1):
            members = subset[(folds[subset] == fold) & (labels[subset] == label)]
            unseen_class[members] = compute_novelty(
                shapes[members], shapes[retained[labels[retained] != label]]
            )[0]
    limits = compute_novelty_limits(
        held_out[subset], unseen_class[subset], labels[subset], block_split_classes
    )
    return limits, held_out > limits[nearest_class]
