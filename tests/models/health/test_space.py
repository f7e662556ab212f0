"""Tests of the Mahalanobis-Taguchi system. The tables are from Lu et al. (2014)."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from judder_models import MahalanobisTaguchi, WaveletAR
from judder_models.health import taguchi
from judder_models.health.space import classify_stage, compute_distance, fit_space

TABLE_2 = [
    [12.6596, 11.6476, 2.0088, 1.4113, 0.8029, 0.2152, 0.1703, 0.1328],
    [12.6885, 11.6316, 1.9789, 1.3542, 0.7955, 0.2255, 0.1741, 0.1356],
    [12.6753, 11.6344, 1.9908, 1.3871, 0.8048, 0.2168, 0.1707, 0.1353],
    [12.6696, 11.6170, 1.9811, 1.3794, 0.8038, 0.2169, 0.1782, 0.1333],
    [12.6602, 11.6247, 1.9926, 1.3935, 0.8071, 0.2120, 0.1749, 0.1238],
    [12.7062, 11.6544, 1.9851, 1.3911, 0.7982, 0.2188, 0.1701, 0.1367],
    [12.6904, 11.6415, 1.9842, 1.3958, 0.8019, 0.2133, 0.1681, 0.1425],
    [12.7053, 11.6178, 1.9692, 1.3776, 0.8057, 0.2307, 0.1792, 0.1370],
]
TABLE_3_NORMAL = [
    [12.7162, 11.6418, 1.9826, 1.3946, 0.8055, 0.2281, 0.1677, 0.1303],
    [12.7171, 11.6276, 1.9775, 1.3630, 0.8071, 0.2273, 0.1749, 0.1199],
    [12.7272, 11.6938, 1.9952, 1.3934, 0.8066, 0.2262, 0.1592, 0.1271],
    [12.7631, 11.6370, 1.9657, 1.3776, 0.8092, 0.2355, 0.1642, 0.1317],
]
TABLE_3_WORN = [
    [12.6851, 11.7671, 1.8333, 1.3133, 0.7581, 0.4003, 0.1844, 0.1161],
    [12.6662, 11.7570, 1.8504, 1.3368, 0.7604, 0.4170, 0.1797, 0.1168],
    [12.6434, 11.7149, 1.8185, 1.3063, 0.7584, 0.3785, 0.1872, 0.1193],
    [12.6591, 11.7237, 1.8676, 1.3518, 0.7586, 0.3786, 0.1816, 0.1210],
]
TABLE_5_RATIOS = np.array([21.24, 20.84, 15.75, 21.86, 15.94, 17.92, 19.23, 13.14, 13.98])
TABLE_5_PRESENT = [18.93, 17.36, 19.48, 17.79, 19.81, 19.52, 16.73, 17.01]
TABLE_5_ABSENT = [15.45, 18.57, 16.40, 17.75, 16.13, 16.36, 18.60, 18.37]


def generate_correlated_rows(count, seed=0):
    mixing = np.eye(8) + 0.25 * np.random.default_rng(9).normal(size=(8, 8))
    return np.random.default_rng(seed).normal(size=(count, 8)) @ mixing + 5


def compute_reference_distances(healthy, rows, shrinkage=0.0):
    scores = (rows - healthy.mean(axis=0)) / healthy.std(axis=0, ddof=1)
    correlation = (1 - shrinkage) * np.corrcoef(healthy.T) + shrinkage * np.eye(8)
    return np.einsum("ij,jk,ik->i", scores, np.linalg.inv(correlation), scores) / 8


def test_worn_rows_of_table_3_are_far_from_normal_rows():
    space = MahalanobisTaguchi().fit(TABLE_2)
    assert space.distance(TABLE_3_NORMAL).max() < 7
    assert space.distance(TABLE_3_WORN).min() > 120
    assert set(space.stage(TABLE_3_WORN)) == {"failure"}
    assert "failure" not in space.stage(TABLE_3_NORMAL)


def test_reproduces_means_and_selected_features_of_table_5():
    runs = taguchi.build_orthogonal_array(8)[:9]
    means = taguchi.compute_level_means(runs, TABLE_5_RATIOS)
    assert_allclose(means, [TABLE_5_PRESENT, TABLE_5_ABSENT], atol=0.01)
    assert list(np.flatnonzero(taguchi.find_useful_features(runs, TABLE_5_RATIOS)) + 1) == [
        1,
        3,
        4,
        5,
        6,
    ]


@pytest.mark.parametrize("feature_count", [1, 2, 3, 4, 7, 8, 11, 12, 16, 64])
def test_taguchi_array_is_orthogonal(feature_count):
    signs = 2 * taguchi.build_orthogonal_array(feature_count) - 1
    assert not signs.sum(axis=0).any()
    assert (signs.T @ signs == len(signs) * np.eye(feature_count)).all()


def test_signal_to_noise_is_larger_the_better():
    assert taguchi.compute_signal_to_noise(np.array([50, 200, 200])) == pytest.approx(20)


def test_selection_retains_discriminative_features_and_increases_faulty_distance():
    rng = np.random.default_rng(0)
    healthy, faulty = rng.normal(size=(150, 8)), rng.normal(size=(40, 8))
    faulty[:, [1, 4, 6]] += 6
    unselected = MahalanobisTaguchi().fit(healthy)
    selected = MahalanobisTaguchi().fit(healthy, faulty=faulty)
    assert unselected.kept_.all()
    assert selected.kept_[[1, 4, 6]].all()
    assert selected.distance(faulty).mean() > 1.3 * unselected.distance(faulty).mean()
    assert selected.distance(healthy).mean() == pytest.approx(1, abs=0.05)
    assert_allclose(selected.distance(faulty + 99 * ~selected.kept_), selected.distance(faulty))


def test_small_baseline_uses_ledoit_wolf_shrinkage():
    healthy, rows = generate_correlated_rows(30), generate_correlated_rows(20, seed=1)
    shrinkage = ledoit_wolf_shrinkage(healthy / healthy.std(axis=0))
    actual = MahalanobisTaguchi().fit(healthy).distance(rows)
    assert_allclose(actual, compute_reference_distances(healthy, rows, shrinkage))


def test_large_baseline_approaches_formula_without_shrinkage():
    healthy, rows = generate_correlated_rows(50_000), generate_correlated_rows(20, seed=1)
    actual = MahalanobisTaguchi().fit(healthy).distance(rows)
    assert_allclose(actual, compute_reference_distances(healthy, rows), rtol=0.01)


def test_mean_healthy_distance_has_confidence_099():
    healthy = generate_correlated_rows(150)
    confidence = MahalanobisTaguchi().fit(healthy).confidence(healthy)
    assert np.exp(np.log(confidence).mean()) == pytest.approx(0.99)


def test_stages_change_at_09_and_07():
    stages = [classify_stage(cv) for cv in (1, 0.9, 0.899, 0.7, 0.699, 0)]
    assert stages == ["normal", "normal", "danger", "danger", "failure", "failure"]


def test_distance_kernel_matches_estimator():
    healthy = generate_correlated_rows(40)
    space = fit_space(healthy)
    compiled = [compute_distance(row, space.mean, space.whitening) for row in healthy]
    assert_allclose(compiled, MahalanobisTaguchi().fit(healthy).distance(healthy))


@pytest.mark.parametrize(
    "healthy",
    [
        np.zeros((40, 8)),
        np.full((40, 8), 0.1),
        generate_correlated_rows(2),
        generate_correlated_rows(40)[:, [0] * 8],
    ],
    ids=["silence", "constant", "two rows", "collinear"],
)
def test_degenerate_baseline_scores_itself_normal_and_other_rows_finite(healthy):
    space = MahalanobisTaguchi().fit(healthy, faulty=healthy)
    assert set(space.stage(healthy)) == {"normal"}
    assert np.isfinite(space.distance(generate_correlated_rows(5))).all()


def test_pipeline_distinguishes_changed_spectrum_from_healthy():
    windows = np.random.default_rng(0).normal(size=(170, 2048))
    model = make_pipeline(WaveletAR(), MahalanobisTaguchi()).fit(windows[:150])
    assert model.score_samples(windows[150:]).min() > 0.9
    assert model.score_samples(windows[150:] + 3 * np.sin(np.arange(2048) * 0.3)).max() < 0.7


@parametrize_with_checks([MahalanobisTaguchi()])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_manual_example_runs():
    page = (Path(__file__).parents[3] / "docs/reference/python-api.md").read_text(encoding="utf-8")
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], namespace)
    assert namespace["md"].min() > 35
