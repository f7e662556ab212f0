"""Conditions on public recordings: a sound bearing, a broken gear and a failing bearing."""

from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from judder.pipeline.training import train_health
from judder.recordings import InputOptions, read_chunks
from judder.records.machine_settings import Bearing, MachineSettings
from judder.records.times import HOUR, MINUTE
from tests.support.condition_scenarios import RAISED, list_conditions
from tests.support.pipeline_driver import make_chunks, run_pipeline

GEARBOX_LOADS = (0, 20, 40, 60, 80)
IMS_BEARING = Bearing(rollers=16, roller_diameter=0.331, pitch_diameter=2.815, contact_angle=15.17)
IMS_SETTINGS = MachineSettings(rpm=2000, bearings=(IMS_BEARING,))


def read_gearbox(data, gear_state, *loads):
    paths = [data / f"gearbox/{gear_state}/load{load:02}.npy" for load in loads]
    return read_chunks(paths, InputOptions(rate=20_000, machine="gearbox"))


@pytest.fixture(scope="module")
def gearbox_model(data):
    return train_health(read_gearbox(data, "healthy", *GEARBOX_LOADS))


@pytest.mark.parametrize(
    ("settings", "stride"),
    [(None, 1), (None, 6), (None, 36), (IMS_SETTINGS, 5), (IMS_SETTINGS, 36)],
    ids=["no-settings-1", "no-settings-6", "no-settings-36", "geometry-5", "geometry-36"],
)
def test_sound_bearing_is_never_raised(data, settings, stride):
    directory = data / "field/sound-bearing"
    timestamps = (directory / "times.txt").read_text().replace("Z", "").split()
    times = np.array(timestamps, "datetime64[ns]").astype(int).tolist()
    chunks = make_chunks(np.load(directory / "samples.npy"), 20_000, unit="mg")
    chunks = [replace(chunk, time=time) for chunk, time in zip(chunks, times, strict=True)]
    results = run_pipeline(chunks[::stride], settings)
    assert [(change.condition, change.reason) for change in results.alarms] == []
    conditions = list_conditions(results.rows)
    assert conditions.count("ok") > len(conditions) / 2
    if stride == 1:
        assert {row.stage for row in results.rows} & {"danger", "failure"}


@pytest.mark.parametrize("load", GEARBOX_LOADS)
def test_model_of_all_healthy_loads_flags_only_the_broken_gear(data, gearbox_model, load):
    healthy, broken = (
        list_conditions(run_pipeline(read_gearbox(data, state, load), None, [gearbox_model]).rows)
        for state in ("healthy", "broken-tooth")
    )
    assert not RAISED.intersection(healthy)
    assert set(broken[len(broken) // 2 :]) <= RAISED


@pytest.mark.parametrize(("settings", "stride"), [*product([None, IMS_SETTINGS], [1, 6, 24])])
def test_failing_bearing_stays_raised_through_its_dip(data, settings, stride):
    windows = np.load(data / "ims/bearing1.npy", mmap_mode="r")[:-2:stride]  # without the stop
    rows = run_pipeline(
        make_chunks(windows, 20_000, stride * 10 * MINUTE, unit="mg"), settings
    ).rows
    conditions = list_conditions(rows)
    assert "alarm" in conditions
    alarm_index = conditions.index("alarm")
    last_row_before_dip = [row for row in rows if row.time < rows[-1].time - 30 * HOUR][-1]
    assert last_row_before_dip.condition in RAISED
    assert set(conditions[alarm_index:]) <= RAISED
    if settings:
        assert rows[alarm_index].fault == "outer_race"
