"""Twelve-week scenarios with seed 0. `python -m benchmarks.results` runs more seeds."""

import pytest

from tests.support.accuracy.twelve_weeks.evaluation import list_violations, run_scenario
from tests.support.accuracy.twelve_weeks.scenarios import SCENARIOS


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_has_no_violations(name):
    assert list_violations(name, run_scenario(name, seed=0)) == []
