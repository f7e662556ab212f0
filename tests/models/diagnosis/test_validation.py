import numpy as np
import pytest

from judder_models.diagnosis.bands import LINEAR_BAND_COUNT, compute_band_levels
from judder_models.diagnosis.folds import assign_folds
from judder_models.diagnosis.methods import METHODS, DiagnosisFeatures
from judder_models.diagnosis.validation import ValidationResult, cross_validate


@pytest.mark.parametrize("length", [256, 1001, 19_456])
def test_linear_bands_sum_to_mean_square(length):
    tone = 7 + 2 * np.sin(0.9 * np.arange(length))
    power = 10 ** (compute_band_levels(tone[None])[0, :LINEAR_BAND_COUNT] / 10)
    assert power.sum() == pytest.approx(2, rel=0.02)
    assert power.argmax() == int(0.9 / np.pi * LINEAR_BAND_COUNT)


def test_recording_is_not_split_between_folds():
    recordings = np.repeat(np.arange(14), 10)
    folds, block_split_classes = assign_folds((recordings >= 12).astype(int), recordings)
    assert not block_split_classes
    assert not np.ptp(folds.reshape(14, 10), axis=1).any()
    assert folds[::10].tolist() == [0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 0, 1]


@pytest.mark.parametrize("recordings", [[0] * 10, [0] * 9 + [1]])
def test_class_with_too_few_recordings_is_split_into_blocks(recordings):
    folds, block_split_classes = assign_folds(np.zeros(10, int), np.array(recordings))
    assert (folds.tolist(), block_split_classes) == ([0, 0, 1, 1, 2, 2, 3, 3, 4, 4], [0])


def test_features_that_only_identify_the_recording_score_at_chance():
    rng = np.random.default_rng(0)
    recordings = np.repeat(np.arange(60), 5)
    signatures = rng.normal(size=(60, 80))[recordings] + 0.1 * rng.normal(size=(300, 80))
    result = cross_validate(
        DiagnosisFeatures(signatures, signatures[:, :64], signatures[:, :32]),
        recordings % 2,
        recordings,
        METHODS,
    )
    for method in METHODS:
        assert result.compute_accuracy(method) == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(("correct_count", "expected_method"), [(89, "spectrum"), (80, "emd")])
def test_more_expensive_method_is_selected_only_if_significantly_better(
    correct_count, expected_method
):
    confusions = {
        method: np.array([[count, 100 - count, 0], [100 - count, count, 0]])
        for method, count in {"spectrum": correct_count, "emd": 90}.items()
    }
    assert (
        ValidationResult(confusions, {}, np.zeros(200), [], {}).select_best_method()
        == expected_method
    )
