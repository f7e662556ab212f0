import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles, make_swiss_roll
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from judder_models import EMDFeatures, RBFNetwork, SupervisedLLE
from judder_models.diagnosis.subset import select_balanced_subset


@parametrize_with_checks([SupervisedLLE(), RBFNetwork()])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_slle_with_alpha_zero_equals_unsupervised_lle():
    points, _ = make_swiss_roll(400, random_state=0)
    supervised = SupervisedLLE(2, 12, alpha=0).fit(points[:300], np.arange(300) % 2)
    reference = LocallyLinearEmbedding(n_neighbors=12, eigen_solver="dense").fit(points[:300])
    actual, expected = (
        supervised.transform(points[300:]) / 300**0.5,
        reference.transform(points[300:]),
    )
    np.testing.assert_allclose(
        actual * np.sign((actual * expected).sum(axis=0)), expected, atol=1e-4
    )


def test_slle_with_alpha_one_maps_classes_to_simplex_vertices():
    labels = np.arange(80) % 4
    embedding = SupervisedLLE(alpha=1).fit_transform(
        np.random.default_rng(0).normal(size=(80, 64)), labels
    )
    expected = np.where(labels[:, None] == labels, 3, -1)
    np.testing.assert_allclose(embedding @ embedding.T, expected, atol=1e-6)


def test_noise_with_random_labels_scores_at_chance():
    rng = np.random.default_rng(0)
    pipeline = make_pipeline(EMDFeatures(10_000), StandardScaler(), SupervisedLLE(), RBFNetwork())
    windows, labels = rng.standard_normal((300, 512)), rng.integers(0, 3, 300)
    assert pipeline.fit(windows, labels).score(windows, labels) > 0.95  # the score if labels leaked
    assert cross_val_score(pipeline, windows, labels, cv=3).mean() == pytest.approx(1 / 3, abs=0.08)


def test_fitting_ten_thousand_samples_needs_under_300_mb():
    samples, labels = make_blobs(10_000, 64, centers=3, random_state=0)
    tracemalloc.start()
    pipeline = make_pipeline(SupervisedLLE(), RBFNetwork()).fit(samples, labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 300e6
    assert pipeline.score(samples[:500], labels[:500]) == 1


def test_rbf_network_learns_nonlinear_boundary():
    samples, labels = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    names = np.array(["outer", "inner"])[labels]
    assert RBFNetwork().fit(samples[:200], names[:200]).score(samples[200:], names[200:]) > 0.99


def test_balanced_subset_includes_small_classes_and_splits_remainder_equally():
    labels = np.repeat([0, 1, 2], [5000, 10, 700])
    assert np.bincount(labels[select_balanced_subset(labels, 1000)]).tolist() == [495, 10, 495]


@pytest.mark.parametrize(
    ("estimator", "class_count", "pattern"),
    [
        (SupervisedLLE(), 1, "one class"),
        (RBFNetwork(), 1, "one class"),
        (SupervisedLLE(alpha=2), 2, "alpha"),
        (SupervisedLLE(n_neighbors=20), 2, "n_neighbors.*20"),
        (SupervisedLLE(reg=0), 2, "reg"),
        (SupervisedLLE(max_samples=3), 2, "max_samples.*3"),
        (RBFNetwork(n_centres=0), 2, "n_centres"),
        (RBFNetwork(width=0), 2, "width"),
    ],
)
def test_error_names_invalid_parameter(estimator, class_count, pattern):
    with pytest.raises(ValueError, match=pattern):
        estimator.fit(np.eye(20), np.arange(20) % class_count)
