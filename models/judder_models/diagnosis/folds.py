"""Assignment of labelled windows to cross-validation folds."""

import numpy as np

from judder_models.arrays import IntArray

FOLD_COUNT = 5
MIN_WINDOWS_PER_CLASS = 8


def assign_folds(
    labels: IntArray, recordings: IntArray, fold_count: int = FOLD_COUNT
) -> tuple[IntArray, list[int]]:
    """Return each window's fold, and the classes that had to be split into contiguous blocks.

    Folds consist of complete recordings where possible. Adjacent windows are nearly identical, so
    shuffling them would overestimate every method's accuracy.
    """
    folds, block_split_classes = np.empty(len(labels), int), []
    for label in range(labels.max() + 1):
        members = np.flatnonzero(labels == label)
        recording_ids, recording_indices = np.unique(recordings[members], return_inverse=True)
        fold = recording_indices * min(fold_count, len(recording_ids)) // len(recording_ids)
        if len(members) - np.bincount(fold).max() < MIN_WINDOWS_PER_CLASS // 2:
            fold = np.arange(len(members)) * fold_count // len(members)
            block_split_classes.append(label)
        folds[members] = fold
    return folds, block_split_classes
