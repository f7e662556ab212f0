"""Rollups equal a naive aggregation of the rows, however and whenever those were written."""

import random
import time
from contextlib import suppress
from itertools import chain

import pytest
from msgspec.structs import replace

from judder.errors import InputError
from judder.records.results import MachineRow, Results, Row
from judder.records.status import MachineStatus, SensorStatus
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.services.trends import compare_repair_levels, read_trend
from judder.simulation import START
from judder.storage.influx.client import InfluxUnavailableError
from judder.storage.influx.line_protocol import encode_results, encode_statuses
from judder.storage.influx.results import query_first_row_times
from judder.storage.influx.rollups import aggregation
from judder.storage.influx.rollups.building import build_rollups
from judder.storage.influx.rollups.progress import query_progress
from judder.storage.influx.rollups.reading import query_rollups
from judder.storage.influx.rollups.retention import (
    parse_row_retention,
    query_row_retention,
    store_row_retention,
)
from judder.worker.rollups import RollupMaintainer
from tests.support.alarm_builders import make_alarms, make_episode, make_event
from tests.support.rollups import (
    assert_rollups_match,
    run_rollup_pass,
    write_leased_rows,
    write_unleased_rows,
)

MIDNIGHT = START - START % DAY
KEY = "pump", "de"


def generate_rows(duration, interval, start=MIDNIGHT, key=KEY, rate=25_600.0):
    """Return noisy rows. Some are idle, and lack `md`."""
    generator, rows = random.Random(start + interval), []
    for row_time in range(start + 7, start + duration, interval):
        row = Row(row_time, *key, state="idle", rate=rate, rms=generator.uniform(1, 2))
        row.indicators = {"motor_de_bpfo": generator.uniform(0.01, 0.02)}
        if generator.random() < 0.7:
            row.state, row.md = "running", generator.uniform(0.5, 3)
            row.condition = generator.choices(["ok", "watch", "alarm"], [500, 2, 1])[0]
        rows.append(row)
    return rows


def count_points(db, measurement, field="rows"):
    return sum(row["count"] for row in db.query(f'SELECT count("{field}") FROM "{measurement}"'))


