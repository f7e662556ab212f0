"""Matching a backfill's alarms with the live ones."""

import pytest

from judder.backfill.comparison import compare_alarms
from judder.records.alarm import AlarmChange
from judder.records.backfill_journal import BackfillOptions, MachineOutcome


def build_live_changes(*changes):
    return [
        AlarmChange("", "m", time, 0, change, condition, "s") for time, change, condition in changes
    ]


def compute_verdicts(alarms, changes, scored_range=(1, 1000), **options):
    outcome = MachineOutcome("m", *scored_range, alarms=alarms)
    return [
        (comparison.verdict, comparison.live, comparison.backfill)
        for comparison in compare_alarms([outcome], changes, BackfillOptions("t", **options))
    ]


EPISODE = build_live_changes(
    (50, "raised", "watch"),
    (100, "escalated", "alarm"),
    (120, "acknowledged", "alarm"),
    (140, "eased", "watch"),
    (160, "escalated", "alarm"),
    (200, "cleared", "ok"),
)


@pytest.mark.parametrize(
    ("alarms", "expected"),
    [
        ([(100, 200)], [("same", 100, 100)]),
        ([(80, None)], [("sooner", 100, 80)]),
        ([(150, 170), (180, 190)], [("later", 100, 150)]),
        ([], [("not at all", 100, None)]),
        (
            [(10, 20), (300, None)],
            [("new", None, 10), ("not at all", 100, None), ("new", None, 300)],
        ),
    ],
)
def test_overlapping_alarms_are_matched(alarms, expected):
    assert compute_verdicts(alarms, EPISODE) == expected


def test_an_episode_at_watch_is_not_compared():
    assert (
        compute_verdicts([], build_live_changes((50, "raised", "watch"), (60, "cleared", "ok")))
        == []
    )


def test_a_live_alarm_outside_the_scored_range_is_not_reported_as_missed():
    assert compute_verdicts([], EPISODE, scored_range=(300, 1000)) == []
    assert compute_verdicts([], EPISODE, scored_range=(1, 90)) == []
    assert compute_verdicts([], EPISODE, start=300) == []
    assert compute_verdicts([], EPISODE, end=90) == []


def test_an_alarm_from_before_the_range_is_still_matched():
    assert compute_verdicts([(170, None)], EPISODE, start=150) == [("later", 100, 170)]
