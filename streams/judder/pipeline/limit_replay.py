"""Replays stored values through the compiled step, to show what one absolute limit would raise."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numba import njit
from numpy.typing import NDArray

from judder.pipeline.admission.cadence import Cadence
from judder.pipeline.extract.context import NO_VOTE
from judder.pipeline.extract.displacement import find_zone_speed
from judder.pipeline.extract.indicators import DISPLACEMENT_VALUE
from judder.pipeline.limits.comparison import SUMMARY
from judder.pipeline.limits.history import History
from judder.pipeline.limits.iso import DISPLACEMENT_BOUNDARIES, get_iso_class
from judder.pipeline.limits.rules import Comparison, Rule, RuleTable, build_rule_table
from judder.pipeline.persistence.conditions import CONDITION_STATE
from judder.pipeline.policy import POLICY
from judder.pipeline.step import STEP_INPUT, compile_policy, run_step
from judder.records.machine_settings import MachineSettings
from judder.records.times import SECOND
from judder_models.arrays import FloatArray


class LimitReplay:
    """The rule that compares one of a sensor's standard `values` with its limits, if it has one.

    The ISO limits of displacement are those at `rpm`, by default at the machine's nameplate speed.
    """

    def __init__(
        self, settings: MachineSettings, sensor: str, value_index: int, rpm: float | None = None
    ) -> None:
        profile = POLICY.machining if settings.kind == "cutting" else POLICY.continuous
        limits, iso_class = settings.get_limits(sensor), get_iso_class(settings, sensor)
        has_own_limits = limits.displacement_watch or limits.displacement_alarm
        if value_index == DISPLACEMENT_VALUE and not has_own_limits:
            shaft_rpm, _ = find_zone_speed(settings, sensor, rpm or settings.rpm)
            if shaft_rpm:
                _, watch, alarm = (value / shaft_rpm**0.5 for value in DISPLACEMENT_BOUNDARIES)
                limits = replace(limits, displacement_watch=watch, displacement_alarm=alarm)
        table: RuleTable = build_rule_table(limits, iso_class, (), profile, POLICY)
        rows = table.compiled
        self._rows = rows[
            (rows["comparison"] == Comparison.VALUE) & (rows["indicator"] == value_index)
        ]
        self._rows["indicator"] = 0
        self.rule: Rule | None = (
            table.rules[self._rows["rule_index"][0]] if len(self._rows) else None
        )

    def list_thresholds(self) -> list[float]:
        """Return the values at which a level is raised or cleared. An unused one is infinite."""
        if self.rule is None:
            return []
        limit, origin = self.rule.limit, self.rule.origin
        raising = [limit.watch, limit.alarm, limit.urgent]
        return raising + [origin + (value - origin) * limit.clear_fraction for value in raising]

    def compute_levels(self, inputs: NDArray[Any], values: FloatArray) -> NDArray[np.int16]:
        """Return the condition's level after each record. `inputs` has a `STEP_INPUT` for each."""
        if self.rule is None or not len(inputs):
            return np.zeros(len(inputs), np.int16)
        inputs = inputs.copy()
        inputs["sensor_age"] = inputs["time"] - inputs["time"][0]
        history = History.create(0)
        return _replay_steps(
            inputs, compile_policy(POLICY), self._rows, values, np.zeros(1, CONDITION_STATE),
            history.indicators, history.track, np.zeros(1, SUMMARY),
        )  # fmt: skip


def build_step_inputs(
    times: NDArray[np.int64], qualities: NDArray[np.int64], durations: NDArray[np.int64] | None
) -> NDArray[Any]:
    """Return a `STEP_INPUT` for each record. Without `durations`, the times' cadence gives them."""
    inputs = np.zeros(len(times), STEP_INPUT)
    inputs["time"], inputs["quality"] = times, qualities
    inputs["cut_number"], inputs["sensitivity"], inputs["defect"] = NO_VOTE, 1.0, np.nan
    if durations is not None:
        inputs["duration"] = inputs["median_gap"] = durations
        return inputs
    cadence, timings = Cadence(), []
    for time in times.tolist():
        if time > cadence.last_time:
            cadence.add_record(time)
        burst_pause = cadence.burst_pause if cadence.has_short_bursts else 0
        duration = cadence.time_per_record or SECOND
        timings.append((duration, cadence.median_gap or 0, burst_pause, cadence.burst_length))
    names = ("duration", "median_gap", "burst_pause", "burst_length")
    for name, column in zip(names, np.array(timings, np.int64).reshape(-1, 4).T, strict=True):
        inputs[name] = column
    return inputs


@njit(cache=True, nogil=True)
def _replay_steps(
    inputs: Any,
    policies: Any,
    rules: Any,
    values: FloatArray,
    states: Any,
    indicators: Any,
    tracks: Any,
    summaries: Any,
) -> NDArray[np.int16]:
    levels = np.zeros(len(inputs), np.int16)
    no_levels, no_columns = np.zeros(0), np.zeros((3, 0))  # there is no baseline
    for index in range(len(inputs)):
        run_step(
            inputs[index : index + 1], policies, rules, values[index : index + 1],
            no_levels, no_levels, no_columns, states, states, indicators, tracks, no_columns,
            summaries,
        )  # fmt: skip
        levels[index] = states[0].level
    return levels
