"""Detection accuracy on public recordings and on a sample of simulated healthy machines."""

import pytest

from judder.records.times import HOUR
from tests.support.accuracy import gearbox, healthy_plants, runs_to_failure
from tests.support.pipeline_driver import get_column, run_pipeline


@pytest.fixture(scope="module")
def recordings(data):
    return dict(runs_to_failure.load_runs(data))


@pytest.mark.parametrize("name", ["FEMTO 1_1", "IMS 1"])
def test_stage_is_normal_early_and_failure_at_end(recordings, name):
    rows = run_pipeline(recordings[name]).rows
    abnormal = get_column(rows[150 : int(0.45 * len(rows))], "stage") != "normal"
    assert not (abnormal[1:] & abnormal[:-1]).any()
    assert [row.stage for row in rows if row.state == "running"][-1] == "failure"


def test_stopped_rig_is_idle_and_retains_alarm(recordings):
    rows = run_pipeline(recordings["IMS 1"]).rows
    assert [(row.state, row.condition) for row in rows[-2:]] == [("idle", "alarm")] * 2


def test_every_failure_alarms_earlier_than_cv_with_few_false_alarms(recordings):
    runs = {name: runs_to_failure.evaluate_run(chunks) for name, chunks in recordings.items()}
    assert all(run.pipeline.lead > 0 and run.pipeline.episode_count == 1 for run in runs.values())
    assert sum(run.pipeline.is_early for run in runs.values()) <= 1
    assert min(run.rise_db for run in runs.values()) >= 2.5
    assert min(runs_to_failure.compute_lead_ratio(runs, excluded_run=name) for name in runs) >= 2
    assert sum(run.is_urgent_in_time for run in runs.values()) >= 7


@pytest.mark.parametrize("sensor", ["a1", "a2"])
def test_gearbox_model_detects_broken_tooth_at_unseen_loads(data, sensor):
    assert gearbox.flag_unseen_loads(data, "broken-tooth", sensor).mean() >= 0.95
    assert gearbox.flag_unseen_loads(data, "healthy", sensor).mean() <= 0.05


@pytest.mark.slow
def test_healthy_simulated_machines_raise_no_alarm():
    machines = [
        *healthy_plants.simulate_hourly_machines(range(200, 206)),
        *healthy_plants.simulate_continuous_machines([205], 3 * HOUR),
    ]
    counts = healthy_plants.count_conditions(machines)
    assert counts["alarm"] == 0
    assert counts["ok"] > 100 * counts["watch"]
    assert counts["machines ok"] == 7
