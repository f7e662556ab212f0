"""Inference with a trained diagnosis model, which gives each window a class or `unknown`."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import msgspec
import numpy as np

from judder.errors import RecordError
from judder.pipeline.policy import POLICY
from judder.records import limits
from judder.records.chunk import Chunk
from judder.records.fault_labels import UNKNOWN
from judder.records.model_file import ModelFile
from judder.records.names import check_name
from judder.records.units import UNITS
from judder.records.versioning import check_version
from judder_models.arrays import FloatArray
from judder_models.diagnosis.bands import compute_band_levels, compute_envelope_levels
from judder_models.diagnosis.methods import (
    EMD_METHODS,
    LINEAR_METHODS,
    METHODS,
    DiagnosisFeatures,
    predict_probabilities,
)
from judder_models.diagnosis.novelty import compute_novelty, compute_novelty_inputs
from judder_models.features.emd_features_kernels import compute_imf_statistics

VERSION = 1
# The cap bounds the memory on a machine with very many cores.
THREAD_COUNT = min(os.cpu_count() or 1, 16)
BATCH_SAMPLES = 1 << 17  # in one task of a thread


class DiagnosisSettings(msgspec.Struct, frozen=True):
    """The `settings` of a diagnosis model file. The field names are its stored keys."""

    method: str
    classes: list[str]
    rate: Annotated[float, msgspec.Meta(ge=limits.MIN_RATE, le=limits.MAX_RATE)]
    window: Annotated[int, msgspec.Meta(ge=limits.MIN_SAMPLES, le=limits.MAX_SAMPLES)]
    unit: str
    every: Annotated[int, msgspec.Meta(ge=0)]  # ns between diagnoses of one sensor in the stream
    v: int = VERSION


def compute_diagnosis_features(
    windows: FloatArray, rate: float, methods: Collection[str] = METHODS
) -> DiagnosisFeatures:
    """Compute the features that `methods` and the novelty check need, for each row of `windows`."""
    unused = np.empty((len(windows), 0))
    return DiagnosisFeatures(
        compute_band_levels(windows),
        compute_imf_statistics(windows, rate) if set(methods) & set(EMD_METHODS) else unused,
        compute_envelope_levels(windows) if "envelope" in methods else unused,
    )


def is_same_rate(rate: float, reference: float) -> bool:
    return abs(rate - reference) <= POLICY.rate_tolerance * reference


class Diagnoser:
    """A loaded diagnosis model. The constructor raises `RecordError` if the model is invalid."""

    def __init__(self, model: ModelFile) -> None:
        self.id = model.id
        try:
            check_version("diagnosis model", model.settings.get("v", VERSION), VERSION)
            self.settings = msgspec.convert(model.settings, DiagnosisSettings)
            self._arrays = {name: model.get_array(name).astype(float) for name in model.arrays}
            self._validate()
        except (KeyError, ValueError, IndexError, TypeError, ArithmeticError) as error:
            raise RecordError(
                f"model {model.id} is not a usable diagnosis model: {str(error)[:200]}",
                "Train it again with `judder train diagnosis`.",
            ) from None
        self.interval = self.settings.every

    def describe_mismatch(self, chunk: Chunk) -> str | None:
        """Return a note if the rate, length or unit of `chunk` differs from the model's."""
        settings, unit = self.settings, UNITS[chunk.unit][0]
        if not is_same_rate(chunk.rate, settings.rate):
            cause = f"a sample rate of {settings.rate:,.0f} Hz, not {chunk.rate:,.0f} Hz"
        elif chunk.length != settings.window:
            cause = f"a window of {settings.window:,} samples, not {chunk.length:,}"
        # `raw` means an undeclared unit. If the real units differ, the class is `unknown`.
        elif unit != settings.unit and "raw" not in (unit, settings.unit):
            cause = f"the unit {settings.unit}, not {unit}"
        else:
            return None
        return f"no diagnosis: model {self.id} needs {cause}"

    def diagnose(self, windows: FloatArray) -> list[tuple[str, float | None]]:
        """Return the (class, confidence) of each row of `windows`, which must be finite."""
        classes = self.settings.classes
        return [
            (UNKNOWN, None) if row[-1] else (classes[row.argmax()], float(row.max()))
            for row in self.predict_probabilities(windows)
        ]

    def predict_probabilities(self, windows: FloatArray) -> FloatArray:
        """Return (window_count, class_count + 1) values. The last is 1 for `unknown`, or else 0."""
        batch_size = max(BATCH_SAMPLES // self.settings.window, 1)
        if len(windows) <= batch_size:
            return self._predict_batch(windows)
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            parts = pool.map(
                self._predict_batch, np.split(windows, range(batch_size, len(windows), batch_size))
            )
        return np.concatenate(list(parts))

    def _predict_batch(self, windows: FloatArray) -> FloatArray:
        settings = self.settings
        features = compute_diagnosis_features(windows, settings.rate, [settings.method])
        distance, nearest = compute_novelty(
            compute_novelty_inputs(settings.method, features), self._arrays["outlines"]
        )
        is_known = distance <= self._arrays["limits"][nearest]
        probabilities = predict_probabilities(settings.method, self._arrays, features)
        return np.column_stack([np.where(is_known[:, None], probabilities, 0), ~is_known])

    def _validate(self) -> None:
        """Check the arrays and classify once, so that a bad file fails on load, not in a batch."""
        settings = self.settings
        if settings.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, got {settings.method!r}")
        for name in settings.classes:
            check_name("class", name)
        if not all(array.size and np.isfinite(array).all() for array in self._arrays.values()):
            raise ValueError("an array is empty or not finite")
        if len(self._arrays.get("points", ())) != len(self._arrays.get("embedding", ())):
            raise ValueError("the arrays `embedding` and `points` differ in length")
        if self._arrays["limits"].shape != (len(self._arrays["outlines"]),):
            raise ValueError("the array `limits` must have one value per row of `outlines`")
        silence = compute_diagnosis_features(
            np.zeros((1, limits.MIN_SAMPLES)), settings.rate, LINEAR_METHODS
        )._replace(imf_statistics=np.zeros((1, 64)))
        with np.errstate(all="raise", under="ignore"):
            compute_novelty(
                compute_novelty_inputs(settings.method, silence), self._arrays["outlines"]
            )
            probabilities = predict_probabilities(settings.method, self._arrays, silence)
        if probabilities.shape != (1, len(settings.classes)):
            raise ValueError(f"the arrays do not match the {len(settings.classes)} classes")
