"""After an outage of Kafka, gateways have two minutes to resend before their sensors are silent."""

import time
from types import SimpleNamespace

import pytest

from judder.errors import JudderError
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.services.live import cache as cache_module
from judder.services.live.kafka_state import KafkaStateReader
from tests.support.stored_statuses import write_status, write_worker_report


@pytest.fixture
def environment(monkeypatch):
    """The time that the cache sees, and whether its reads from Kafka fail."""
    environment = SimpleNamespace(now=time.time_ns() - 2 * HOUR, is_kafka_down=False)
    read_episodes = KafkaStateReader.read_episodes

    def read_unless_down(reader):
        if environment.is_kafka_down:
            raise JudderError("Kafka is unreachable.")
        return read_episodes(reader)

    monkeypatch.setattr(KafkaStateReader, "read_episodes", read_unless_down)
    monkeypatch.setattr(cache_module, "time", SimpleNamespace(time_ns=lambda: environment.now))
    return environment


def test_sensor_is_silent_only_two_minutes_after_kafka_has_returned(site, environment, request):
    def wait_for_state(is_expected):
        def get_state():
            state = cache.get_state(refresh_coverage=True)
            return is_expected(state) and state

        return site.wait_until(get_state, "the state")

    def advance_clock(now):
        """Report that a worker has scored all records, and return what the next scan finds."""
        environment.now = now
        write_worker_report(site, now)
        wait_for_state(lambda state: state.database.value.scored_until == now)
        scan_time = time.time_ns()
        state = wait_for_state(
            lambda state: (
                not (state.warnings or state.coverage.error or state.coverage.value.errors)
                and (state.coverage.read_at or 0) > scan_time
            )
        )
        states = {name: machine.state for name, machine in state.machines.items()}
        spots = state.coverage.value.blind_spots
        return states, {spot.machine for spot in spots if spot.kind == "silent"}

    outage_start = environment.now
    for machine, sent_at in (("fast", 0), ("slow", 0), ("dead", -DAY)):
        write_status(site, machine, outage_start + sent_at, 1.0)
    cache = cache_module.SiteStateCache(site.settings, coverage_interval=0.2)
    cache.start()
    request.addfinalizer(cache.stop)
    advance_clock(outage_start)

    environment.now = outage_end = outage_start + HOUR
    environment.is_kafka_down = True
    wait_for_state(lambda state: state.kafka.error == "Kafka is unreachable.")
    environment.is_kafka_down = False
    wait_for_state(lambda state: not state.kafka.error)

    write_status(site, "fast", outage_end + 2 * MINUTE - SECOND, 1.0)
    states, silent_machines = advance_clock(outage_end + 2 * MINUTE - SECOND)
    assert states == {"fast": "running", "slow": "unscored", "dead": "silent"}
    assert silent_machines == {"dead"}
    states, silent_machines = advance_clock(outage_end + 2 * MINUTE)
    assert states == {"fast": "running", "slow": "silent", "dead": "silent"}
    assert silent_machines == {"slow", "dead"}
