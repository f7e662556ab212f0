"""The comparison of machines with their peers, from their records to the outliers and notices."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from judder.notifier.notice import is_due, to_notified_state
from judder.notifier.peer_notices import derive_peer_notices
from judder.records.chunk import Event
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.records.typical_levels import decode_typical_levels
from judder.services.coverage.scanner import CoverageScan
from judder.services.peers.comparison import compare_machine, find_outliers
from judder.services.peers.index import PeerIndex
from judder.simulation import START, RotatingMachine, Sampling
from tests.support.peer_fleets import (
    SISTER_LEVELS,
    ScoredFleet,
    build_peer_index,
    build_plant_text,
    build_readings,
    scale_chunks,
)
from tests.support.pipeline_driver import make_chunks

LEVELS = SISTER_LEVELS | {"loud": 3.0}


@pytest.fixture
def fleet():
    return ScoredFleet(build_plant_text(LEVELS))


@pytest.mark.parametrize(
    ("interval", "count"), [(SECOND, 700), (10 * MINUTE, 3), (HOUR, 3), (30 * DAY, 2)]
)
def test_three_times_the_level_of_five_sisters_is_an_outlier(fleet, interval, count):
    fleet.score_levels(LEVELS, interval=interval, count=count)
    [(machine, outlier)] = fleet.find_outliers().items()
    assert (machine, outlier.comparison.peer_count) == ("loud", 5)
    assert outlier.comparison.ratio == pytest.approx(3, rel=0.1)


def test_first_reading_of_a_route_counts_once_no_other_has_followed(fleet):
    fleet.score_levels(LEVELS, count=1)
    assert not fleet.find_outliers(delay=HOUR)
    assert list(fleet.find_outliers(delay=13 * HOUR)) == ["loud"]
    assert list(fleet.find_outliers(delay=29 * DAY)) == ["loud"]


@pytest.mark.slow
@pytest.mark.parametrize("type_keys", ["", "rpm = 2970"])
def test_waveforms_are_compared_whatever_the_batches(type_keys):
    sampling = Sampling(10 * SECOND)
    series = [
        scale_chunks(
            RotatingMachine(name, sampling=sampling).chunks(15 * MINUTE), 3 if name == "loud" else 1
        )
        for name in LEVELS
    ]
    series = [[replace(chunk, rpm=None) for chunk in chunks] for chunks in series]
    batched, single = (ScoredFleet(build_plant_text(LEVELS, type_keys)) for _ in range(2))
    batched.score(*series)
    for chunk in (chunk for chunks in series for chunk in chunks):
        single.score([chunk])
    for key, status in batched.statuses.items():
        assert status.levels == single.statuses[key].levels
    assert list(batched.find_outliers()) == ["loud"]
    assert {item.level.quantity for item in batched.compare("loud")} == {"velocity", "acceleration"}


@pytest.mark.parametrize(
    "levels",
    [
        pytest.param({"p1": 1, "p2": 1, "p3": 1, "loud": 4}, id="three peers"),
        pytest.param(dict.fromkeys(SISTER_LEVELS, 0.31) | {"loud": 0.9}, id="small levels"),
        pytest.param(SISTER_LEVELS | {"loud": 2.2}, id="twice the median"),
        pytest.param(
            {"p1": 0.4, "p2": 0.5, "p3": 1, "p4": 1.8, "p5": 2.4, "loud": 3}, id="scatter"
        ),
    ],
)
def test_no_outlier(fleet, levels):
    fleet.score_levels(levels)
    assert not fleet.find_outliers()


def test_two_loud_machines_do_not_hide_each_other(fleet):
    fleet.score_levels(LEVELS | {"p5": 4.0})
    assert list(fleet.find_outliers()) == ["p5", "loud"]


def test_only_machines_of_one_type_are_peers():
    plant_text = build_plant_text(SISTER_LEVELS) + "[types.fan]\n[machines.loud]\ntype = 'fan'"
    fleet = ScoredFleet(plant_text)
    fleet.score_levels(LEVELS | {"untyped": 5.0})
    assert not fleet.find_outliers()


def test_machine_is_compared_at_like_speed_also_with_a_speed_that_its_peers_had_earlier(fleet):
    fleet.score_levels(SISTER_LEVELS, rpm=900.0)
    fleet.score_levels({"loud": 3.0}, rpm=1480.0)
    assert not fleet.compare("loud")

    fleet.score_levels(dict.fromkeys(SISTER_LEVELS, 2.6), rpm=1440.0, start=START + DAY)
    fleet.score_levels(SISTER_LEVELS, rpm=900.0, start=START + 2 * DAY)
    assert [item.ratio for item in fleet.compare("loud")] == [pytest.approx(3 / 2.6, rel=0.1)]
    assert not fleet.find_outliers()

    fleet.score_levels({"loud": 3.0}, rpm=920.0, start=START + 2 * DAY)
    assert fleet.find_outliers()["loud"].comparison.level.rpm == 920


def test_sensor_is_compared_with_its_namesakes(fleet):
    fleet.score_levels(dict.fromkeys(LEVELS, 4.0), sensor="gearbox")
    fleet.score_levels(LEVELS, sensor="motor")
    assert fleet.find_outliers()["loud"].comparison.sensor == "motor"


def test_extra_sensor_is_not_compared_with_other_positions(fleet):
    fleet.score_levels(dict.fromkeys(LEVELS, 1.0), sensor="motor")
    fleet.score_levels({"loud": 4.0}, sensor="gearbox")
    assert not fleet.find_outliers()


@pytest.mark.parametrize(("level", "expected"), [(3.0, []), (9.0, ["loud"])])
def test_sensors_with_other_names_are_compared_with_each_peers_highest(fleet, level, expected):
    for name in LEVELS:
        fleet.score_levels({name: 1.0}, sensor=f"{name}-a")
        fleet.score_levels({name: level if name == "loud" else 3.0}, sensor=f"{name}-b")
    assert list(fleet.find_outliers()) == expected


def test_sensors_with_other_names_are_matched_by_component():
    drivetrain = "drivetrain = [{ type = 'motor' }, { type = 'pump' }]"
    mountings = "".join(
        f"[machines.{name}.sensors.{name}-{part}]\ncomponent = '{part}'\n"
        for name in LEVELS
        for part in ("motor", "pump")
    )
    fleet = ScoredFleet(build_plant_text(LEVELS, f"rpm = 1480\n{drivetrain}") + mountings)
    for name, level in LEVELS.items():
        fleet.score_levels({name: level}, sensor=f"{name}-motor")
        fleet.score_levels({name: 3.0}, sensor=f"{name}-pump")
    assert fleet.find_outliers()["loud"].comparison.sensor == "loud-motor"


def test_machines_that_never_ran_are_no_peers(fleet):
    fleet.score_levels(dict.fromkeys(SISTER_LEVELS, 0.05) | {"loud": 2.0})
    assert not fleet.compare("loud")


@pytest.mark.parametrize(("loud_start", "expected"), [(START, ["loud"]), (START + DAY, [])])
def test_stopped_machine_is_a_peer_only_if_both_ran_together(fleet, loud_start, expected):
    fleet.score_levels(SISTER_LEVELS, rpm=1480.0)
    fleet.score_levels({"p1": 0.05, "p2": 0.05}, rpm=0.0, start=START + 6 * HOUR, count=24)
    fleet.score_levels({"loud": 3.0}, rpm=1480.0, start=loud_start)
    assert fleet.statuses["p1", "de"].state == "idle"
    assert list(fleet.find_outliers()) == expected


def test_faulty_sensors_are_no_peers_but_do_not_end_a_known_outlier(fleet):
    fleet.score_levels(LEVELS)
    for name in ("p1", "p2"):
        fleet.statuses[name, "de"].state = "sensor_fault"
    assert not fleet.find_outliers()
    assert list(fleet.find_outliers(retained=["loud"])) == ["loud"]


def test_knock_or_short_disturbance_is_no_outlier(fleet):
    options = {"interval": 10 * MINUTE, "count": 150}
    readings = build_readings("loud", 1.0, **options)
    for index in (1, 5, *range(100, 106)):
        readings[index] = replace(readings[index], velocity_rms=10.0)
    fleet.score_levels(SISTER_LEVELS, **options)
    for reading in readings:
        fleet.score([reading])
        assert "loud" not in find_outliers(
            PeerIndex(fleet.statuses.values(), fleet.plant, reading.time)
        )


def test_accepted_level_is_no_outlier_until_it_rises_or_is_reopened(fleet):
    fleet.score_levels(LEVELS, interval=DAY)
    fleet.send_event("loud", "false-alarm")
    assert not fleet.find_outliers(retained=["loud"])
    assert fleet.statuses["loud", "de"].condition == "ok"
    fleet.send_event("loud", "reopen")
    assert list(fleet.find_outliers()) == ["loud"]
    fleet.send_event("loud", "false-alarm")
    fleet.score_levels(LEVELS | {"loud": 3.5}, interval=DAY, start=START + 6 * DAY)
    assert not fleet.find_outliers()
    fleet.score_levels(LEVELS | {"loud": 4.6}, interval=DAY, start=START + 12 * DAY)
    assert fleet.find_outliers()["loud"].since > START + 12 * DAY


def test_dismissing_an_alarm_does_not_accept_the_level():
    fleet = ScoredFleet(build_plant_text(LEVELS, "limits.temperature_alarm = 60"))
    fleet.score_levels(SISTER_LEVELS)
    assert fleet.score(build_readings("loud", 3.0, temperature=70.0)).alarms
    fleet.send_event("loud", "false-alarm")
    assert list(fleet.find_outliers()) == ["loud"]


@pytest.mark.parametrize(("level", "expected"), [(1.1, []), (3.0, ["loud"])])
def test_repair_is_judged_by_the_next_records_alone(fleet, level, expected):
    fleet.score_levels(LEVELS)
    fleet.send_event("loud", "repaired")
    assert not fleet.find_outliers(retained=["loud"])
    fleet.score_levels(LEVELS | {"loud": level}, start=START + 6 * HOUR, count=3)
    assert list(fleet.find_outliers()) == expected


def test_levels_survive_a_restart_and_stay_bounded(fleet):
    for index in range(40):
        rpm = 300 * 1.1**index
        fleet.score_levels({"loud": 3.0}, rpm=rpm, count=3, start=START + 3 * index * HOUR)
    restored = ScoredFleet(build_plant_text(LEVELS))
    restored.pipeline.restore(0, "loud", fleet.pipeline.snapshot(0, "loud"))
    for item in (fleet, restored):
        item.score_levels({"loud": 3.0}, rpm=rpm, start=START + 5 * DAY)
    assert restored.statuses == fleet.statuses
    assert 10 < len(decode_typical_levels(fleet.statuses["loud", "de"].levels)) <= 24


def test_borderline_machine_with_nightly_stops_is_notified_once_and_resolved_once(fleet):
    notified, kinds = {}, []
    for hour in range(12 * 24):
        level = 2.5 * (1 + 0.15 * math.sin(hour / 9)) if hour < 9 * 24 else 1.3
        is_night = hour % 24 >= 16
        options = {"start": START + hour * HOUR, "count": 1}
        fleet.score_levels({"loud": level, "p3": 1.0}, rpm=1480.0, **options)
        sisters = dict.fromkeys(("p1", "p2", "p4"), 0.05 if is_night else 1.0)
        fleet.score_levels(sisters, rpm=0.0 if is_night else 1480.0, **options)
        scan = CoverageScan([], list(fleet.statuses.values()), set(), {}, fleet.plant)
        for notice in derive_peer_notices(scan, filter(notified.get, notified), fleet.now).notices:
            if is_due(notice, notified.get(notice.subject)):
                kinds.append(notice.kind)
                notified[notice.subject] = to_notified_state(notice)
    assert kinds == ["above-peers", "like-peers"]


def test_retired_outlier_is_dropped_without_a_message(fleet):
    fleet.score_levels(LEVELS)
    fleet.score([Event("loud", fleet.now + 1, "retire")])
    scan = CoverageScan([], list(fleet.statuses.values()), set(), {}, fleet.plant)
    assert derive_peer_notices(scan, ["peers\tloud"], fleet.now) == ([], ["peers\tloud"])


@pytest.mark.parametrize("count", [5, 6, 9, 40])
def test_statistics_omit_the_machine_itself(count):
    levels = np.random.default_rng(count).lognormal(0, 0.4, count).round(1)
    index = build_peer_index(levels)
    for number in range(count):
        [comparison] = compare_machine(index, f"m{number}")
        others = np.delete(levels, number)
        assert (comparison.peer_minimum, comparison.peer_median, comparison.peer_maximum) == (
            pytest.approx((others.min(), np.median(others), others.max()))
        )


def test_large_healthy_fleet_with_wide_scatter_has_no_outlier():
    levels = 1.5 * 10 ** (np.random.default_rng(0).normal(0, 3.5, 2000) / 20)
    assert levels.max() > 3 * np.median(levels)
    assert not find_outliers(build_peer_index(levels))


@pytest.mark.parametrize("text", ["", "[", '[["torque", 1, 0]]', '{"a": 1}'])
def test_unreadable_levels_are_ignored(text):
    assert decode_typical_levels(text) == []


@pytest.mark.slow
def test_seven_real_new_bearings_are_no_outliers(data):
    """They ran on one rig at three speeds and loads, which are left unstated."""
    paths = sorted((data / "femto").glob("*.npy"))
    fleet = ScoredFleet(build_plant_text(path.stem for path in paths))
    for path in paths:
        fleet.score(make_chunks(np.load(path)[:150], 25_600, machine=path.stem))
    assert all(fleet.compare(path.stem) for path in paths)
    assert not fleet.find_outliers()
