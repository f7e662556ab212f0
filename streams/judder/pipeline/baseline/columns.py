"""Rearranges a baseline's columns when a machine gains or loses additional indicators."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from judder.pipeline.baseline.model import Baseline, get_prior_surface
from judder.pipeline.extract.indicators import STANDARD_LEVEL_COUNT


def remap_columns(
    array: NDArray[Any], old_names: tuple[str, ...], new_names: tuple[str, ...], fill: Any = np.nan
) -> NDArray[Any]:
    """Return `array` with the additional indicators `new_names` along its last axis.

    They follow the standard levels, in place of `old_names`. A new one gets `fill`, which is
    broadcast to the result's shape.
    """
    start, old_end = STANDARD_LEVEL_COUNT, STANDARD_LEVEL_COUNT + len(old_names)
    width = array.shape[-1] - len(old_names) + len(new_names)
    remapped = np.full((*array.shape[:-1], width), fill, array.dtype)
    remapped[..., :start] = array[..., :start]
    remapped[..., start + len(new_names) :] = array[..., old_end:]
    for index, name in enumerate(new_names, start):
        if name in old_names:
            remapped[..., index] = array[..., start + old_names.index(name)]
    return remapped


def remap_baseline(baseline: Baseline, names: tuple[str, ...]) -> Baseline:
    """Return `baseline` with the additional indicators `names`. A new one has a level of NaN."""
    old_names, point = baseline.point.indicators, replace(baseline.point, indicators=names)
    surface = baseline.surface
    if surface:
        prior = get_prior_surface(point.level_count).coefficients
        coefficients = remap_columns(surface.coefficients, old_names, names, prior)
        surface = replace(surface, coefficients=coefficients)
    levels = remap_columns(baseline.levels, old_names, names)
    return replace(baseline, point=point, levels=levels, surface=surface)
