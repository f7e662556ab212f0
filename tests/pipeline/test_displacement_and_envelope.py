"""Displacement and envelope levels among overall values, each against its own baseline."""

import numpy as np
import pytest

from judder.records.machine_settings import Band, Limits, MachineSettings
from judder.records.overall_values import OverallValues
from judder.records.times import HOUR
from judder.simulation import START, merge_by_time
from tests.support.pipeline_driver import (
    create_pipeline,
    feed_records,
    list_transitions,
    run_pipeline,
)
from tests.support.spectra import HEALTHY, make_chunk

NORMAL = {"velocity_rms": 1.5, "rms": 0.2, "displacement_pp": 30.0, "envelope": 0.8}
NAMES = {"displacement_pp": "displacement", "envelope": "envelope"}


def make_values(names, hours, **factors):
    """Return hourly readings of `names`, which scatter by 8% about `NORMAL` times `factors`."""
    rng = np.random.default_rng(hours.start)
    return [
        OverallValues(
            "pump",
            "sensor",
            START + hour * HOUR,
            **{
                name: NORMAL[name] * factors.get(name, 1) * rng.lognormal(0, 0.08) for name in names
            },
        )
        for hour in hours
    ]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("others", [(), ("velocity_rms",), tuple(NORMAL)])
def test_a_rise_alarms_against_the_baseline(name, others):
    names = dict.fromkeys([name, *others])
    records = make_values(names, range(200)) + make_values(names, range(200, 206), **{name: 4})
    rows = run_pipeline(records).rows
    assert list_transitions(rows) == ["unknown", "ok", "alarm"]
    assert f"{NAMES[name]} up 1" in rows[-1].reason
    assert getattr(rows[-1], name) == getattr(records[-1], name)


def test_a_level_that_starts_later_or_is_sometimes_missing_gets_a_baseline():
    records = make_values(["velocity_rms"], range(200))
    records += merge_by_time(
        make_values(["velocity_rms", "envelope"], range(200, 500, 3)),
        make_values(["velocity_rms", "envelope"], range(201, 500, 3)),
        make_values(["velocity_rms"], range(202, 500, 3)),
    )
    pipeline, restored = create_pipeline(), create_pipeline()
    assert list_transitions(feed_records(pipeline, records).rows) == ["unknown", "ok"]
    restored.restore(0, "pump", pipeline.snapshot(0, "pump"))
    raised = make_values(["velocity_rms", "envelope"], range(500, 506), envelope=4)
    row = feed_records(restored, raised).rows[-1]
    assert (row.condition, row.reason[:11]) == ("alarm", "envelope up")


def test_a_stop_is_idle():
    stopped = make_values(NORMAL, range(200, 220), **dict.fromkeys(NORMAL, 0.01))
    records = make_values(NORMAL, range(200)) + stopped + make_values(NORMAL, range(220, 230))
    results = run_pipeline(records)
    assert {row.state for row in results.rows[200:220]} == {"idle"}
    assert (results.alarms, results.rows[-1].condition) == ([], "ok")


def test_displacement_has_the_plants_limits():
    settings = MachineSettings(limits=Limits(displacement_watch=20, displacement_alarm=25))
    row = run_pipeline(make_values(NORMAL, range(5)), settings).rows[-1]
    assert (row.condition, row.reason[:12]) == ("alarm", "displacement")


def test_a_band_of_the_sensors_waveforms_keeps_its_condition():
    band = Band("1x", order_range=(0.8, 1.2), alarm=0.5)
    chunks = [make_chunk(HEALTHY, START + hour * HOUR, seconds=1) for hour in range(0, 40, 4)]
    records = merge_by_time(chunks, make_values(NORMAL, range(40)))
    rows = run_pipeline(records, MachineSettings(rpm=1480, bands=(band,))).rows
    assert {row.reason[:7] for row in rows[20:]} == {"band_1x"}
