"""Measures warning time and false alarms on bearings run to failure, against two simple rules."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from judder.records.results import BAND_COUNT
from judder.records.times import MINUTE, SECOND
from tests.support.pipeline_driver import create_pipeline, feed_records, get_column, make_chunks

_BASELINE_ROW_COUNT = 150
_HEALTHY_FRACTION = 0.45  # the first part of each run, which counts as healthy
_URGENT_FRACTION = 0.3  # the last part of each run, in which `urgent` should begin
# This bearing's level falls by 8 dB during run-in, so the CV rule alarms from its second hour on.
# It is excluded from the mean lead ratio.
_RUN_IN_OUTLIER = "FEMTO 2_5"


class AlarmTiming(NamedTuple):
    """When one alarm rule was active during a run."""

    lead: int  # consecutive alarm rows at the end of the run, without those in its healthy part
    is_early: bool  # whether there was an alarm in the healthy part
    episode_count: int


class RunEvaluation(NamedTuple):
    """The results of the pipeline and of two simple rules on one run to failure."""

    row_count: int
    pipeline: AlarmTiming
    cv_rule: AlarmTiming  # the confidence value is below 0.9
    rms_rule: AlarmTiming  # RMS is 6 dB above its baseline
    false_positive_rate: float  # fraction of `watch` or `alarm` rows in the healthy part
    watch_lead: int  # like AlarmTiming.lead, for `watch` or `alarm`
    rise_db: float  # the largest rise of a band, kurtosis or velocity at the first alarm
    urgent_from: float | None  # fraction of the run before the first `urgent`, if it ends urgent
    reason: str  # of the first alarm

    @property
    def is_urgent_in_time(self) -> bool:
        return self.urgent_from is not None and self.urgent_from >= 1 - _URGENT_FRACTION


def load_runs(data_directory: Path):
    """Yield the name and the chunks of each public run to failure."""
    for path in sorted((data_directory / "femto").glob("*.npy")):
        name = f"FEMTO {path.stem.removeprefix('bearing')}"
        yield name, make_chunks(np.load(path), 25_600, 10 * SECOND)
    windows = np.load(data_directory / "ims/bearing1.npy")
    yield "IMS 1", make_chunks(windows, 20_000, 10 * MINUTE, unit="mg")


def measure_alarm_timing(is_alarm: np.ndarray) -> AlarmTiming:
    """Summarize a run's alarm flags, one per row."""
    row_count = len(is_alarm)
    healthy_count = int(_HEALTHY_FRACTION * row_count)
    lead = min(row_count - 1 - np.flatnonzero(~is_alarm)[-1], row_count - healthy_count)
    episode_count = (np.diff(is_alarm.astype(int)) == 1).sum()
    return AlarmTiming(int(lead), bool(is_alarm[:healthy_count].any()), int(episode_count))


def evaluate_run(chunks, settings=None, **pipeline_options) -> RunEvaluation:
    rows = feed_records(create_pipeline(settings, **pipeline_options), chunks).rows
    conditions, is_urgent = get_column(rows, "condition"), get_column(rows, "urgent")
    rms_db = 20 * np.log10(get_column(rows, "rms"))
    cv = get_column(rows, "cv").astype(float)
    first_alarm_index = np.argmax(conditions == "alarm")
    levels_db = np.column_stack(
        [
            *(get_column(rows, f"band_{band + 1}") for band in range(BAND_COUNT)),
            10 * np.log10(get_column(rows, "kurtosis")),
            20 * np.log10(get_column(rows, "velocity_rms").astype(float)),
        ]
    )
    rises_db = _smooth_by_median(levels_db - levels_db[:_BASELINE_ROW_COUNT].mean(axis=0))
    is_flagged = np.isin(conditions, ["watch", "alarm"])
    healthy_rows = slice(_BASELINE_ROW_COUNT, int(_HEALTHY_FRACTION * len(rows)))
    return RunEvaluation(
        row_count=len(rows),
        pipeline=measure_alarm_timing(conditions == "alarm"),
        cv_rule=_apply_threshold_rule(-np.log(cv + 1e-300), -np.log(0.9)),
        rms_rule=_apply_threshold_rule(rms_db - rms_db[:_BASELINE_ROW_COUNT].mean(), 6.0),
        false_positive_rate=is_flagged[healthy_rows].mean(),
        watch_lead=measure_alarm_timing(is_flagged).lead,
        rise_db=np.nanmax(rises_db[first_alarm_index]),
        urgent_from=is_urgent.argmax() / len(rows) if is_urgent[-1] else None,
        reason=rows[first_alarm_index].reason or "",
    )


def compute_lead_ratio(
    runs: dict[str, RunEvaluation], rule: str = "pipeline", excluded_run: str | None = None
) -> float:
    """Return the geometric mean of the lead of ``rule`` divided by that of the CV rule.

    A missed failure counts as a lead of one row.
    """
    ratios = [
        max(getattr(run, rule).lead, 1) / max(run.cv_rule.lead, 1)
        for name, run in runs.items()
        if name not in (_RUN_IN_OUTLIER, excluded_run)
    ]
    return float(np.exp(np.mean(np.log(ratios))))


def _smooth_by_median(values: np.ndarray) -> np.ndarray:
    """Return the running median of five rows, for each column."""
    return pd.DataFrame(values, dtype=float).rolling(5, min_periods=1).median().to_numpy()


def _apply_threshold_rule(values: np.ndarray, threshold: float) -> AlarmTiming:
    """Raise an alarm when the running median reaches ``threshold``, and clear it below half."""
    medians, is_alarm = _smooth_by_median(values)[:, 0], np.zeros(len(values), bool)
    for index in range(_BASELINE_ROW_COUNT, len(values)):
        stays_raised = is_alarm[index - 1] and not medians[index] < threshold / 2
        is_alarm[index] = medians[index] >= threshold or stays_raised
    return measure_alarm_timing(is_alarm)
