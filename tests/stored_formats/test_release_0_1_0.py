"""The records, rows, snapshots, models and spool that release 0.1.0 stored still work."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from scipy import signal

from judder.gateway.spool import DiskSpool
from judder.records.machine_settings import MachineSettings
from judder.records.model_file import read_model
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.records.wire import decode_record
from judder.simulation import START, MillingMachine
from judder.storage.influx.rollups.reading import query_rollups
from judder.storage.influx.rollups.retention import store_row_retention
from tests.support.pipeline_driver import (
    create_pipeline,
    feed_records,
    get_column,
    make_chunks,
    run_pipeline,
)
from tests.support.release_fixtures import RELEASE_0_1_0
from tests.support.rollups import run_rollup_pass
from tests.support.sample_records import SAMPLE_DIRECTORY, SAMPLES


def generate_windows(count, pole=0.5):
    """Generate filtered noise with `RandomState`, whose numbers NumPy guarantees never change."""
    return signal.lfilter([0.2], [1, -pole], np.random.RandomState(9).normal(size=(count, 1024)))


def restore_pipeline(machine, file_name, settings=None):
    pipeline = create_pipeline(settings)
    pipeline.restore(0, machine, (RELEASE_0_1_0 / "snapshots" / file_name).read_bytes())
    return pipeline


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLE_DIRECTORY.iterdir()))
def test_record_decodes_to_its_original_value(name):
    decode, expected = SAMPLES[name]
    assert decode((SAMPLE_DIRECTORY / name).read_bytes()) == expected


def test_snapshot_keeps_its_baseline_its_alarm_and_its_learning_progress():
    """The snapshot follows 160 healthy and 10 loud windows of `de`, and 40 windows of `nde`."""
    pipeline = restore_pipeline("pump", "snapshot.msgpack")

    def score(sensor, count):
        chunks = make_chunks(generate_windows(count), sensor=sensor, start=START + HOUR)
        return feed_records(pipeline, chunks)

    results = score("de", 1)
    (row,) = results.rows
    assert (row.condition, row.md) == ("alarm", pytest.approx(0.429552, rel=1e-4))
    assert results.alarms == []  # the alarm is still open, so it is not raised again
    assert list(get_column(score("nde", 111).rows, "state")) == ["learning"] * 110 + ["running"]


def test_cutting_snapshot_keeps_its_alarm_until_the_tool_change():
    """The snapshot follows 36 cuts of this machine."""
    mill = MillingMachine(tools=(("T1", 40),))
    pipeline = restore_pipeline("mill", "cutting-snapshot.msgpack", MachineSettings(kind="cutting"))
    worn = feed_records(pipeline, mill.records(39, since=36))
    assert {row.condition for row in worn.rows} == {"alarm"}
    assert {"raised", "cleared"}.isdisjoint(change.change for change in worn.alarms)
    changed = feed_records(pipeline, mill.records(44, since=39))
    assert (changed.alarms[-1].change, changed.machines[-1].condition) == ("cleared", "ok")


def test_health_model_gives_the_same_score():
    model = read_model(RELEASE_0_1_0 / "models/health.model")
    (row,) = run_pipeline(make_chunks(generate_windows(1)), models=[model]).rows
    assert row.md == pytest.approx(0.465889, rel=1e-4)


@pytest.mark.parametrize("method", ["spectrum", "emd-slle"])
@pytest.mark.parametrize(("pole", "expected_class"), [(0.7, "dull"), (-0.7, "bright")])
def test_diagnosis_model_gives_the_same_class(method, pole, expected_class):
    model = read_model(RELEASE_0_1_0 / f"models/{method}.model")
    (row,) = run_pipeline(make_chunks(generate_windows(1, pole)), models=[model]).rows
    assert row.diagnosis == expected_class


def test_spool_yields_its_unsent_chunk(tmp_path):
    shutil.copytree(RELEASE_0_1_0 / "spool", tmp_path / "spool")
    with closing(DiskSpool(tmp_path / "spool")) as spool:
        ((_, record),) = spool.iter_pending()
    assert (record.key, decode_record(record.value).length) == (b"pump", 1024)


def test_rows_are_rolled_up_and_expire(db):
    # The fixtures have no rows, so these follow 0.1.0's encoder. It wrote no statuses, no `urgent`
    # and no `stream`, and gave `rpm` without a decimal point if the record did.
    line = (
        b'health,machine=pump\\ 7,run=%b,sensor=de interval=10.0,state="running",md=1.2,cv=0.9,'
        b'stage="normal",condition="%b",severity=0.3,rms=%.1f,peak=9.0,kurtosis=3.0,'
        b'velocity_rms=2.5,iso_zone="B",model="5f0c",unit="g",rate=25600.0,rpm=1480,'
        b'trend="steady",band_1=-20.5,v=1i,due=%di %d'
    )
    times = [*range(START, START + 2 * HOUR, 10 * SECOND), START + 2 * DAY]
    rows = [(b"live", b"ok", 1 + index % 2, time) for index, time in enumerate(times)]
    rows[400] = (b"live", b"alarm", 4, times[400])
    rows.append((b"late", b"alarm", 9, times[400] + 1))
    assert not db.write([line % (*row[:3], row[3] // 10**6 + 30_000, row[3]) for row in rows])
    store_row_retention(db, DAY)
    run_rollup_pass(db)

    assert db.query('SELECT count("state") FROM "health"')[0]["count"] == 362
    (hour,) = db.query('SELECT * FROM "health_1h" WHERE "has_rows" = false')
    expected = {"rows": 360, "waveforms": 360, "condition": "alarm", "iso_zone": "B", "unit": "g"}
    expected |= {"rms_max": 4, "rpm_mean": 1480, "band_1_min": -20.5}
    assert {name: hour[name] for name in expected} == expected
    series = query_rollups(db, "pump 7", "de", "rms", START, START + 2 * HOUR)
    minutes = series.points_by_sensor["de"]
    assert len(minutes) == 120
    assert minutes[66] == (START + 66 * MINUTE, 1, 2, 4, 6, "alarm", 6)
