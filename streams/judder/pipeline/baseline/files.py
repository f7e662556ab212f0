"""Baselines in model files: one that a machine learned, or those of a trained health model."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from judder.errors import RecordError
from judder.pipeline.admission.streams import LEVEL_UNITS
from judder.pipeline.baseline.columns import remap_baseline
from judder.pipeline.baseline.model import (
    BAND_PAIR_COUNT,
    FEATURE_COUNT,
    MEAN,
    Baseline,
    Maturity,
    OperatingPoint,
    Surface,
    get_prior_surface,
)
from judder.pipeline.extract.indicators import KURTOSIS, RMS
from judder.pipeline.migration.baselines import convert_model_arrays
from judder.records.limits import MAX_RATE, MIN_RATE
from judder.records.model_file import ModelFile
from judder.records.results import SPECTRUM_LINE_COUNT
from judder.records.versioning import check_version
from judder_models.arrays import FloatArray
from judder_models.features.tones import TONE_COUNT

VERSION = 2
_MAX_LEVEL_DB = 400  # beyond any level that a chunk may have
_ARRAY_NAMES = ("mean", "whitening", "levels", "lines", "tones")


class _Header(msgspec.Struct):
    """The fields of a `Baseline` that are not arrays."""

    sensor: str
    point: OperatingPoint
    windows: int
    first: int
    last: int
    scale: float
    confidence_scale: float
    speeds: tuple[float, float] = (0.0, 0.0)
    reach: tuple[float, float] = (0.0, 0.0)
    load: tuple[float, float] | None = None
    surface: bool = False  # only baselines that have one have a row in the arrays of surfaces
    covers_slow_shafts: bool | msgspec.UnsetType = msgspec.UNSET


def build_health_model(baselines: Sequence[Baseline], provenance: dict[str, Any]) -> ModelFile:
    """Return a trained health model. Its baselines share one array, and so all their columns."""
    keys = tuple(dict.fromkeys(key for row in baselines for key in row.point.indicators))
    baselines = [remap_baseline(baseline, keys) for baseline in baselines]
    return ModelFile.build(
        "health", _build_settings(baselines), _stack_arrays(baselines), provenance
    )


def build_baseline_model(machine: str, baseline: Baseline) -> ModelFile:
    """Return the registry's copy of a baseline that `machine` learned."""
    point = baseline.point
    source = point.source if point.window else f"values in {point.unit}"
    slot = " / ".join(filter(None, ["baseline", baseline.sensor, point.regime, source]))
    settings = _build_settings([baseline])
    settings |= {"slot": slot, "settled": baseline.maturity == Maturity.SETTLED}
    provenance = {"source": "learned", "machine": machine}
    return ModelFile.build("baseline", settings, _stack_arrays([baseline]), provenance, baseline.id)


def read_baselines(model: ModelFile) -> list[Baseline]:
    """Return the baselines of `model`. Raise `RecordError` if it has no usable ones."""
    try:
        headers = msgspec.convert(model.settings.get("baselines"), list[_Header])
        version = msgspec.convert(model.settings.get("v", 1), int)
    except msgspec.ValidationError as error:
        raise RecordError(f"model {model.id} is no usable health model: {error}") from None
    arrays: dict[str, FloatArray] = {
        name: model.get_array(name).astype(float) for name in model.arrays
    }
    if version == 1:
        arrays = convert_model_arrays(arrays)
    else:
        check_version("health model", version, VERSION)
    if not (headers and all(map(_is_valid_header, headers)) and _are_valid_arrays(headers, arrays)):
        raise RecordError(f"model {model.id} is no usable health model: its numbers do not fit")

    surface_arrays = (arrays.get(name, ()) for name in Surface.__struct_fields__)
    surfaces = map(Surface, *surface_arrays, strict=False)
    maturity = Maturity.SETTLED if model.settings.get("settled", True) else Maturity.SCORING
    baselines = []
    for index, header in enumerate(headers):
        fields = msgspec.structs.asdict(header) | {
            name: arrays[name][index] for name in _ARRAY_NAMES
        }
        fields["surface"] = next(surfaces) if header.surface else None
        fields["covers_slow_shafts"] = header.covers_slow_shafts is True
        baselines.append(Baseline(model.id, maturity=maturity, **fields))
    return baselines


