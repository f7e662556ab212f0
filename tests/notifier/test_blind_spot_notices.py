"""The notices that result from sensor statuses and rejections, on a simulated clock."""

import random

import pytest
from msgspec.structs import replace

from judder.notifier.blind_spot_notices import BlindSpotNotices, BlindSpotSubject
from judder.notifier.message import NotificationMessage
from judder.notifier.notice import NotifiedState, is_due, to_notified_state
from judder.records.machine_settings import MachineSettings
from judder.records.rejection import Rejection
from judder.records.status import SensorStatus
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.services.coverage.blind_spots import (
    find_never_sent_blind_spots,
    find_rejection_blind_spots,
    find_sensor_blind_spots,
    suppress_silence_of_rejected_sensors,
)
from judder.services.coverage.rejection_tracker import RejectionTracker

START = 1_700_000_000 * SECOND


class SimulatedFleet:
    """Sensors that each send at their own interval and phase, unless they are ``offline``."""

    def __init__(self, intervals):
        rng = random.Random(1)
        self.now, self.offline, self.unreliable_kinds, self.notified = START, set(), set(), {}
        self.sensors = {
            name: SensorStatus(0, name, "s", 0, state="running", condition="ok", interval=interval)
            for name, interval in intervals.items()
        }
        for status in self.sensors.values():
            status.time = status.sampled = START - round(rng.random() * status.interval * SECOND)
        self.rejections, self.offset, self.listed_since = RejectionTracker(), 0, {}
        self.modifiers = {}  # by machine, a function that modifies each new status
        self.restart()

    def restart(self):
        self.notices = BlindSpotNotices()

    def reject(self, key, reason="the chunk has no `rate`", sensor=None):
        self.offset += 1
        rejection = Rejection(reason, "t", 0, self.offset, self.now, key, key, sensor)
        self.rejections.add(rejection, self.now, lambda _: 30 * MINUTE)

    def run(self, duration, step=MINUTE):
        """Advance the clock by ``duration``, and return the headlines of the notices sent."""
        self.sent = []
        for _ in range(duration // step):
            self.now += step
            self.update_statuses(step)
            self.rejections.expire(self.now, lambda _: 30 * MINUTE)
            intervals = {name: status.interval for name, status in self.sensors.items()}
            plant = dict.fromkeys(self.listed_since, MachineSettings())
            spots = find_sensor_blind_spots(self.sensors.values(), self.now, self.now)
            spots += find_rejection_blind_spots(
                self.rejections, self.sensors.keys() | plant.keys(), intervals
            )
            spots += find_never_sent_blind_spots(self.listed_since, plant, intervals, self.now)
            spots = suppress_silence_of_rejected_sensors(spots, self.rejections)
            self.notices.update(
                spots, self.sensors.values(), self.notified, self.unreliable_kinds, self.now
            )
            for notice in self.notices.notices:
                if is_due(notice, self.notified.get(notice.subject)):
                    self.notified[notice.subject] = to_notified_state(notice)
                    self.sent.append(notice)
            self.notified = {
                subject: state
                for subject, state in self.notified.items()
                if state and subject not in self.notices.dropped_subjects
            }
        return [
            NotificationMessage([notice], "").title.removeprefix("Judder: ") for notice in self.sent
        ]

    def update_statuses(self, step):
        """Update each sensor's status with its first and last window within ``step``."""
        for name, status in self.sensors.items():
            interval = round(status.interval * SECOND)
            last = self.now - (self.now - status.time) % interval
            times = range(last, self.now - step, -interval) if name not in self.offline else []
            for time in (*times[-1:], *times[:1]):
                if time > status.time:
                    status.time = status.sampled = time
                    self.modifiers.get(name, set_healthy)(status)


def set_healthy(status):
    status.faulty_since = status.idle_since = status.clock_since = status.clock_offset = None


def set_flat(status):
    status.faulty_since, status.reason = status.faulty_since or status.time, "flat signal"


def set_idle(status):
    status.idle_since = status.idle_since or status.time


def set_slow_clock(status):
    status.clock_wrong = status.clock_since is not None
    status.clock_since, status.clock_offset = status.clock_since or status.time, 600.0


def build_mixed_fleet(count):
    return SimulatedFleet(
        {f"m{index:03}": (10.0, 600.0, 14_400.0)[index % 3] for index in range(count)}
    )


def test_a_healthy_plant_gives_no_notice():
    assert build_mixed_fleet(30).run(DAY) == []


def test_a_sensor_is_silent_after_three_intervals_until_it_sends_again():
    plant = SimulatedFleet({"a": 3600.0, "b": 600.0})
    plant.offline = {"b"}
    assert plant.run(20 * MINUTE) == []
    assert plant.run(11 * MINUTE) == ["Silent: b, s"]
    assert "every 10 min" in plant.sent[0].reason
    plant.restart()
    assert plant.run(DAY) == []
    plant.offline = set()
    assert plant.run(HOUR) == ["Sending again: b, s"]
    assert plant.notified == {}


def test_a_silence_notified_by_judder_0_1_0_is_not_notified_again():
    plant = SimulatedFleet({"b": 10.0})
    plant.offline, plant.notified = {"b"}, {"silence\tb\ts": NotifiedState(START - DAY, 1)}
    assert plant.run(HOUR) == []


@pytest.mark.slow
def test_an_uplink_outage_gives_one_notice_for_sensors_of_any_interval():
    plant = build_mixed_fleet(90)
    plant.offline = set(plant.sensors)
    [first] = plant.run(HOUR)
    assert first.startswith("Silent: ") and len(plant.sent[0].machines) >= 30
    plant.restart()
    assert plant.run(DAY) == []
    plant.offline = {"m002"}
    assert plant.run(DAY) == ["Sending again: many machines", "Silent: m002, s"]


def test_sensors_that_fall_silent_hours_apart_from_a_common_cause_share_a_notice():
    plant = SimulatedFleet({f"m{index}": 14_400.0 for index in range(40)})
    plant.offline = set(plant.sensors)
    assert len(plant.run(2 * DAY)) == 1


def test_a_sensor_that_fails_during_another_gateways_outage_gets_a_separate_notice():
    plant = build_mixed_fleet(60)
    plant.offline = set(list(plant.sensors)[:30])
    assert len(plant.run(DAY)) == 1
    plant.offline.add("m058")
    assert plant.run(DAY) == ["Silent: m058, s"]


def test_silence_neither_begins_nor_ends_while_the_workers_are_behind():
    plant = build_mixed_fleet(30)
    plant.offline, plant.unreliable_kinds = set(plant.sensors), {"silent"}
    assert plant.run(DAY, 10 * MINUTE) == []


def test_a_retired_sensor_ends_its_notice_with_no_message():
    plant = SimulatedFleet({"a": 10.0})
    plant.offline = {"a"}
    plant.run(HOUR)
    plant.sensors.clear()
    assert plant.run(HOUR) == [] and plant.notified == {}


def test_an_intermittent_sensor_fault_is_notified_once():
    plant = SimulatedFleet({"a": 60.0})
    plant.modifiers["a"] = set_flat
    assert plant.run(2 * MINUTE) == []
    assert plant.run(2 * MINUTE) == ["Faulty sensor: a, s"]
    assert plant.sent[0].reason.startswith("Flat signal")
    for state in (set_healthy, set_flat) * 5:
        plant.modifiers["a"] = state
        assert plant.run(5 * MINUTE) == []
    plant.modifiers["a"] = set_healthy
    assert plant.run(HOUR) == ["Sensor working again: a, s"]


def test_a_faulty_sensor_that_falls_silent_is_not_reported_as_working():
    plant = SimulatedFleet({"a": 60.0})
    plant.modifiers["a"] = set_flat
    plant.run(HOUR)
    plant.offline = {"a"}
    assert plant.run(DAY) == ["Silent: a, s"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("state", "begin_headline", "end_headline"),
    [
        (set_flat, "Faulty sensor", "Sensor working again"),
        (set_slow_clock, "Wrong clock", "Clock correct again"),
        (set_idle, "Idle for long", "Running again"),
    ],
)
def test_a_common_cause_gives_one_notice_when_it_begins_and_one_when_it_ends(
    state, begin_headline, end_headline
):
    plant = build_mixed_fleet(30)
    plant.modifiers = dict.fromkeys(plant.sensors, state)
    [notice] = plant.run(6 * DAY, 4 * MINUTE)
    assert notice.startswith(begin_headline) and notice.endswith("machines")
    plant.modifiers = {}
    assert plant.run(2 * DAY, 4 * MINUTE) == [f"{end_headline}: many machines"]


@pytest.mark.parametrize(
    ("typical_idle_seconds", "days"), [(None, 4), (2.5 * 86_400, 7.5), (6 * 86_400.0, 18)]
)
def test_the_idle_limit_scales_with_the_machines_typical_stop(typical_idle_seconds, days):
    plant = SimulatedFleet({"a": 600.0})
    plant.sensors["a"].usual_idle, plant.modifiers["a"] = typical_idle_seconds, set_idle
    assert plant.run(round(days * DAY), 4 * MINUTE) == []
    assert plant.run(HOUR, 4 * MINUTE) == ["Idle for long: a"]


def test_the_learning_limit_scales_with_the_expected_duration():
    learning = SensorStatus(START, "a", "s", START, learning_since=0, usual_learning=3 * 86_400.0)
    for days, expected in [(2, []), (8, [False]), (10, [True])]:
        spots = find_sensor_blind_spots(
            [replace(learning, learning_for=days * 86_400.0)], START, START
        )
        assert [spot.is_persistent for spot in spots] == expected
    assert "10 days" in spots[0].reason and "3 days" in spots[0].reason


def test_a_machine_whose_records_are_rejected_is_reported_as_rejected_and_not_as_silent():
    plant = SimulatedFleet({"a": 600.0, "b": 600.0})
    plant.reject("b")
    plant.offline, sent = {"a"}, []
    for _ in range(20):
        plant.reject("a")
        sent += plant.run(10 * MINUTE)
    assert sent == ["Records rejected: a"]
    plant.offline = set()
    assert plant.run(HOUR) == ["Records no longer rejected: a"]


def test_one_sensors_rejects_do_not_hide_that_another_is_silent():
    plant = SimulatedFleet({"a": 60.0})
    plant.offline = {"a"}
    for _ in range(3):
        plant.reject("a", sensor="other")
    assert plant.run(10 * MINUTE) == ["Records rejected: a", "Silent: a, s"]


def test_rejections_under_many_unknown_names_share_a_notice():
    plant, sent = SimulatedFleet({"a": 60.0}), []
    for minute in range(30):
        for number in range(300):
            plant.reject(f"pump-{minute}-{number // 10}", "the site has too many machines")
        sent += plant.run(MINUTE)
    assert sent == ["Records rejected: 30 machines"]
    assert plant.run(HOUR) == ["Records no longer rejected"]


def test_a_key_that_is_not_a_valid_name_is_omitted_from_the_headline():
    plant = SimulatedFleet({})
    for key in ("a\tb", "a\r\nBcc: x", None):
        plant.reject(key)
    assert plant.run(10 * MINUTE) == ["Records rejected"]
    assert plant.run(HOUR) == ["Records no longer rejected"] and plant.notified == {}


def test_losses_in_all_partitions_share_a_notice_with_their_sum():
    plant = SimulatedFleet({})
    for partition in (*range(8), 0):
        loss = Rejection("retention deleted 1,200 records of t", "t", partition, 5, START - DAY)
        plant.rejections.add(loss, START, None)
    assert plant.run(2 * DAY, HOUR) == ["Records lost"]
    assert "9,600 records" in plant.sent[0].reason and plant.notified == {}


def test_never_sent_uses_the_silence_timeout_of_the_other_machines():
    plant = SimulatedFleet({"a": 600.0})
    plant.listed_since = {"b": START}
    assert plant.run(30 * MINUTE) == []
    assert plant.run(HOUR) == ["Never sent: b"]
    plant.listed_since |= {f"new-{number}": plant.now for number in range(50)}
    assert plant.run(DAY) == ["Never sent: 50 machines"]


@pytest.mark.parametrize(
    "subject",
    [
        BlindSpotSubject("silent", "7", "8"),
        BlindSpotSubject("idle", "a/b"),
        BlindSpotSubject("lost"),
        BlindSpotSubject("clock", onset=9),
    ],
)
def test_a_subject_round_trips_through_its_stored_form(subject):
    assert BlindSpotSubject.parse(str(subject)) == subject
    assert BlindSpotSubject.parse("alarm\ta") is BlindSpotSubject.parse("monitoring") is None
