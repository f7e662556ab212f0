"""The rule for a machine's current condition, and the order of urgency."""

import pytest

from judder.records.urgency import (
    derive_machine_condition,
    rank_by_urgency,
    to_condition,
    to_urgency,
)


@pytest.mark.parametrize(
    ("last_reported", "open_alarm", "is_silent", "expected"),
    [
        ("ok", None, False, "ok"),
        ("ok", None, True, "unknown"),
        (None, None, False, "unknown"),
        ("alarm", None, True, "alarm"),
        ("retired", None, True, "retired"),
        ("ok", "watch", False, "watch"),
        (None, "urgent", True, "urgent"),
    ],
)
def test_open_alarm_takes_precedence_and_ok_requires_current_data(
    last_reported, open_alarm, is_silent, expected
):
    condition = derive_machine_condition(last_reported, open_alarm=open_alarm, is_silent=is_silent)
    assert condition == expected


def test_ranks_by_urgency_and_then_by_criticality():
    expected = [
        (urgency, criticality)
        for urgency in ("urgent", "alarm", "watch", "unknown", "ok", "retired")
        for criticality in ("high", "normal", "low")
    ]
    assert sorted(sorted(expected), key=lambda pair: rank_by_urgency(*pair)) == expected


def test_unrecognized_criticality_ranks_as_normal():
    assert rank_by_urgency("alarm", "extreme") == rank_by_urgency("alarm", "normal")


def test_converts_between_condition_and_urgency():
    for condition in ("ok", "unknown", "watch", "alarm"):
        assert to_condition(to_urgency(condition)) == condition
    assert to_urgency("alarm", is_urgent=True) == "urgent"
    assert (to_condition("urgent"), to_condition("retired")) == ("alarm", "unknown")
