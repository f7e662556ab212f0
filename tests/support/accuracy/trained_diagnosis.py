"""Trains and evaluates diagnosis models on arrays of labelled windows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from judder.pipeline.diagnosis.trained.diagnoser import Diagnoser, compute_diagnosis_features
from judder.pipeline.diagnosis.trained.training import train_diagnosis
from judder.records.chunk import Chunk
from judder.records.model_file import decode_model, encode_model
from judder.simulation import START, gearbox
from judder_models.diagnosis.fitting import fit_method
from judder_models.diagnosis.methods import EMD_METHODS, predict_probabilities

_WINDOW_LENGTH = 4096
# The recordings of each class, each with the shape (window_count, sample_count).
type RecordingsByClass = dict[str, list[np.ndarray]]


def load_classes(
    directory: Path, predicate: Callable[[Path], bool] = lambda _: True
) -> RecordingsByClass:
    """Load each file ``directory/CLASS/*.npy`` for which ``predicate`` is true."""
    classes: RecordingsByClass = {}
    for path in filter(predicate, sorted(directory.glob("*/*.npy"))):
        signal = np.load(path).astype(np.float32)
        sample_count = len(signal) // _WINDOW_LENGTH * _WINDOW_LENGTH
        windows = signal[:sample_count].reshape(-1, _WINDOW_LENGTH)
        classes.setdefault(path.parent.name, []).append(windows)
    return classes


def load_gear_grades(directory: Path) -> tuple[RecordingsByClass, RecordingsByClass]:
    """Split the 52 records of each file ``directory/CLASS.npy`` into two halves."""
    records = {path.stem: np.load(path).astype("<f4") for path in sorted(directory.glob("*.npy"))}
    return (
        {name: [windows[:26]] for name, windows in records.items()},
        {name: [windows[26:]] for name, windows in records.items()},
    )


def train_diagnoser(classes: RecordingsByClass, method: str, rate: float) -> Diagnoser:
    """Train a model, and load it from its serialized form as a worker would."""

    def to_chunks(windows: np.ndarray) -> list[Chunk]:
        return [Chunk("rig", "sensor", START, rate, "raw", window.tobytes()) for window in windows]

    chunks = {name: [*map(to_chunks, recordings)] for name, recordings in classes.items()}
    return Diagnoser(decode_model(encode_model(train_diagnosis(chunks, method).model)))


def compute_accuracy(
    diagnoser: Diagnoser, classes: RecordingsByClass, expected: str | None = None
) -> float:
    """Return the fraction of windows diagnosed as ``expected``, by default as their true class."""
    is_correct = [
        diagnosis == (expected or name)
        for name, recordings in classes.items()
        for diagnosis, _ in diagnoser.diagnose(np.concatenate(recordings))
    ]
    return float(np.mean(is_correct))


def run_paper_experiment(seed: int, noise_db: float) -> dict[str, float]:
    """Repeat the experiment of Li et al. (2012) on a simulated gear, and return the accuracies.

    Each class has ten training samples and ten test samples. The result is keyed by method.
    """
    samples, rate = gearbox.gear_samples(seed, noise_db=noise_db), gearbox.SAMPLE_RATE
    features = compute_diagnosis_features(np.concatenate(list(samples.values())), rate)
    labels, is_training = np.arange(60) // 20, np.arange(60) % 20 < 10
    is_test, accuracies = ~is_training, {}
    for method in EMD_METHODS:
        parameters = fit_method(
            method, features.take(is_training), labels[is_training], np.zeros(30, int)
        )
        predictions = predict_probabilities(method, parameters, features.take(is_test)).argmax(
            axis=1
        )
        accuracies[f"{method}, no gate"] = float(np.mean(predictions == labels[is_test]))
    training_set = {name: [windows[:10]] for name, windows in samples.items()}
    test_set = {name: [windows[10:]] for name, windows in samples.items()}
    accuracies["auto"] = compute_accuracy(train_diagnoser(training_set, "auto", rate), test_set)
    return accuracies
