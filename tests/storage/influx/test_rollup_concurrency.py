"""No row is lost when a writer, or a second pass, runs between any two requests of a pass."""

import time
from contextlib import closing, contextmanager
from functools import partial
from unittest.mock import patch

import pytest

from judder.backfill.row_promotion import RowPromoter
from judder.records.results import Results, Row
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError
from judder.storage.influx.line_protocol import encode_results
from judder.storage.influx.rollups import deletion_lock
from judder.storage.influx.rollups.building import build_rollups
from judder.storage.influx.rollups.expiry import expire_rows
from judder.storage.influx.rollups.invalidation import RollupInvalidator
from judder.storage.influx.rollups.retention import store_row_retention
from tests.support.rollups import (
    assert_rollups_match,
    run_rollup_pass,
    write_leased_rows,
    write_unleased_rows,
)
from tests.support.servers import wait_until

DELETE_ROWS = 'DELETE FROM "health" '


@pytest.fixture
def other_db(db, db_settings):
    """The connection of another process."""
    with closing(InfluxDatabase(db_settings)) as connection:
        yield connection


def write_history(db, machines=("pump",), interval=HOUR):
    """Write rows in the hours 0, 2 and 48, of which those of hour 2 expire."""
    times = [START + hour * HOUR + at for hour in (0, 2, 48) for at in range(0, HOUR, interval)]
    rows = [Row(at, machine, "de", rms=1.0) for machine in machines for at in times]
    write_unleased_rows(db, rows)
    store_row_retention(db, DAY)
    return rows


def make_peak_row(machine="pump"):
    return Row(START + 2 * HOUR + 1, machine, "de", rms=50.0)


@contextmanager
def intercept_requests(db, on_request):
    """Call `on_request` before each request of `db`, with its query, or with "" for a write."""

    def wrap_method(name):
        def send_request(content, *arguments):
            if content:
                on_request("" if name == "write" else content)
            return getattr(InfluxDatabase, name)(db, content, *arguments)

        return send_request

    with patch.multiple(
        db, **{key: wrap_method(key) for key in ("query", "query_series", "write")}
    ):
        yield


def shift_clock(db, monkeypatch, offset):
    monkeypatch.setattr(db, "get_server_time", lambda: time.time_ns() + offset)


def query_hour_maxima(db):
    query = 'SELECT "rms_max", "machine" FROM "health_1h" WHERE time = $at'
    return {row["machine"]: row["rms_max"] for row in db.query(query, {"at": START + 2 * HOUR})}


def write_as_worker(db, row):
    write_leased_rows(db, [row])


def write_as_promotion(db, row):
    db.write(encode_results(Results([row]), "history"))
    RowPromoter(db, "history").promote_machine(row.machine)


@pytest.mark.parametrize("write_row", [write_as_worker, write_as_promotion])
def test_old_row_that_is_written_before_any_request_of_the_expiry_is_rolled_up(
    db, other_db, write_row
):
    machines = [f"pump-{index}" for index in range(30)]
    write_history(db, machines)
    sensors = [(machine, "de") for machine in machines]
    build_rollups(db, sensors, time.time_ns())
    queries, retries = [], []

    def write_next_machine(query):
        if '"alarms"' in query:  # it is repeated for each machine
            return
        write = partial(write_row, other_db, make_peak_row(machines[len(queries)]))
        queries.append(query)
        try:
            write()
        except InfluxUnavailableError:
            retries.append(write)

    with intercept_requests(db, write_next_machine):
        expire_rows(db, sensors, START + DAY)
    assert any(query.startswith(DELETE_ROWS) for query in queries)
    for write in retries:
        write()
    run_rollup_pass(db)
    written = machines[: len(queries)]
    assert query_hour_maxima(db) == dict.fromkeys(machines, 1) | dict.fromkeys(written, 50)


def test_write_that_outlasts_its_lease_must_be_repeated_after_a_deletion(db, other_db, monkeypatch):
    write_history(db)
    row, invalidator = make_peak_row(), RollupInvalidator(other_db)

    def write_before_deletion(query):
        if query.startswith(DELETE_ROWS):
            write_unleased_rows(other_db, [row])

    shift_clock(other_db, monkeypatch, -MINUTE)
    renew_lease = RollupInvalidator(other_db).acquire_sensor_lease([("pump", "de")], row.time)
    with pytest.raises(InfluxUnavailableError, match="pump"), invalidator.hold_row_lease([row]):
        with intercept_requests(db, write_before_deletion):
            run_rollup_pass(db)
        shift_clock(other_db, monkeypatch, 0)
    with pytest.raises(InfluxUnavailableError, match="pump"):
        renew_lease()
    with invalidator.hold_row_lease([row]):
        write_unleased_rows(other_db, [row])
    run_rollup_pass(db)
    assert query_hour_maxima(db) == {"pump": 50}


def test_lock_lasts_through_a_slow_deletion_and_times_out_after_a_failed_one(
    db, other_db, monkeypatch
):
    write_history(db)
    monkeypatch.setattr(deletion_lock, "RENEWAL_INTERVAL_SECONDS", 0.05)

    def delay_and_fail_deletion(query):
        if query.startswith(DELETE_ROWS):
            shift_clock(db, monkeypatch, 10 * MINUTE)
            renewed = f'"lock_end" > {time.time_ns() + 10 * MINUTE}'
            wait_until(lambda: other_db.query(f'SELECT * FROM "rollup_log" WHERE {renewed}'))
            raise InfluxUnavailableError("timed out")

    with (
        pytest.raises(InfluxUnavailableError, match="timed out"),
        intercept_requests(db, delay_and_fail_deletion),
    ):
        run_rollup_pass(db)
    shift_clock(other_db, monkeypatch, 5 * MINUTE)
    with pytest.raises(InfluxUnavailableError, match="deleting"):
        write_as_worker(other_db, make_peak_row())
    write_as_worker(other_db, Row(START + 49 * HOUR, "pump", "de"))
    write_as_worker(other_db, make_peak_row("fan"))
    shift_clock(other_db, monkeypatch, 12 * MINUTE)
    write_as_worker(other_db, make_peak_row())


def test_pass_keeps_the_rollups_of_rows_that_another_pass_expires(db, other_db):
    rows = write_history(db, interval=15 * SECOND)
    other_passes = [run_rollup_pass]

    def expire_and_rewrite_row(query):
        if '"rms"' in query and other_passes:
            other_passes.pop()(other_db)
            write_as_worker(other_db, rows[300])

    with intercept_requests(db, expire_and_rewrite_row):
        build_rollups(db, [("pump", "de")], time.time_ns())
    assert not other_passes
    run_rollup_pass(db)
    assert_rollups_match(db, rows, max_points=60)
