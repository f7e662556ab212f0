"""Equivalents of ``test_real_runs`` on simulated machines, which need no downloaded data."""

import pytest

from judder.pipeline.training import train_health
from judder.records.times import DAY, HOUR
from judder.simulation import Duty, Fault, OperatingPoint, RotatingMachine
from tests.support.accuracy import runs_to_failure
from tests.support.pipeline_driver import get_column, run_pipeline


@pytest.fixture(scope="module")
def run_to_failure():
    """Return chunks of 5 healthy days followed by 3 days of a growing outer race fault."""
    wear = Fault("outer_race", size=1.5, begins=5 * DAY, grows=3 * DAY)
    return list(RotatingMachine(faults=(wear,)).chunks(8 * DAY))


def test_stage_is_normal_early_and_failure_at_end(run_to_failure):
    rows = run_pipeline(run_to_failure).rows
    abnormal = get_column(rows[150 : len(rows) // 2], "stage") != "normal"
    assert not (abnormal[1:] & abnormal[:-1]).any()
    assert rows[-1].stage == "failure"


def test_failure_is_one_episode_that_precedes_rms_rule_and_ends_urgent(run_to_failure):
    evaluation = runs_to_failure.evaluate_run(run_to_failure)
    assert (evaluation.pipeline.is_early, evaluation.pipeline.episode_count) == (False, 1)
    assert evaluation.pipeline.lead > evaluation.rms_rule.lead > 0
    assert evaluation.is_urgent_in_time


def make_gearbox(load, *faults):
    duty = Duty(points=(OperatingPoint(load=load),), labels="none")
    return RotatingMachine("gearbox", teeth=23, duty=duty, faults=faults)


@pytest.mark.parametrize("load", [0.5, 0.85])
def test_gearbox_model_detects_broken_tooth_at_unseen_loads(load):
    points = tuple(OperatingPoint(load=load_fraction) for load_fraction in (0.4, 0.7, 1.0))
    training_machine = RotatingMachine("gearbox", teeth=23, duty=Duty(points=points, labels="none"))
    model = train_health(training_machine.chunks(30 * HOUR))

    def collect_conditions(*faults):
        chunks = make_gearbox(load, *faults).chunks(35 * HOUR, since=30 * HOUR)
        return set(get_column(run_pipeline(chunks, models=[model]).rows[5:], "condition"))

    assert collect_conditions() == {"ok"}
    assert collect_conditions(Fault("gear_tooth")) <= {"watch", "alarm"}
