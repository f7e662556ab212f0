"""A cache of decoded model files."""

from functools import lru_cache
from typing import TYPE_CHECKING

from judder.pipeline.baseline.columns import remap_baseline
from judder.pipeline.baseline.files import read_baselines
from judder.pipeline.baseline.model import Baseline, OperatingPoint
from judder.records.model_file import ModelFile

if TYPE_CHECKING:
    from judder.pipeline.diagnosis.trained.diagnoser import Diagnoser

UNNAMED_SENSOR = "sensor"
_MAX_REMAPPED_BASELINES = 65_536


class ModelCache:
    """Decodes each model's baselines or diagnoser on first use, and retains them by model id."""

    def __init__(self) -> None:
        self._baselines: dict[str, dict[str, list[Baseline]]] = {}
        self._diagnosers: dict[str, Diagnoser] = {}
        self._remap_baseline = lru_cache(_MAX_REMAPPED_BASELINES)(remap_baseline)

    def find_baseline(
        self, models: tuple[ModelFile, ...], sensor: str, point: OperatingPoint
    ) -> tuple[Baseline | None, str | None]:
        """Return (baseline, note) for `sensor` at `point`, from the first model that matches.

        If none has the same sampling, return a baseline whose levels carry over, or `None`. The
        note then describes the mismatch.
        """
        fallback, note = None, None
        for model in models:
            baselines = [
                baseline
                for baseline in self._get_sensor_baselines(model, sensor)
                if baseline.point.regime == point.regime
            ]
            baselines.sort(key=lambda baseline: baseline.point.get_speed_difference(point))
            for baseline in baselines:
                if baseline.point.has_same_sampling(point):
                    if baseline.point.indicators != point.indicators:
                        return self._remap_baseline(baseline, point.indicators), None
                    return baseline, None
                if fallback is None:
                    fallback = baseline if baseline.point.can_carry_over(point) else None
                    usage = "gives only its levels" if fallback else "is not used"
                    note = (
                        f"model {model.id} {usage}: it was trained on {baseline.point}, not {point}"
                    )
        return fallback, note

    def get_diagnoser(self, model: ModelFile) -> Diagnoser:
        """Return the diagnoser of `model`. Raise `RecordError` if the model is invalid."""
        from judder.pipeline.diagnosis.trained.diagnoser import Diagnoser

        if model.id not in self._diagnosers:
            self._diagnosers[model.id] = Diagnoser(model)
        return self._diagnosers[model.id]

    def _get_sensor_baselines(self, model: ModelFile, sensor: str) -> list[Baseline]:
        by_sensor = self._baselines.get(model.id)
        if by_sensor is None:
            by_sensor = {}
            for baseline in read_baselines(model):
                by_sensor.setdefault(baseline.sensor, []).append(baseline)
            self._baselines[model.id] = by_sensor
        if model.kind == "health" and len(by_sensor) == 1 and UNNAMED_SENSOR in by_sensor:
            return by_sensor[UNNAMED_SENSOR]
        return by_sensor.get(sensor, [])
