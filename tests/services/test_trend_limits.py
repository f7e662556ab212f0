"""Tests that the pipeline raises a condition where a trend chart draws its limit."""

import pytest
from msgspec.structs import replace

from judder.pipeline.output.learned_limits import decode_learned_limits
from judder.records.chunk import Event, LogEntry
from judder.records.machine_settings import Limits, MachineSettings
from judder.records.overall_values import OverallValues
from judder.records.plant import parse_plant
from judder.records.times import HOUR
from judder.services.trend_limits import list_limit_lines
from judder.simulation import START
from judder.storage.influx.scoring_context import ScoringContext
from tests.support.inputs.machining_passes import CUTTING, make_pass, make_records
from tests.support.pipeline_driver import StatusTracker, create_pipeline, feed_records

BASELINE_HOURS = 40
GEARED_PLANT = """
[machines.compressor]
drivetrain = [{ type = "motor" }, { type = "gear_stage", teeth = [80, 20] }, { type = "shaft" }]
sensors.x = { component = "shaft" }
"""


def make_readings(metric, values, first_hour=0):
    return [
        OverallValues("pump", "de", START + hour * HOUR, **{metric: value * (1 + hour % 3 / 500)})
        for hour, value in enumerate(values, first_hour)
    ]


@pytest.mark.parametrize(
    ("metric", "normal_value", "settings"),
    [
        ("rms", 0.2, MachineSettings(baseline=30)),
        ("rms", 0.2, MachineSettings(baseline=30, sensitivity="high")),
        ("velocity_rms", 2.5, MachineSettings(baseline=30, iso_class="medium-rigid")),
    ],
)
@pytest.mark.parametrize(
    ("level", "factor", "expected_condition"),
    [
        ("watch", 0.97, "ok"),
        ("watch", 1.03, "watch"),
        ("alarm", 0.97, "watch"),
        ("alarm", 1.03, "alarm"),
    ],
)
def test_condition_changes_at_the_line(
    metric, normal_value, settings, level, factor, expected_condition
):
    pipeline = create_pipeline(settings)
    results = feed_records(pipeline, make_readings(metric, [normal_value] * BASELINE_HOURS))
    lines = list_limit_lines(settings, "de", metric, ScoringContext(), results.learned[-1].model)
    assert [line.value for line in lines if line.level == "baseline"] == [
        pytest.approx(normal_value, rel=0.01)
    ]
    value = factor * min(line.value for line in lines if line.level == level)
    rows = feed_records(pipeline, make_readings(metric, [value] * 8, BASELINE_HOURS)).rows
    assert rows[-1].condition == expected_condition


def test_displacement_zones_follow_the_speed():
    context = ScoringContext(rpm=3600)
    lines = list_limit_lines(MachineSettings(), "x", "displacement_pp", context, None)
    assert [(line.level, line.value) for line in lines] == [("watch", 150), ("alarm", 220)]
    assert list_limit_lines(MachineSettings(), "x", "displacement_pp", ScoringContext(), None) == []
    exempt = MachineSettings(iso_class="none")
    assert list_limit_lines(exempt, "x", "displacement_pp", context, None) == []
    geared = parse_plant(GEARED_PLANT).get_settings("compressor")
    assert list_limit_lines(geared, "x", "displacement_pp", context, None)[0].value == 75


def list_current_lines(tracker, records, metric, context=None):
    """Score `records`, and return the results and the lines that the sensor's status gives."""
    results = tracker.process([LogEntry(record, record.time) for record in records])
    [status] = tracker.sensors.values()
    model = results.learned[-1].model if results.learned else None
    learned, context = decode_learned_limits(status.limits), context or ScoringContext()
    return list_limit_lines(tracker.settings, status.sensor, metric, context, model, learned)


def find_lowest_line(lines, level):
    return min((line for line in lines if line.level == level), key=lambda line: line.value)


@pytest.mark.parametrize(("factor", "expected_condition"), [(0.97, "ok"), (1.03, "watch")])
@pytest.mark.parametrize(
    ("metric", "normal_value", "dismissed_value", "other_values", "source"),
    [
        ("rms", 0.2, 0.5, {}, "accepted"),
        ("velocity_rms", 6.9, 7.3, {}, "accepted"),  # above the default limit
        ("velocity_rms", 1.0, 2.6, {"rms": 0.2}, "accepted"),
        ("velocity_rms", 1.0, None, {"rms": 0.2}, "baseline"),
        ("envelope", 0.3, 0.8, {"rms": 0.2}, "accepted"),
        ("temperature", 30.0, None, {"rms": 0.2}, "baseline"),
    ],
)
def test_watch_begins_at_the_line_of_the_sensors_state(
    metric, normal_value, dismissed_value, other_values, source, factor, expected_condition
):
    def make_records(values, first_hour):
        return [replace(item, **other_values) for item in make_readings(metric, values, first_hour)]

    tracker = StatusTracker(MachineSettings(baseline=30))
    records = make_records([normal_value] * 80 + [dismissed_value or normal_value] * 8, 0)
    if dismissed_value:
        records.append(Event("pump", records[-1].time + 1, "false-alarm"))
    line = find_lowest_line(list_current_lines(tracker, records, metric), "watch")
    assert line.source == source
    rows = feed_records(tracker.pipeline, make_records([factor * line.value] * 8, 88)).rows
    assert rows[-1].condition == expected_condition


@pytest.mark.parametrize(("offset", "expected_condition"), [(-1.5, "watch"), (1.5, "alarm")])
@pytest.mark.parametrize(
    ("history", "limits", "source"),
    [
        ([], Limits(), "default"),
        ([1.3, 1.6, 1.7, "tool-changed", 1, 1, 1], Limits(), "learned"),
        ([1.2, 1.2, "false-alarm"], Limits(), "accepted"),
        ([], Limits(wear_watch=20), "custom"),
    ],
)
def test_wear_alarm_begins_at_the_line(history, limits, source, offset, expected_condition):
    def make_cuts(*steps):
        cuts = [step if isinstance(step, str) else make_pass(step, 16) for step in steps]
        return make_records(cuts, "N", named=True)

    tracker, records = StatusTracker(replace(CUTTING, limits=limits)), make_cuts(1, 1, 1, *history)
    lines = list_current_lines(tracker, records, "wear", ScoringContext(regime="T1"))
    line = find_lowest_line(lines, "alarm")
    assert line.source == source
    level = 1 + (line.value + offset) / 100
    later_records = make_cuts(1, 1, 1, *history, level, level)[len(records) :]
    assert feed_records(tracker.pipeline, later_records).rows[-1].condition == expected_condition


def test_each_line_names_its_source():
    settings = MachineSettings(baseline=30, iso_class="pump", limits=Limits(velocity_alarm=12))
    records = make_readings("velocity_rms", [1.5] * BASELINE_HOURS)
    lines = list_current_lines(StatusTracker(settings), records, "velocity_rms")
    assert [(line.source, line.level) for line in lines] == [
        ("ISO", "watch"),
        ("custom", "alarm"),
        (None, "baseline"),
        ("baseline", "watch"),
        ("baseline", "alarm"),
    ]