def list_row_hours(db, sensor="de"):
    rows = db.query('SELECT "state" FROM "health" WHERE "sensor" = $sensor', {"sensor": sensor})
    return sorted({(row["time"] - MIDNIGHT) // HOUR for row in rows})


def get_watermark(db, key=KEY):
    return query_progress(db, [key])[key].watermark


def interrupt_after(db, monkeypatch, request_count):
    """Make every write or deletion fail after `request_count` of them."""
    write, query, remaining = db.write, db.query, iter(range(request_count))

    def count_request():
        if next(remaining, None) is None:
            raise InfluxUnavailableError("interrupted")

    monkeypatch.setattr(db, "write", lambda lines: (lines and count_request(), write(lines))[1])
    monkeypatch.setattr(
        db,
        "query",
        lambda text, *rest: ("DELETE" in text and count_request(), query(text, *rest))[1],
    )


def test_existing_rows_give_the_same_rollups_before_and_after_they_are_rolled_up(db):
    rows = generate_rows(3 * HOUR, 10 * SECOND, key=("pump, 7=a", 'd"e'))
    rows += generate_rows(5 * HOUR, 5 * MINUTE, MIDNIGHT + 4 * HOUR, key=("pump, 7=a", 'd"e'))
    write_unleased_rows(db, rows)
    for _ in range(2):
        widths = [assert_rollups_match(db, rows, "md", count) for count in (4, 11, 60, 1000)]
        assert widths == [3 * HOUR, HOUR, 10 * MINUTE, MINUTE]
        for max_points in (9, 1000):
            period = MIDNIGHT + 1234 * SECOND, MIDNIGHT + 6 * HOUR + 1234 * SECOND
            assert_rollups_match(db, rows, "motor_de_bpfo", max_points, period)
        run_rollup_pass(db)
    # The hours of the infrequent rows have no minute rollups.
    assert (count_points(db, "health_1h"), count_points(db, "health_1m")) == (8, 180)
    assert get_watermark(db, ("pump, 7=a", 'd"e')) == MIDNIGHT + 8 * HOUR


def test_sensors_with_different_columns_and_periods_are_rolled_up_together(db):
    first = generate_rows(2 * HOUR, 15 * SECOND)
    second = generate_rows(2 * HOUR, 12 * SECOND, MIDNIGHT + HOUR, ("fan", "de"))
    second = [replace(row, indicators=None, temperature=row.rms) for row in second]
    write_unleased_rows(db, first + second)
    run_rollup_pass(db)
    for max_points in (3, 1000):
        assert_rollups_match(db, first, "motor_de_bpfo", max_points)
        assert_rollups_match(db, second, "temperature", max_points)
    assert count_points(db, "health_1m", "temperature_max") == 120


def test_hour_with_more_rows_than_a_query_returns_is_rolled_up_whole(db, monkeypatch):
    monkeypatch.setattr(aggregation, "MAX_SERIES_ROWS", 101)
    # Two streams have the same times, so a page ends between two rows of one time.
    rows = generate_rows(2 * HOUR, 20 * SECOND) + generate_rows(HOUR, 20 * SECOND, rate=None)
    others = [generate_rows(3 * HOUR, 90 * SECOND, key=(name, "de")) for name in "abc"]
    write_unleased_rows(db, list(chain(rows, *others)))
    run_rollup_pass(db)
    db.query(f'DELETE FROM "health" WHERE time < {MIDNIGHT + HOUR}')
    for sensor_rows in (rows, *others):
        assert_rollups_match(db, sensor_rows, "md", max_points=3)


@pytest.mark.slow
def test_long_period_is_read_from_rollups_instead_of_rows(db):
    rows = generate_rows(36 * DAY, MINUTE)
    rows[30_000].rms = 9.0
    write_unleased_rows(db, rows)
    run_rollup_pass(db)
    db.query(f'DELETE FROM "health" WHERE time > {MIDNIGHT + 9 * DAY} AND time < {rows[-99].time}')
    assert assert_rollups_match(db, rows) == HOUR
    points_by_sensor, note = read_trend(db, "pump", None, "rms", 0, time.time_ns())
    assert (len(points_by_sensor["de"]), note) == (36 * 24, "The highest of each hour")
    assert points_by_sensor["de"][30_000 // 60].value == 9


def test_current_hour_is_read_from_rows_and_needs_no_lease(db):
    now = db.get_server_time()
    rows = generate_rows(3 * HOUR, 10 * SECOND, now - 3 * HOUR)
    write_unleased_rows(db, rows[:-6])
    build_rollups(db, [KEY], now)
    write_leased_rows(db, rows[-6:])
    assert count_points(db, "rollup_log", "invalid_from") == 0
    assert now - 2 * HOUR < get_watermark(db) <= now
    assert_rollups_match(db, rows)


def test_rows_written_into_rolled_up_hours_show_at_once_and_are_rolled_up_again(db):
    rows = generate_rows(DAY, 10 * MINUTE, MIDNIGHT + DAY)
    write_leased_rows(db, rows)
    run_rollup_pass(db)
    history = generate_rows(30 * HOUR, 7 * MINUTE, rate=None)
    leased_at = time.time_ns()
    write_leased_rows(db, history[100:] + rows[:20])  # with a replay
    assert_rollups_match(db, rows + history[100:])
    build_rollups(db, [KEY], leased_at)  # while the lease lasts
    write_unleased_rows(db, history[100:][::-1])
    assert get_watermark(db) <= history[100].time
    write_leased_rows(db, history[:100])
    run_rollup_pass(db)
    assert get_watermark(db) == MIDNIGHT + 47 * HOUR
    assert_rollups_match(db, rows + history)


def test_replaced_rows_leave_no_field_of_the_old_rollups(db):
    rows = generate_rows(3 * HOUR, 15 * SECOND)
    write_leased_rows(db, [replace(row, md=5.0, cv=0.1, condition="alarm") for row in rows])
    run_rollup_pass(db)
    db.query('DELETE FROM "health"')
    write_leased_rows(db, rows)
    run_rollup_pass(db)
    for max_points in (4, 1000):
        assert_rollups_match(db, rows, "md", max_points)
    assert count_points(db, "health_1h", "cv_max") == count_points(db, "health_1m", "cv_max") == 0


def test_rows_are_kept_for_ever_by_default(db):
    rows = generate_rows(5 * DAY, HOUR)
    write_leased_rows(db, rows)
    run_rollup_pass(db)
    store_row_retention(db, parse_row_retention("30d"))
    assert query_row_retention(db) == 30 * DAY
    store_row_retention(db, parse_row_retention("forever"))
    run_rollup_pass(db)
    assert count_points(db, "health", "state") == len(rows)
    with pytest.raises(InputError, match="at least 1d"):
        parse_row_retention("30m")


def test_interrupted_passes_lose_no_rollup_and_complete_the_expiry(db, monkeypatch):
    rows = generate_rows(3 * HOUR, 15 * SECOND) + generate_rows(2 * DAY, HOUR, MIDNIGHT + 3 * HOUR)
    write_unleased_rows(db, rows)
    store_row_retention(db, 30 * DAY)
    for request_count in (1, 2, 3, 4, 5, 6, 1, 2, 3, 100):
        with monkeypatch.context() as patch, suppress(InfluxUnavailableError):
            interrupt_after(db, patch, request_count)
            RollupMaintainer(db).run_pass(time.time_ns())
        assert_rollups_match(db, rows, max_points=60)
    assert list_row_hours(db) == [0, *range(26, 51)]
    assert query_first_row_times(db) == {"pump": {"de": rows[0].time}}

    period = MIDNIGHT + HOUR, MIDNIGHT + 2 * HOUR - 1
    assert assert_rollups_match(db, rows, period=period) == MINUTE
    assert len(read_trend(db, "pump", "de", "rms", *period).points_by_sensor["de"]) == 60
    # The expired rows of an infrequent sensor have only hour rollups.
    period = MIDNIGHT + 24 * HOUR, MIDNIGHT + 28 * HOUR
    points = read_trend(db, "pump", "de", "rms", *period).points_by_sensor["de"]
    assert [point.value for point in points] == [row.rms for row in rows[-27:-23]]


def test_row_that_is_not_rolled_up_does_not_expire(db):
    rows = generate_rows(2 * DAY, 2 * HOUR)
    write_leased_rows(db, rows)
    run_rollup_pass(db)
    unleased = [Row(MIDNIGHT + hour * HOUR + 99, *KEY, rms=50.0) for hour in (4, 7)]
    write_unleased_rows(db, unleased)
    store_row_retention(db, 30 * DAY)
    run_rollup_pass(db)
    assert {4, 7} <= set(list_row_hours(db))
    run_rollup_pass(db)
    assert list_row_hours(db) == [0, *range(22, 48, 2)]
    assert_rollups_match(db, rows + unleased, max_points=48)


def test_rows_that_return_to_an_expired_hour_keep_its_rollups_whole(db):
    rows = generate_rows(3 * HOUR, 15 * SECOND) + generate_rows(DAY, HOUR, MIDNIGHT + 2 * DAY)
    write_leased_rows(db, rows)
    store_row_retention(db, DAY)
    run_rollup_pass(db)
    write_leased_rows(db, rows[300:720])  # a replay that begins within an hour
    for _ in range(2):
        assert_rollups_match(db, rows, max_points=73)
        assert_rollups_match(db, rows, period=(MIDNIGHT, MIDNIGHT + 3 * HOUR))
        run_rollup_pass(db)
    assert list_row_hours(db)[:2] == [0, 48]

    write_leased_rows(db, [Row(rows[300].time, *KEY, rms=50.0, condition="alarm")])
    run_rollup_pass(db)
    point = query_rollups(db, *KEY, "rms", MIDNIGHT, MIDNIGHT + 30 * DAY, 73).points_by_sensor[
        "de"
    ][1]
    assert (point.maximum, point.condition, point.value_count) == (50, "alarm", 240)


def test_rows_around_an_alarm_and_its_repair_outlast_the_retention(db):
    def get_time(hour):
        return MIDNIGHT + hour * HOUR + 10 * MINUTE

    # The alarm is raised in hour 60, peaks in hour 70 and is repaired in hour 80.
    ((key, (raised, cleared)),) = make_episode(
        "raised alarm", "cleared ok", start=get_time(60)
    ).items()
    changes = [raised, replace(cleared, time=get_time(80))]
    event = make_event("repaired", time=get_time(80), episode=get_time(60))
    summaries = [
        MachineRow(
            get_time(hour),
            "pump",
            None,
            None,
            "alarm",
            3,
            "de",
            "running",
            *[None] * 5,
            severity,
            None,
            None,
            False,
        )
        for hour, severity in ((60, 1.0), (70, 3.0), (79, 2.0))
    ]
    rows = [
        row
        for row in generate_rows(200 * HOUR, 10 * MINUTE)
        if not get_time(80) < row.time < get_time(150)
    ]
    for hour in (57, 59, 65, 70, 81):
        rows += generate_rows(HOUR, 4 * SECOND, MIDNIGHT + hour * HOUR, ("pump", "fast"))
    rows.append(Row(get_time(199), "pump", "fast"))
    write_leased_rows(db, rows)
    db.write(
        encode_results(Results(machines=summaries, alarms=changes, annotations=[event]), "live")
    )
    (alarm,) = make_alarms({key: tuple(changes)}, event)
    comparison = compare_repair_levels(db, alarm)
    assert comparison[0].after.time >= get_time(150)
    store_row_retention(db, 30 * DAY)
    run_rollup_pass(db)
    hours = list_row_hours(db)
    assert hours[:46] == [0, *range(36, 81)] and 150 in hours and 160 not in hours
    assert list_row_hours(db, "fast") == [57, 59, 70, 81, 199]
    assert compare_repair_levels(db, alarm) == comparison
    assert count_points(db, "alarms", "text") == 3


def test_statuses_expire_except_the_last_of_each_sensor_and_machine(db):
    now = time.time_ns()
    ages = {"silent": (300, 200), "live": (300, 50, 20, 0)}
    times = [(name, now - age * DAY) for name in ages for age in ages[name]]
    sensors = [SensorStatus(at, name, "de", at) for name, at in times]
    db.write(encode_statuses(sensors, [MachineStatus(at, name) for name, at in times]))
    store_row_retention(db, 7 * DAY)
    run_rollup_pass(db)
    for measurement in ("sensor_status", "machine_status"):
        rows = db.query(f'SELECT "condition", "machine" FROM "{measurement}"')
        remaining = [(row["machine"], (now - row["time"]) // DAY) for row in rows]
        assert remaining == [("silent", 200), ("live", 20), ("live", 0)]
