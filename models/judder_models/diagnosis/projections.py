"""Two-dimensional projections of held-out windows, by PCA and by supervised LLE."""

import numpy as np
from sklearn.decomposition import PCA

from judder_models.arrays import FloatArray, IntArray
from judder_models.diagnosis.scaling import compute_feature_scale
from judder_models.diagnosis.slle import SupervisedLLE
from judder_models.diagnosis.subset import MAX_RETAINED_WINDOWS


def project_to_2d(
    train: FloatArray, labels: IntArray, test: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Fit PCA and SLLE to the IMF statistics `train`, and project `test` with each.

    Both results are (test_count, 2). Only held-out windows are meaningful in a plot, because SLLE
    separates its training points even if their labels are random. With more than three classes,
    SLLE has more than two dimensions, and is projected by the linear map that best arranges the
    classes on a circle.
    """
    scale, class_count = compute_feature_scale(train, labels), labels.max() + 1
    train, test = train / scale, test / scale
    slle = SupervisedLLE(max(class_count - 1, 2), max_samples=MAX_RETAINED_WINDOWS).fit(
        train, labels
    )
    embedded = slle.transform(test)
    if class_count > 3:
        angles = 2 * np.pi * labels[slle.kept_] / class_count
        circle = np.column_stack([np.sin(angles), np.cos(angles)])
        embedded = embedded @ np.linalg.lstsq(slle.embedding_, circle)[0] + circle.mean(axis=0)
    return PCA(2, svd_solver="covariance_eigh").fit(train).transform(test), embedded
