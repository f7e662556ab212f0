"""A deletion removes its period and nothing else, also while InfluxDB flushes its cache."""

from contextlib import closing

from judder.records.times import DAY, SECOND
from judder.settings import Settings
from judder.simulation import START
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.deletion import SeriesDeleter
from tests.support.servers import wait_until
from tests.support.standalone_influx import start_standalone_influx

_SMALL_CACHE_ENV = {"INFLUXDB_DATA_CACHE_SNAPSHOT_MEMORY_SIZE": "200000"}


def test_deletion_during_a_flush_is_complete_and_hides_no_other_point(tmp_path, monkeypatch):
    fields = b",".join(b"f%d=1" % index for index in range(40))
    expected_counts = {0: 4000, 1: 9000}  # by the week whose shard is being flushed

    def count_flushed_shards():
        return len({path.parent for path in tmp_path.glob("influxdb/data/*/*/*/*.tsm*")})

    def delay_deletion(query, *arguments):
        if query.startswith("DELETE"):
            wait_until(lambda: count_flushed_shards() > week, "the flush", poll_interval=0.001)
        return InfluxDatabase.query(db, query, *arguments)

    with (
        start_standalone_influx(tmp_path, _SMALL_CACHE_ENV) as port,
        closing(InfluxDatabase(Settings(influx_url=f"http://127.0.0.1:{port}"), 300)) as db,
    ):
        db.create_database()
        monkeypatch.setattr(db, "query", delay_deletion)
        deleter = SeriesDeleter(db, "m", "f0", '"name" = $name', {"name": "a b"})
        for week, expected_count in expected_counts.items():
            times = (START + week * 7 * DAY + index * SECOND for index in range(5000))
            assert not db.write([b"m,name=a\\ b %b %d" % (fields, time) for time in times])
            deleter.delete_period(START + 1000 * SECOND, START + 2000 * SECOND)
            assert [row["count"] for row in db.query('SELECT count("f9") FROM "m"')] == [
                expected_count
            ]
