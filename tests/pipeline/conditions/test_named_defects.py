"""A named bearing defect opens an episode, outlasts a dip, and outgrows a dismissal."""

import numpy as np
import pytest

from judder.records.chunk import Event
from judder.records.times import DAY, MINUTE, SECOND
from tests.support.condition_scenarios import (
    INTERVALS,
    RAISED,
    get_baseline_count,
    get_confirmation_count,
    list_conditions,
    make_defect_chunks,
    parametrize_intervals,
)
from tests.support.pipeline_driver import create_pipeline, feed_records, run_pipeline


def get_search_count(interval):
    """Return the record count of 30 minutes. A fast sensor is searched only in some records."""
    return 30 * MINUTE // interval


def find_first_alarm(results, start_time):
    """Return the first alarm change from ``start_time`` on whose condition is ``alarm``."""
    changes = [change for change in results.alarms if change.time >= start_time]
    alarms = [change for change in changes if change.condition == "alarm"]
    assert alarms, f"no alarm among {changes}"
    return alarms[0]


@parametrize_intervals()
@pytest.mark.parametrize(
    ("defect", "seed", "has_baseline"),
    [("inner_race", 4, False), ("outer_race", 1, True)],
    ids=["from-start", "after-baseline"],
)
def test_race_defect_opens_an_episode_within_a_day(interval, defect, seed, has_baseline):
    healthy_count = get_baseline_count(interval) * has_baseline
    defect_count = get_search_count(interval) + get_confirmation_count(interval) + 3
    sizes = [0] * healthy_count + [1.5] * defect_count
    settings, chunks = make_defect_chunks(defect, sizes, interval, seed)
    results = run_pipeline(chunks, settings)
    assert not RAISED.intersection(list_conditions(results.rows[:healthy_count]))
    named_rows = [row for row in results.rows if row.fault == defect]
    assert named_rows, "the defect was never named"
    listed_time = min(change.time for change in results.alarms if change.fault == defect)
    assert listed_time - named_rows[0].time <= (DAY if interval <= DAY else 0)
    assert listed_time <= chunks[-4].time
    assert set(list_conditions(results.rows[-4:])) <= RAISED


@parametrize_intervals()
def test_defect_that_alarmed_stays_raised_until_it_is_repaired(interval):
    defect, seed = "inner_race", 4  # the recorded run to failure has an outer race defect
    healthy_count, dip_count = get_baseline_count(interval), 90 if interval < DAY else 12
    sizes = [0] * healthy_count + [4] * 12 + [0] * (dip_count + 2)
    settings, chunks = make_defect_chunks(defect, sizes, interval, seed)
    dip_index = healthy_count + 12
    pipeline = create_pipeline(settings)
    row = feed_records(pipeline, chunks[:dip_index]).rows[-1]
    assert (row.condition, row.fault) == ("alarm", defect)

    restored = create_pipeline(settings)
    restored.restore(0, "pump", pipeline.snapshot(0, "pump"))
    dip = feed_records(restored, chunks[dip_index:-2])
    assert set(list_conditions(dip.rows)) <= RAISED
    assert "cleared" not in [change.change for change in dip.alarms]

    repair = Event("pump", chunks[-2].time - SECOND, "repaired")
    assert list_conditions(feed_records(restored, [repair, *chunks[-2:]]).rows) == ["ok", "ok"]


@pytest.mark.parametrize(
    ("interval", "defect", "seed", "persists"),
    [
        pytest.param(INTERVALS[name], defect, seed, persists, id=f"{defect}-{seed}-{name}")
        for defect, seed, persists, names in [
            ("outer_race", 1, False, ["10min", "4h", "1d", "7d", "30d"]),
            ("outer_race", 7, True, ["10s", "4h", "1d", "30d"]),
            ("inner_race", 4, True, ["4h", "7d"]),
        ]
        for name in names
    ],
)
def test_dismissal_does_not_delay_a_real_defect_of_the_same_name(interval, defect, seed, persists):
    """The reference is the same machine with neither the faint defect nor its dismissal."""
    healthy_count, faint_size = max(get_baseline_count(interval), 12), 0.8
    faint_count = get_search_count(interval) + 12
    dismissal_index = healthy_count + faint_count
    onset_index = dismissal_index + 20
    growth = np.geomspace(1, 6, 16).tolist() + [6] * 6
    sizes = [0] * healthy_count + [faint_size] * faint_count + [faint_size * persists] * 20 + growth
    settings, chunks = make_defect_chunks(defect, sizes, interval, seed)
    _, reference_chunks = make_defect_chunks(defect, [0] * onset_index + growth, interval, seed)
    dismissal = Event("pump", chunks[dismissal_index].time - SECOND, "false-alarm")

    results = run_pipeline(
        [*chunks[:dismissal_index], dismissal, *chunks[dismissal_index:]], settings
    )
    dismissed_row = results.rows[dismissal_index - 1]
    assert dismissed_row.fault == defect
    assert dismissed_row.condition in RAISED
    for row in results.rows[dismissal_index:onset_index]:
        assert row.condition == "ok", row.reason

    onset_time = chunks[onset_index].time
    alarm = find_first_alarm(results, onset_time)
    reference_alarm = find_first_alarm(run_pipeline(reference_chunks, settings), onset_time)
    # A baseline that is still learning includes the dismissed level, which two records outgrow.
    assert alarm.episode - reference_alarm.time <= interval
    assert alarm.time - reference_alarm.time <= 2 * interval
    assert alarm.fault == defect
    assert defect in [finding.fault for finding in alarm.findings]


@parametrize_intervals("1d", "30d")
@pytest.mark.parametrize("size", [1.5, 3])
def test_dismissed_defect_of_constant_size_stays_dismissed_through_refits(interval, size):
    settings, chunks = make_defect_chunks("outer_race", [0] * 8 + [size] * 30, interval)
    dismissal = Event("pump", chunks[14].time - SECOND, "false-alarm")
    conditions = list_conditions(
        run_pipeline([*chunks[:14], dismissal, *chunks[14:]], settings).rows
    )
    assert conditions[13] == "alarm"
    assert set(conditions[14:]) == {"ok"}
