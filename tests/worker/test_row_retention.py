"""A worker rolls up and expires old rows by itself, and the site's other commands still work."""

from msgspec.structs import replace

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry
from judder.records.overall_values import OverallValues
from judder.records.times import HOUR
from judder.simulation import START
from judder.storage.influx.statuses import query_sensor_statuses_of_machine
from tests.support.rollups import assert_rollups_match, write_unleased_rows
from tests.support.servers import IsolatedSite
from tests.support.worker_process import WorkerProcess


def test_worker_expires_rolled_up_rows_and_its_backup_restores(site, stack, judder, tmp_path):
    readings = [
        OverallValues("fan", "de", START + hour * HOUR, velocity_rms=1.5 + hour % 7 / 100)
        for hour in range(96)
    ]
    rows = Pipeline(Catalog.from_plant(None)).process(list(map(LogEntry, readings))).rows
    existing_rows = [replace(row, machine="old fan") for row in rows]
    write_unleased_rows(site.influx, existing_rows)
    judder("setup", "--row-retention", "30d", env=site.env)
    site.publish(readings)
    worker = WorkerProcess(site)
    worker.wait_for_metric("judder_chunks_total", len(readings))

    site.wait_until(lambda: site.count_rows() == 2 * 26, "only the first hour and the last day")
    for expected in (rows, existing_rows):
        assert_rollups_match(site.influx, expected, "velocity_rms", max_points=97)
    worker.stop()

    judder("backup", tmp_path / "site.backup", env=site.env)
    with IsolatedSite(stack, tmp_path) as restored:
        judder("restore", tmp_path / "site.backup", env=restored.env)
        (status,) = query_sensor_statuses_of_machine(restored.influx, "fan")
    assert (status.condition, status.sampled) == ("ok", rows[-1].time)
