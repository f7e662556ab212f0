"""Applies the absolute rules to one measurement, which has neither a baseline nor a history."""

import numpy as np

from judder.pipeline.extract.observation import Features
from judder.pipeline.limits.grading import OK, grade_value
from judder.pipeline.limits.reasons import format_absolute_reason
from judder.pipeline.limits.rules import Comparison, RuleTable
from judder_models.arrays import FloatArray


def check_absolute_limits(
    table: RuleTable, values: FloatArray, features: Features
) -> tuple[int, str | None]:
    """Return the highest level that `values` raise, and its reason. `features` gives the units."""
    max_level, reason = OK, None
    for row in table.compiled[table.compiled["comparison"] == Comparison.VALUE]:
        value = values.item(row["indicator"])
        limits = row["watch"], row["alarm"], row["urgent"], row["clear_fraction"]
        _, level, _ = grade_value(value - row["origin"], *limits)
        if level > max_level:
            rule = table.rules[row["rule_index"]]
            max_level, reason = level, format_absolute_reason(rule, value, 0.0, features, table)
    return max_level, reason


def compute_shaft_level_ratio(table: RuleTable, values: FloatArray) -> float:
    """Return the velocity or the displacement among `values`, divided by its lowest limit."""
    rows = table.compiled
    rows = rows[(rows["comparison"] == Comparison.VALUE) & rows["is_shaft_evidence"]]
    ratios = values[rows["indicator"]] / np.minimum(rows["watch"], rows["alarm"])
    return float(np.fmax.reduce(ratios, initial=0.0))