def describe_baselines(model: ModelFile) -> list[dict[str, Any]]:
    """Return the facts of each baseline in `model`, for listings."""
    return [
        {
            "sensor": baseline.sensor,
            **msgspec.to_builtins(msgspec.structs.replace(baseline.point, indicators=())),
            "rpm_range": baseline.rpm_range,
            "windows": baseline.windows,
            "first": baseline.first,
            "last": baseline.last,
            "rms": float(10 ** (baseline.levels[MEAN, RMS] / 20)),
            "features": [int(i) + 1 for i in np.flatnonzero(baseline.whitening.any(axis=0))],
        }
        for baseline in read_baselines(model)
    ]


def _is_valid_header(header: _Header) -> bool:
    point = header.point
    has_samples = MIN_RATE <= point.rate <= MAX_RATE and point.window > 0
    has_overall_level = point.rate == point.window == 0 and point.unit in LEVEL_UNITS.values()
    return (
        (has_samples or has_overall_level)
        and all(0 <= time < 2**63 for time in (header.first, header.last))
        and header.windows > 0
        and header.scale > 0
        and header.confidence_scale > 0
        and (point.rpm is None or point.rpm > 0)
        and (header.load is None or header.load[1] > 0)
    )


def _are_valid_arrays(headers: list[_Header], arrays: dict[str, FloatArray]) -> bool:
    count, level_count = len(headers), headers[0].point.level_count
    shapes = {
        "mean": (count, FEATURE_COUNT),
        "whitening": (count, FEATURE_COUNT, FEATURE_COUNT),
        "levels": (count, 3, level_count + BAND_PAIR_COUNT),
        "lines": (count, SPECTRUM_LINE_COUNT),
        "tones": (count, TONE_COUNT),
    }
    if surface_count := sum(header.surface for header in headers):
        prior = msgspec.structs.asdict(get_prior_surface(level_count))
        shapes |= {name: (surface_count, *array.shape) for name, array in prior.items()}
    return (
        all(header.point.level_count == level_count for header in headers)
        and all(name in arrays and arrays[name].shape == shape for name, shape in shapes.items())
        and all(np.isfinite(arrays[name]).all() for name in shapes.keys() - {"levels"})
        and all(map(_has_required_levels, headers, arrays["levels"], strict=True))
    )


def _has_required_levels(header: _Header, levels: FloatArray) -> bool:
    has_all_levels = header.point.window and not header.point.source
    required = levels[:, : KURTOSIS + 1] if has_all_levels else levels[:, RMS]
    return bool((np.abs(required) < _MAX_LEVEL_DB).all())


def _build_settings(baselines: Sequence[Baseline]) -> dict[str, Any]:
    headers = [
        msgspec.structs.replace(
            _Header(*(getattr(baseline, name) for name in _Header.__struct_fields__)),
            surface=baseline.surface is not None,
            covers_slow_shafts=baseline.covers_slow_shafts or msgspec.UNSET,
        )
        for baseline in baselines
    ]
    stored = msgspec.json.decode(msgspec.json.encode(headers))  # as they will be read back
    return {"v": VERSION, "window": baselines[0].point.window or None, "baselines": stored}


def _stack_arrays(baselines: Sequence[Baseline]) -> dict[str, FloatArray]:
    arrays = {
        name: np.array([getattr(baseline, name) for baseline in baselines]) for name in _ARRAY_NAMES
    }
    if surfaces := [baseline.surface for baseline in baselines if baseline.surface]:
        for name in Surface.__struct_fields__:
            arrays[name] = np.array([getattr(surface, name) for surface in surfaces])
    return arrays
