"""Evaluates the conditions of labelled production cycles, as `judder monitor --cuts` gives them."""

import pandas as pd
from sklearn.metrics import roc_auc_score

from judder.recordings import InputOptions, read_chunks
from tests.support.pipeline_driver import run_pipeline

OPTIONS = InputOptions(rate=2000, unit="mg", cuts=True)
LEARNING_CYCLE_COUNT = 5
_COLUMNS = ("sensor", "cut", "condition", "urgent", "reason", "severity", "wear", "md", "cv")


def list_operations(data_directory):
    return sorted((data_directory / "field/cycles").iterdir())


def evaluate_operation(directory):
    """Return one row for each cycle after the first five, from the last row of each sensor.

    `severity` and `md` are the largest of the sensors' last values.
    """
    results = run_pipeline(read_chunks([directory], OPTIONS))
    rows = pd.DataFrame({name: [getattr(row, name) for row in results.rows] for name in _COLUMNS})
    last_rows = rows.groupby(["cut", "sensor"]).tail(1)
    last_values = rows.groupby(["cut", "sensor"])[["severity", "md"]].last().astype(float)
    cycles = last_values.groupby("cut").max()
    cycles["is_alarm"] = (last_rows.condition == "alarm").groupby(last_rows.cut).any()
    cycles["is_raised"] = last_rows.condition.isin(["watch", "alarm"]).groupby(last_rows.cut).any()
    cycles["is_urgent"] = rows.groupby("cut").urgent.any()
    cycles["is_bad"] = cycles.index.str.contains("-bad-")
    return cycles.iloc[LEARNING_CYCLE_COUNT:]


def compute_auc(cycles, column):
    """Return how well ``column`` separates bad cycles from good ones, from 0.5 by chance to 1."""
    return roc_auc_score(cycles.is_bad, cycles[column].fillna(0))
