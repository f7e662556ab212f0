"""The alarms that wear limits would have raised on the stored cuts of a machine tool."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from judder.pipeline.extract.cuts.wear import grade_wear
from judder.pipeline.limits.grading import OK
from judder.pipeline.output.learned_limits import decode_learned_limits
from judder.pipeline.policy import POLICY, Limit
from judder.records.machine_settings import MachineSettings
from judder.records.times import format_duration
from judder.services.errors import NotFoundError
from judder.services.plant_settings.trial_results import (
    Trial,
    TrialEpisode,
    TrialSubject,
    list_episodes,
    select_chart_points,
)
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.row_values import query_newest_rows
from judder.storage.influx.statuses import query_learned_limits
from judder.text import format_count

_MAX_ROWS = 60_000


class _StoredCut(NamedTuple):
    """The last row of a cut."""

    time: int
    wear: float
    regime: str | None
    life: str


def run_wear_trial(db: InfluxDatabase, subject: TrialSubject) -> Trial:
    """Try the wear limits. Raises ``NotFoundError`` if no cut of the sensor has a wear."""
    machine, sensor, period, settings, saved_settings = subject
    columns = "wear", "regime", "life", "life_cut"
    rows = query_newest_rows(db, machine, sensor, columns, period, _MAX_ROWS)
    if not rows:
        raise NotFoundError(
            f"No trial is possible, because {sensor} has measured no tool wear in this period",
            "Wear is measured on the cuts of a machine tool, from each tool's third cut on.",
        )
    cuts = _list_cuts(rows)
    learned = decode_learned_limits(query_learned_limits(db, machine, period[1]).get(sensor))

    def compute_limits(variant: MachineSettings) -> dict[str | None, Limit]:
        limits = variant.get_limits(sensor)
        factor = POLICY.sensitivity[variant.get_sensitivity(sensor)]
        return {
            regime: learned.get_wear_basis(regime, POLICY).compute_limit(
                limits, factor, POLICY.cuts
            )
            for regime in {cut.regime for cut in cuts}
        }

    limits, saved_limits = compute_limits(settings), compute_limits(saved_settings)
    duration = format_duration(cuts[-1].time - cuts[0].time)
    notes = [
        f"It is based on the last {format_count(len(cuts), 'cut')}, which span {duration}.",
        "Where no wear limit is set, each tool's current learned limits apply to all of its cuts.",
    ]
    if len(set(limits.values())) > 1:
        notes.append(f"The lines are those of the tool {cuts[-1].regime or 'without a name'}.")
    limit, points = limits[cuts[-1].regime], select_chart_points([cut[:2] for cut in cuts])
    episodes, saved_episodes = (_list_wear_episodes(cuts, item) for item in (limits, saved_limits))
    return Trial(points, limit.watch, limit.alarm, episodes, saved_episodes, notes)


def _list_cuts(rows: Sequence[QueryRow]) -> list[_StoredCut]:
    """Return the last of each run of ``rows`` that have the same tool life and cut number."""
    runs = groupby(rows, itemgetter("life", "life_cut"))
    last_rows = ([*run][-1] for _, run in runs)
    return [
        _StoredCut(row["time"], row["wear"], row["regime"] or None, row["life"])
        for row in last_rows
    ]


def _list_wear_episodes(
    cuts: Sequence[_StoredCut], limits: dict[str | None, Limit]
) -> list[TrialEpisode]:
    """Grade each tool's consecutive cuts. The sensor has the level of its worst tool."""
    previous_cuts: dict[str | None, _StoredCut] = {}
    levels_by_regime, levels = dict.fromkeys(limits, OK), []
    for cut in cuts:
        previous, level = previous_cuts.get(cut.regime), OK
        if previous and previous.life == cut.life:
            min_wear, max_wear = sorted((previous.wear, cut.wear))
            *_, level = grade_wear(
                min_wear, max_wear, limits[cut.regime], levels_by_regime[cut.regime]
            )
        previous_cuts[cut.regime], levels_by_regime[cut.regime] = cut, level
        levels.append(max(levels_by_regime.values()))
    times, values = np.array([cut.time for cut in cuts]), np.array([cut.wear for cut in cuts])
    return list_episodes(times, values, np.array(levels, np.int16))
