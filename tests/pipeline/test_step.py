"""The compiled step against its naive twin, on random histories."""

from types import SimpleNamespace

import numpy as np
import pytest

from judder.pipeline.baseline.model import BAND_PAIR_COUNT
from judder.pipeline.extract.context import NO_VOTE
from judder.pipeline.extract.indicators import BANDS, STANDARD_LEVEL_COUNT, STANDARD_VALUE_COUNT
from judder.pipeline.limits.comparison import SUMMARY
from judder.pipeline.limits.history import History
from judder.pipeline.limits.rules import SignalQuality, build_rule_table
from judder.pipeline.persistence.conditions import ConditionSet
from judder.pipeline.policy import POLICY
from judder.pipeline.step import STEP_INPUT, compile_policy, run_step
from judder.records.machine_settings import Limits
from judder.records.times import DAY, HOUR, SECOND
from judder.simulation import START
from tests.support.naive_step import NaiveStep

INTERVALS = (SECOND, 10 * SECOND, HOUR, 8 * HOUR, 13 * HOUR, DAY, 30 * DAY)
RECORD_COUNT = 200


def generate_records(rng, interval):
    """Yield the fields, values and rises of records, which step at random times."""
    constants = {
        "duration": interval,
        "median_gap": interval,
        "cut_number": NO_VOTE,
        "sensitivity": rng.choice([0.75, 1.0, 1.5]),
        "allows_external_causes": True,
        "can_know_speed": rng.random() < 0.7,
        "baseline_span": int(rng.choice([5, 150])) * interval,
        "high_band_edge": rng.integers(8, 33) / 4,
        "factor": rng.choice([1.0, 4 / 3]),
        "uncertainty": rng.choice([0.0, 1.0]),
        "sampling_margin": rng.choice([0.0, 1.0]),
        "immaturity": rng.choice([0.0, 0.4]),
        "min_shaft_level": -3.0,
    }
    time, offsets, values, defect = START, np.zeros(STANDARD_LEVEL_COUNT), np.array([2, 1, 40]), 0.0
    knock_probability, tones = 0.0, [0.0]
    for _ in range(RECORD_COUNT):
        time += interval * int(rng.choice([1, 40], p=[0.9, 0.1]))
        if rng.random() < 0.06:
            is_changed = rng.random(STANDARD_LEVEL_COUNT) < rng.choice([0, 0, 0.1, 0.3, 1])
            offsets = rng.uniform(-9, 16) * is_changed
            knock_probability = rng.choice([0, 0, 0.3, 0.9])
            tones = [[0.0], [0.0], [0.0, 31.0, 31.1], [0.0, 12.0, 19.0, 31.0]][rng.integers(4)]
            values, defect = rng.uniform([1, 0.5, 35], [9, 3, 100]), float(rng.random() < 0.2)
        rises = offsets + rng.normal(0, 0.7, STANDARD_LEVEL_COUNT) + 12 * (rng.random() < 0.05)
        rises[1:][rng.random(STANDARD_LEVEL_COUNT - 1) < 0.02] = np.nan
        quality = int(rng.choice(list(SignalQuality), p=[0.05, 0.05, 0.9]))
        fields = dict.fromkeys(STEP_INPUT.names, 0) | constants
        fields |= {
            "time": time,
            "sensor_age": time - START,
            "quality": quality,
            "defect": defect,
            "has_knock": rng.random() < knock_probability,
            "unverified_tone": rng.choice(tones),
            "has_baseline": quality != SignalQuality.UNUSABLE,
            "danger_ratio": abs(offsets[BANDS]).max() / 3,
        }
        measured = values * rng.lognormal(0, 0.03, 3)
        yield fields, np.append(measured, [np.nan] * (STANDARD_VALUE_COUNT - 3)), rises


@pytest.mark.parametrize("interval", INTERVALS)
@pytest.mark.parametrize("seed", range(4))
def test_compiled_step_raises_the_same_conditions_as_its_twin(seed, interval):
    rng = np.random.default_rng([seed, interval])
    iso_class = "medium-rigid" if seed % 2 else None
    table = build_rule_table(Limits(rms_alarm=2.5), iso_class, (), POLICY.continuous, POLICY)
    twin, policy = NaiveStep(table.rules, POLICY), compile_policy(POLICY)
    absolute, relative = ConditionSet(), ConditionSet()
    absolute.set_names(table.sensor_conditions)
    relative.set_names(table.track_conditions)
    history = History.create(STANDARD_LEVEL_COUNT)
    expected = rng.uniform(-10, 5, STANDARD_LEVEL_COUNT + BAND_PAIR_COUNT)
    extents = rng.uniform(0.3, 2, (3, len(expected)))
    seen = set()

    for fields, values, rises in generate_records(rng, interval):
        measured = expected[:STANDARD_LEVEL_COUNT] + rises
        run_step(
            np.array([tuple(fields.values())], STEP_INPUT), policy, table.compiled, values,
            measured, expected, extents, absolute.states, relative.states, history.indicators,
            history.track, np.zeros((3, STANDARD_LEVEL_COUNT)), np.zeros(1, SUMMARY),
        )  # fmt: skip
        levels = {
            name: level
            for conditions in (absolute, relative)
            for name, level in zip(conditions.names, conditions.states["level"], strict=True)
            if level
        }
        assert levels == twin.run(SimpleNamespace(**fields), values, measured, expected, extents)
        seen.add(tuple(levels.items()))
    assert len(seen) > 2
