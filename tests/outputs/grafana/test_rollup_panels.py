"""The dashboards show every row's period, whether it is rolled up, expired or neither."""

import pytest

from judder.records.results import Results, Row
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START
from judder.storage.influx.line_protocol import encode_results
from judder.storage.influx.rollups.retention import store_row_retention
from tests.support.grafana_viewer import DashboardViewer
from tests.support.rollups import run_rollup_pass, write_leased_rows

MIDNIGHT = START - START % DAY


def write_hours(db, hours, interval, sensor="de"):
    """Write rows whose level is the number of their hour."""
    values = {"iso_zone": "C", "fault": "unbalance", "indicators": {"de_bpfo": 0.5}}
    values["envelope"] = 0.25
    rows = [
        Row(time, "pump", sensor, severity=float(hour), velocity_rms=float(hour), **values)
        for hour in hours
        for time in range(MIDNIGHT + hour * HOUR, MIDNIGHT + (hour + 1) * HOUR, interval)
    ]
    write_leased_rows(db, rows)


def read_levels_by_source(db, span, end_hour, title="Severity"):
    """Return the distinct values in a panel, by the source that they are read from."""
    end = MIDNIGHT + end_hour * HOUR
    viewer = DashboardViewer(db, "machine", end, span, machine="pump", sensor="de")
    levels = {}
    for target, rows in zip(
        viewer.panels[title]["targets"], viewer.query_panel(title), strict=True
    ):
        for row in rows:
            (value,) = (row[key] for key in row.keys() - {"time", "sensor"})
            levels.setdefault(target["refId"].partition("_")[2], set()).add(value)
    return levels


def test_long_range_is_read_from_rollups_and_from_the_rows_after_the_watermark(db):
    write_hours(db, (1, 2, 3), 15 * SECOND)
    assert read_levels_by_source(db, "1d", 24) == {"rows": {1, 2, 3}}
    run_rollup_pass(db)
    write_hours(db, (4,), 15 * SECOND)
    write_hours(db, (3,), 15 * SECOND, "nde")
    assert read_levels_by_source(db, "1d", 24) == {"minutes": {1, 2}, "recent": {3, 4}}
    assert read_levels_by_source(db, "15d", 24) == {"hours": {1, 2}, "recent": {3, 4}}
    assert read_levels_by_source(db, "6h", 6) == {"rows": {1, 2, 3, 4}}
    run_rollup_pass(db)
    assert read_levels_by_source(db, "15d", 24, "Velocity and ISO zone") == {"hours": {1, 2, 3, 4}}
    assert read_levels_by_source(db, "1d", 24, "Bearing defects") == {"minutes": {0.5}}
    assert read_levels_by_source(db, "1d", 24, "Envelope level") == {"minutes": {0.25}}
    assert read_levels_by_source(db, "15d", 24, "Fault and diagnosis") == {
        "hours": {None, "unbalance"}
    }


@pytest.mark.parametrize(("interval", "source"), [(15 * SECOND, "minutes"), (10 * MINUTE, "hours")])
def test_short_range_shows_the_rollups_of_expired_rows(db, interval, source):
    write_hours(db, (1, 2, 3, 27, 28), interval)
    store_row_retention(db, DAY)
    run_rollup_pass(db)
    assert read_levels_by_source(db, "2h", 4) == {source: {2, 3}}
    assert read_levels_by_source(db, "2h", 29) == {"rows": {27, 28}}
    assert set().union(*read_levels_by_source(db, "2d", 48).values()) == {1, 2, 3, 27, 28}


@pytest.mark.parametrize("span", ["1d", "15d"])
def test_backfill_dashboard_shows_expired_live_rows_beside_the_run(db, span):
    write_hours(db, (1, 2, 3, 27, 28), 10 * MINUTE)
    rows = [Row(MIDNIGHT + hour * HOUR, "pump", "de", severity=hour / 2) for hour in (1, 2, 3)]
    db.write(encode_results(Results(rows), "trial"))
    store_row_retention(db, DAY)
    run_rollup_pass(db)
    viewer = DashboardViewer(db, "backfill", MIDNIGHT + DAY, span, run="trial", machine="pump")
    levels = {name: set(values) for name, values in viewer.get_series("Severity").items()}
    assert levels == {"live de": {1, 2, 3}, "trial de": {0.5, 1, 1.5}}
