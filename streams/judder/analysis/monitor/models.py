"""Loads the model files of ``judder monitor --model``, and checks that they fit the recordings."""

from collections.abc import Iterable
from pathlib import Path

from judder.errors import InputError
from judder.pipeline.baseline.files import describe_baselines
from judder.pipeline.baseline.model import OperatingPoint
from judder.pipeline.model_cache import ModelCache
from judder.records.chunk import Chunk
from judder.records.model_file import ModelFile, read_model
from judder.records.units import UNITS

type ModelsByPath = dict[Path, ModelFile]


def load_models(paths: Iterable[Path]) -> ModelsByPath:
    """Read and validate model files.

    Raises:
        InputError: If a file is invalid, or more than one is a diagnosis model.
    """
    models = {path: read_model(path) for path in paths}
    for path, model in models.items():
        try:  # Decoding a model's arrays validates them.
            if model.kind == "diagnosis":
                ModelCache().get_diagnoser(model)
            else:
                describe_baselines(model)
        except InputError as error:
            raise InputError(f"{path}: {error.cause}", error.fix) from None
    diagnosis_paths = [str(path) for path, model in models.items() if model.kind == "diagnosis"]
    if len(diagnosis_paths) > 1:
        raise InputError(
            f"--model accepts at most one diagnosis model, got {' and '.join(diagnosis_paths)}",
            "Pass only one of them.",
        )
    return models


def get_common_window_length(models: ModelsByPath) -> int | None:
    """Return the window length in samples that the models require, or None if they require none.

    Raises:
        InputError: If the models were trained on different window lengths.
    """
    lengths = {path: model.window for path, model in models.items() if model.window}
    if len(set(lengths.values())) > 1:
        listing = ", ".join(f"{path} on {length:,}" for path, length in lengths.items())
        raise InputError(
            f"the models were trained on windows of different lengths: {listing} samples",
            "Train them with the same --window, or choose one length with --window.",
        )
    return next(iter(lengths.values()), None)


def check_compatibility(models: ModelsByPath, chunks: list[Chunk]) -> list[str]:
    """Return a note for each health model that lacks a baseline for a sensor and regime.

    ``chunks`` has one chunk for each channel of the recordings. Only their metadata is used.

    Raises:
        InputError: If every model mismatches every chunk in sample rate, window length or unit.
    """
    model_cache, notes, errors = ModelCache(), [], []
    for path, model in models.items():
        if model.kind == "diagnosis":
            mismatches = [
                model_cache.get_diagnoser(model).describe_mismatch(chunk) for chunk in chunks
            ]
        else:
            # Speed is not checked here. It varies between windows, so each row's note reports it.
            tracks = [
                (chunk.sensor, OperatingPoint.from_record(chunk, UNITS[chunk.unit][0]))
                for chunk in chunks
            ]
            matches = {track: model_cache.find_baseline((model,), *track) for track in tracks}
            mismatches = [mismatch for _, mismatch in matches.values()]
            missing = [
                (sensor, point.regime)
                for (sensor, point), match in matches.items()
                if match == (None, None)
            ]
            if missing:
                available = [
                    (baseline["sensor"], baseline["regime"])
                    for baseline in describe_baselines(model)
                ]
                notes.append(
                    f"{path} has no baseline for {_format_tracks(missing)}, only for "
                    f"{_format_tracks(available)}. If they are the same, set the names with "
                    "--sensor and --regime"
                )
        if all(mismatches):
            errors.append(f"{path} does not fit the recording; {mismatches[0]}")
    if models and len(errors) == len(models):
        raise InputError(
            errors[0], "Check --rate, --window and --unit, or train a model on such recordings."
        )
    return notes


def _format_tracks(tracks: Iterable[tuple[str, str | None]]) -> str:
    """Format (sensor, regime) pairs as a list without duplicates."""
    names = (
        f"{sensor!r} in regime {regime!r}" if regime else repr(sensor) for sensor, regime in tracks
    )
    return ", ".join(dict.fromkeys(names))
