"""The subject and the result of a trial, which all kinds of trial share."""

import math
from collections.abc import Callable, Sequence
from itertools import batched
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judder.pipeline.limits.grading import ALARM, OK, URGENT, WATCH
from judder.records.machine_settings import MachineSettings
from judder.records.results import Row
from judder_models.arrays import FloatArray

_MAX_CHART_POINTS = 1500

type TrialUrgency = Literal["watch", "alarm", "urgent"]
_URGENCY_BY_LEVEL: dict[int, TrialUrgency] = {WATCH: "watch", ALARM: "alarm", URGENT: "urgent"}


class TrialSubject(NamedTuple):
    """The sensor and the period of a trial, with the edited settings and the saved ones."""

    machine: str
    sensor: str
    period: tuple[int, int]
    settings: MachineSettings
    saved_settings: MachineSettings


class TrialEpisode(NamedTuple):
    """A period in which the limit's condition would have been raised."""

    start: int
    end: int | None  # None if it would still be open
    urgency: TrialUrgency  # the worst
    peak: float


class Trial(NamedTuple):
    """The history of one indicator, with its limits and their effect."""

    points: list[tuple[int, float]]  # (time, value); of many rows, the highest in each interval
    watch: float | None
    alarm: float | None
    episodes: list[TrialEpisode]
    saved_episodes: list[TrialEpisode] | None  # None if no such limit or band is saved
    notes: list[str]  # on what the result rests
    sensor_unit: str = ""  # of its RMS


def list_episodes(
    times: NDArray[np.int64], values: FloatArray, levels: NDArray[np.int16]
) -> list[TrialEpisode]:
    """Return an episode for each run of records whose level is above ``ok``."""
    edges = np.flatnonzero(np.diff(levels > OK, prepend=False, append=False)).tolist()
    return [
        TrialEpisode(
            int(times[start]),
            int(times[stop]) if stop < len(times) else None,
            _URGENCY_BY_LEVEL[int(levels[start:stop].max())],
            float(np.fmax.reduce(values[start:stop])),
        )
        for start, stop in batched(edges, 2, strict=True)
    ]


def summarize_rows(
    rows: Sequence[Row], get_value: Callable[[Row], float | None]
) -> tuple[list[tuple[int, float]], list[TrialEpisode]]:
    """Return the chart's points and the episodes of the pipeline's ``rows``."""
    levels = [
        URGENT if row.urgent else {"watch": WATCH, "alarm": ALARM}.get(row.condition, OK)
        for row in rows
    ]
    times = np.array([row.time for row in rows], np.int64)
    values = np.array([*map(get_value, rows)], float)
    points = select_chart_points([*zip(times.tolist(), values.tolist(), strict=True)])
    return points, list_episodes(times, values, np.array(levels, np.int16))


def select_chart_points(points: Sequence[tuple[int, float]]) -> list[tuple[int, float]]:
    """Return the finite ones of ``points``, or of too many, the highest in each interval."""
    finite = [point for point in points if math.isfinite(point[1])]
    groups = batched(finite, math.ceil(len(finite) / _MAX_CHART_POINTS) or 1, strict=False)
    return [max(group, key=itemgetter(1)) for group in groups]
