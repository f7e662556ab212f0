"""The states of a job, and the report's counts and scorecard."""

from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from judder.records.times import DAY, HOUR
from judder.services.alarms import OperatorAction
from judder.services.errors import AlarmConflictError
from judder.services.jobs import check_job_event
from judder.services.machine_filter import MachineFilter
from judder.services.period_report import PeriodReport
from judder.services.scorecard import build_scorecard
from judder.simulation import START
from tests.support.alarm_builders import NOW, make_alarms, make_episode, make_event, make_state

OPEN, CLEARED = ["raised alarm"], ["raised alarm", "cleared ok"]


def make_events(steps, kinds):
    """Make events a minute apart, as a worker scores them after all of `steps`."""
    fields = {"episode": None, "changes": None} if steps is CLEARED else {}
    return [make_event(kind, time=NOW - HOUR + index, **fields) for index, kind in enumerate(kinds)]


@pytest.mark.parametrize(
    ("steps", "kinds", "state", "refused_kinds"),
    [
        (OPEN, [], "open", {"reopen"}),
        (CLEARED, [], "cleared", {"ack", "snooze", "reopen"}),
        (OPEN, ["repaired"], "closed", {"ack", "snooze", "repaired", "false-alarm"}),
        (CLEARED, ["false-alarm"], "closed", {"ack", "snooze", "repaired", "false-alarm"}),
        (OPEN, ["repaired", "reopen"], "open", {"reopen"}),
        (CLEARED, ["repaired", "reopen"], "cleared", {"ack", "snooze", "reopen"}),
        ([*OPEN, "escalated urgent"], ["repaired"], "open", {"reopen"}),
    ],
)
def test_state_decides_which_events_are_refused(steps, kinds, state, refused_kinds):
    [alarm] = make_alarms(make_episode(*steps), *make_events(steps, kinds))
    assert alarm.job_state == state
    for kind in ("ack", "snooze", "repaired", "false-alarm", "reopen", "note", "relearn"):
        with pytest.raises(AlarmConflictError) if kind in refused_kinds else nullcontext():
            check_job_event(alarm, make_event(kind, time=NOW))


def test_repair_days_after_a_closed_job_is_accepted():
    closure = make_event("repaired", time=START + HOUR)
    [alarm] = make_alarms(make_episode(*CLEARED), closure)
    assert alarm.job_state == "closed"
    check_job_event(alarm, make_event("repaired", time=START + 3 * DAY))


@pytest.mark.parametrize("steps", [OPEN, CLEARED], ids=["held by a limit", "cleared by itself"])
@pytest.mark.parametrize(
    ("kinds", "expected_counts"),
    [
        (["repaired", "repaired"], [1, 0]),
        (["repaired", "false-alarm"], [1, 0]),
        (["false-alarm", "reopen"], [0, 0]),
        (["false-alarm", "reopen", "repaired"], [1, 0]),
    ],
)
def test_report_counts_one_closure_for_each_job(steps, kinds, expected_counts):
    report = PeriodReport(make_state(make_episode(*steps), *make_events(steps, kinds)), DAY)
    counts = [len(report.list_resolutions(kind)) for kind in ("repaired", "false-alarm")]
    assert counts == expected_counts


def test_alarm_soon_after_a_repair_refers_to_it():
    repair = make_event("repaired", time=START + HOUR, work_order="WO-1", named_fault="belt")
    repair.named_component = "belt 1"
    for delay, fields, expected in (
        (DAY, {}, True),
        (DAY, {"fault": "cage"}, False),
        (DAY, {"fault": "belt", "component": "belt 1"}, True),
        (DAY, {"fault": "belt", "component": "belt 2"}, False),
        (20 * DAY, {}, False),
    ):
        episodes = make_episode(*CLEARED) | make_episode(*OPEN, start=START + delay, **fields)
        new_alarm, old_alarm = make_alarms(episodes, repair)
        assert (new_alarm.failed_repair == old_alarm) == expected


def make_repair(label, named_fault=None, diagnosis=None):
    repair = make_event("repaired", fault=label, named_fault=named_fault, diagnosis=diagnosis)
    [alarm] = make_alarms(make_episode(*CLEARED), repair)
    return alarm.closure, alarm


def test_scorecard_compares_each_name_with_the_fault_that_was_found():
    repairs = [
        make_repair("Outer race", "outer_race", "outer_race"),
        make_repair("outer_race", "inner_race", "unknown"),
        make_repair("outer-race"),
        make_repair("bearing", "roller"),
        make_repair("Worn seal", "looseness", "worn seal"),
        make_repair(None, "belt"),
        (OperatorAction(replace(make_event("repaired"), fault="worn seal"), False), None),
    ]
    scorecard = build_scorecard(repairs, [make_repair(None)] * 2)
    assert {
        name: (score.repair_count, score.named_count, score.correct_class_count, score.missed_count)
        for name, score in scorecard.scores.items()
    } == {"outer_race": (3, 1, 1, 0), "Worn seal": (2, 0, 1, 1), "bearing": (1, 1, 0, 0)}
    assert scorecard.scores["outer_race"].other_names == {"inner_race": 1, None: 1}
    assert (scorecard.total.named_count, scorecard.total.classified_count) == (2, 3)
    assert scorecard.unlabelled_count == 1
    assert (scorecard.false_alarm_count, scorecard.closed_alarm_count) == (2, 8)


@pytest.mark.parametrize(("delay", "expected"), [(5 * HOUR, "WO-2"), (2 * DAY, None)])
def test_work_order_of_a_note_reaches_a_job_that_has_just_ended(delay, expected):
    note = make_event("note", None, START + delay, episode=None, work_order="WO-2")
    [alarm] = make_alarms(make_episode(*CLEARED), note)
    assert (alarm.work_order, alarm.job_state) == (expected, "cleared")


def test_search_finds_a_closed_alarm_by_a_late_diagnosis():
    repair = make_event("repaired", time=START + HOUR, named_fault="cage", named_component="roll")
    state = make_state(make_episode(*CLEARED, peak_component="gearbox"), repair)
    for search, expected_count in (("cage roll", 1), ("gearbox", 1), ("belt", 0)):
        assert len([*MachineFilter(search=search).iter_closed_alarms(state, 0)]) == expected_count
