"""Reading rows back from InfluxDB: long trends, growth rates, and the effect of a repair."""

import time

from msgspec.structs import replace

from judder.records.results import Results, Row
from judder.records.status import MachineStatus
from judder.records.times import DAY, HOUR, SECOND
from judder.services.live.database_state import DatabaseStateReader, GrowthRate
from judder.services.trend_downsampling import MAX_TREND_POINTS
from judder.services.trends import compare_repair_levels, read_trend
from judder.simulation import START
from judder.storage.influx.line_protocol import encode_results, encode_statuses
from tests.support.alarm_builders import make_alarms, make_episode, make_event


def write_rows(site, rows):
    assert site.influx.write(encode_results(Results(rows), "live")) == []


def test_long_trend_is_downsampled_to_real_rows_and_keeps_its_peak(site):
    levels = {START + n * SECOND + 7: 9.0 if n == 3333 else n % 10 / 10 for n in range(6000)}
    write_rows(
        site, [Row(at, "pump", "de", rms=rms, cv=1 / (1 + rms)) for at, rms in levels.items()]
    )

    def read_rms(start=START - DAY, end=START + DAY, **options):
        trend = read_trend(site.influx, "pump", None, "rms", start, end, **options)
        points = dict(trend.points_by_sensor["de"])
        assert points.items() <= levels.items()
        return points, trend.downsampling_note

    points, note = read_rms()
    assert max(points.values()) == 9
    assert "highest" in note and "4 s" in note
    assert 1400 < len(points) <= MAX_TREND_POINTS + 2

    points, note = read_rms(START, START + 1000 * SECOND)
    assert (len(points), note) == (1000, None)

    cv_trend = read_trend(site.influx, "pump", "de", "cv", START, START + DAY)
    assert min(point.value for point in cv_trend.points_by_sensor["de"]) == 0.1

    points, note = read_rms(max_scanned_rows=5000)
    assert (len(points), max(points)) == (300, max(levels))
    assert "One row" in note and "20 s" in note


def test_alarm_does_not_inherit_the_growth_rate_of_an_earlier_alarm(site):
    now = time.time_ns()
    alarm_starts = {"old": now - 3 * DAY, "new": now - HOUR}
    write_rows(
        site,
        [Row(now - 2 * DAY, name, "de", trend="rising", trend_rate=6.0) for name in alarm_starts],
    )
    statuses = [MachineStatus(now, name, since=start) for name, start in alarm_starts.items()]
    assert site.influx.write(encode_statuses([], statuses)) == []
    state = DatabaseStateReader(site.settings, site.influx).read()
    assert state.growth_rates == {("old", "de"): GrowthRate("rising", 6.0)}


def test_repair_comparison_uses_only_the_same_regime_and_unit(site):
    def make_row(hour, sensor, regime, rms, unit="g"):
        levels = {"rms": rms, "unit": unit, "temperature": 40.0}
        return Row(START + hour * HOUR, "pump", sensor, regime=regime, state="running", **levels)

    rows = [make_row(hour, "de", "T2", 9.0) for hour in (-1, 0, 3, 4)]
    rows += [make_row(-2, "de", "T1", 2.0), make_row(5, "de", "T1", 1.0)]
    rows += [make_row(-2, "nde", "T1", 800.0, "raw"), make_row(5, "nde", "T1", 1.0)]
    write_rows(site, rows)
    tool_change = replace(make_event("tool-changed", time=START + HOUR), regime="T1")
    (alarm,) = make_alarms(make_episode("raised alarm", "cleared ok", regime="T1"), tool_change)
    same_sensor, replaced_sensor = compare_repair_levels(site.influx, alarm)
    assert (same_sensor.before.values["rms"], same_sensor.after.values["rms"]) == (2, 1)
    assert replaced_sensor.after.values == {"temperature": 40}
