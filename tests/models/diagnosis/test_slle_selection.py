"""The choice of the free parameters of EMD-SLLE-RBF."""

import numpy as np

from judder_models.diagnosis.methods import classify_imf_statistics
from judder_models.diagnosis.slle_selection import SlleParameters, fit_slle, select_slle_parameters

LABELS = np.repeat([0, 1], 120)


def compute_accuracy(generate_features, parameters):
    arrays = fit_slle(generate_features(0), LABELS, parameters)
    probabilities = classify_imf_statistics("emd-slle", arrays, generate_features(1))
    return np.mean(probabilities.argmax(axis=1) == LABELS)


def test_weighting_suppresses_uninformative_features():
    def generate_features(seed):
        features = np.random.default_rng(seed).standard_normal((len(LABELS), 64))
        features[:, 0] += 3 * LABELS
        return features

    unweighted = compute_accuracy(generate_features, SlleParameters(weighting=0))
    assert compute_accuracy(generate_features, SlleParameters()) > unweighted + 0.05


def test_validation_disables_weighting_if_the_class_means_are_uninformative():
    def generate_features(seed):
        """Return two concentric rings, and a feature that separates them only weakly."""
        rng = np.random.default_rng(seed)
        angles = np.linspace(0, 32 * np.pi, len(LABELS), endpoint=False) + 0.1 * seed
        radii = 1 + LABELS + rng.normal(0, 0.05, len(LABELS))
        weak = LABELS + rng.standard_normal(len(LABELS))
        return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), weak])

    selected = select_slle_parameters(generate_features(0), LABELS, np.zeros_like(LABELS))
    assert selected.weighting == 0
    default_accuracy = compute_accuracy(generate_features, SlleParameters())
    assert compute_accuracy(generate_features, selected) > default_accuracy + 0.15
