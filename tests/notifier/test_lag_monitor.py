"""Detection of lag and outages, with real InfluxDB and a simulated clock."""

import pytest

from judder.notifier.lag_monitor import LagMonitor
from judder.notifier.message import format_headline
from judder.records.status import SensorStatus
from judder.records.times import HOUR, MINUTE, SECOND
from judder.storage.influx.line_protocol import encode_worker_report
from judder.storage.influx.statuses import query_worker_progress

START = 1_700_000_000 * SECOND


class LagMonitorHarness:
    def __init__(self, db):
        self.db, self.now, self.statuses = db, START, []
        self.monitor = LagMonitor("north", 2 * MINUTE, 20 * SECOND, START)

    def set_latest_row(self, age=0):
        self.statuses = [SensorStatus(self.now, "a", "s", self.now - age)]

    def advance(self, seconds, lag=0, kafka_problem=None, worker="w1"):
        """Advance the clock and return the open headline. No worker reports if ``lag`` is None."""
        self.now += seconds * SECOND
        if lag is not None:
            self.db.write(
                [encode_worker_report(self.now, worker, "north", {"lag_seconds": float(lag)})]
            )
        if kafka_problem:
            self.monitor.record_kafka_failure(self.now, kafka_problem)
        else:
            progress = query_worker_progress(self.db, "north", self.now)
            self.monitor.record_progress(progress, self.now)
            self.monitor.record_statuses(self.statuses, self.now)
        notice = self.monitor.notice
        return format_headline(notice) if notice and notice.rank else None

    @property
    def can_detect_silence(self):
        return self.monitor.can_detect_silence(self.now)

    def should_defer(self, alarm_time):
        return self.monitor.should_defer("a", alarm_time, START, self.now)


@pytest.fixture
def harness(db):
    return LagMonitorHarness(db)


def test_a_short_lag_is_not_notified_and_limits_scored_until(harness):
    assert harness.advance(90, lag=85) is None
    assert harness.can_detect_silence and harness.monitor.scored_until == START + 5 * SECOND


@pytest.mark.parametrize(
    ("lag", "title", "keyword"),
    [(300, "Monitoring is behind", "5 min"), (None, "Monitoring is down", "reporting")],
)
def test_lagging_or_absent_workers_give_one_notice_and_suspend_silence_detection(
    harness, lag, title, keyword
):
    harness.advance(0)
    assert harness.advance(300, lag=lag) == title
    notice = harness.monitor.notice
    assert keyword in notice.reason
    harness.advance(60, lag=100)
    assert harness.monitor.notice == notice and not harness.can_detect_silence
    assert harness.advance(10, worker="w2") == title
    assert harness.advance(30, worker="w2") is None
    assert harness.monitor.notice.kind == "caught-up" and harness.can_detect_silence


def test_workers_have_a_startup_grace_period(harness):
    assert harness.advance(0, lag=None) is harness.advance(110, lag=None) is None
    assert harness.advance(20, lag=None) == "Monitoring is down"


def test_a_kafka_outage_gives_one_notice_and_gateways_get_time_to_drain_spools(harness):
    harness.advance(0)
    assert harness.advance(100, kafka_problem="Kafka is down") is None
    assert harness.advance(100, kafka_problem="Kafka is down") == "Monitoring is down"
    assert harness.advance(100) is None and not harness.can_detect_silence
    assert harness.advance(30) is None and harness.can_detect_silence


def test_a_kafka_that_was_never_reached_is_notified_sooner(harness):
    assert harness.advance(25, kafka_problem="Kafka is down") is None
    assert harness.advance(10, kafka_problem="Kafka is down") == "Monitoring is down"


def test_a_database_outage_gives_one_notice_and_defers_no_alarm(harness):
    harness.advance(0)
    harness.monitor.record_influx_failure(START + 130 * SECOND, "InfluxDB does not answer")
    assert (harness.monitor.notice.kind, harness.monitor.notice.urgent) == ("behind", True)
    assert not harness.should_defer(0)


def test_an_old_alarm_is_deferred_while_its_gateway_drains_its_spool(harness):
    assert harness.should_defer(START - HOUR)
    for minutes in (50, 40, 30, 20):
        harness.set_latest_row(age=minutes * MINUTE)
        harness.advance(15)
        assert harness.should_defer(START - HOUR)
    harness.set_latest_row()
    harness.advance(5)
    assert not harness.should_defer(START - HOUR)


def test_worker_lag_defers_only_old_alarms_and_only_for_a_limited_time(harness):
    harness.advance(60, lag=3600)
    assert harness.should_defer(START - HOUR) and not harness.should_defer(START)
    harness.advance(1800, lag=3600)
    assert not harness.should_defer(START - HOUR)


@pytest.mark.parametrize("interval_seconds", [10, 600])
def test_an_alarm_from_a_clock_that_is_always_an_hour_slow_is_not_deferred(
    harness, interval_seconds
):
    for seconds in range(0, 40, 2):
        if seconds % interval_seconds == 0:
            harness.set_latest_row(age=HOUR)
        harness.advance(2)
    assert not harness.should_defer(START - HOUR)
