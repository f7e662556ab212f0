"""Building alarms from alarm changes and events, and ordering them."""

import pytest
from msgspec.structs import asdict, replace

from judder.console.wording import format_advice, format_growth
from judder.records.alarm import AlarmFinding
from judder.records.results import Annotation
from judder.records.status import MachineStatus
from judder.records.times import DAY, HOUR
from judder.services.live.database_state import GrowthRate, get_event_key
from judder.services.open_alarms import find_open_alarms
from judder.simulation import START
from tests.support.alarm_builders import NOW, make_alarms, make_episode, make_event


def test_open_alarms_exclude_cleared_ones_and_rank_by_urgency_criticality_and_age():
    episodes = make_episode("raised watch", machine="watched", criticality="high")
    episodes |= make_episode("raised urgent", "cleared ok", machine="cleared")
    episodes |= make_episode("raised alarm", machine="new")
    episodes |= make_episode("raised alarm", machine="old", start=START - DAY)
    episodes |= make_episode("raised alarm", machine="vital", criticality="high")
    episodes |= make_episode("raised watch", "escalated urgent", machine="spare", criticality="low")
    open_alarms = find_open_alarms(change for changes in episodes.values() for change in changes)
    assert list(open_alarms) == ["spare", "vital", "old", "new", "watched"]
    assert open_alarms["spare"].change == "escalated"


def test_work_list_ranks_by_urgency_criticality_growth_and_age():
    expected = ["spare", "vital", "fast", "slow", "hot", "old", "falling", "watched", "closed"]
    steps = {
        "spare": ["raised urgent"],
        "watched": ["raised watch"],
        "closed": ["raised urgent", "cleared ok"],
    }
    episodes = {}
    for name in sorted(expected):
        start = START - DAY if name == "old" else START
        episodes |= make_episode(*steps.get(name, ["raised alarm"]), machine=name, start=start)
    growth_rates = {
        ("fast", "de"): GrowthRate("rising", 3),
        ("slow", "de"): GrowthRate("rising", 0.5),
        ("hot", "de"): GrowthRate("steady", 9, 6),
        ("falling", "de"): GrowthRate("falling", -9, 1),
        ("watched", "de"): GrowthRate("rising", 20),
    }
    alarms = {alarm.machine: alarm for alarm in make_alarms(episodes, growth_rates=growth_rates)}
    assert list(alarms) == expected
    for value in ("rising", "3.0 dB", "2 days"):
        assert value in format_growth(alarms["fast"])
    for value in ("6 °C", "steady"):
        assert value in format_growth(alarms["hot"])


@pytest.mark.parametrize(
    ("later_steps", "until", "peak_severity", "stage", "is_interrupted"),
    [
        ([], NOW + DAY, 1.4, "snoozed", False),
        (["eased watch"], NOW + DAY, 1.0, "snoozed", False),
        ([], NOW - 1, 1.0, "alarm", False),
        (["escalated urgent"], NOW + DAY, 1.0, "urgent", True),
        (["escalated urgent", "eased alarm"], NOW + DAY, 1.0, "alarm", True),
        ([], NOW + DAY, 1.6, "alarm", True),
    ],
)
def test_snooze_ends_when_it_expires_or_the_machine_gets_worse(
    later_steps, until, peak_severity, stage, is_interrupted
):
    # The later changes are dated before the snooze, as they are if a gateway's clock is slow.
    snooze = make_event("snooze", until=until)
    episode = make_episode("raised alarm", *later_steps)
    (alarm,) = make_alarms(episode, snooze, peak_severities={get_event_key(snooze): peak_severity})
    assert (alarm.stage, alarm.is_snooze_interrupted) == (stage, is_interrupted)
    assert alarm.timeline[1].event == snooze


def test_escalation_requires_a_new_acknowledgement():
    steps = "raised watch", "acknowledged watch"
    (acknowledged,) = make_alarms(make_episode(*steps), make_event("ack"))
    (escalated,) = make_alarms(make_episode(*steps, "escalated alarm"), make_event("ack"))
    assert acknowledged.is_acknowledged
    assert not escalated.is_acknowledged


def test_repair_is_closing_while_pending_and_stays_listed_if_the_alarm_remains_open():
    repair = make_event("repaired", work_order="WO-1")
    assert make_alarms(make_episode("raised alarm"), pending=[repair])[0].stage == "closing"
    (alarm,) = make_alarms(make_episode("raised alarm"), repair, pending=[repair])
    assert (alarm.stage, len(alarm.actions), alarm.work_order) == ("alarm", 1, "WO-1")


def test_job_can_be_closed_after_its_alarm_has_cleared():
    episodes = make_episode("raised watch", "cleared ok", start=START - DAY)
    episodes |= make_episode("raised watch", "escalated urgent", "eased alarm", "cleared ok")
    assert [alarm.outcome for alarm in make_alarms(episodes)] == ["cleared"] * 2
    repair = make_event("repaired", None, episode=None, finding="loose foot")
    tool_change = make_event("tool-changed", None, NOW, episode=None)
    newest, older = make_alarms(episodes, repair, tool_change)
    assert (newest.outcome, newest.finding, newest.urgency) == ("repaired", "loose foot", "urgent")
    assert older.actions == []


def test_closed_job_keeps_its_outcome_and_finding():
    episodes = make_episode("raised alarm", "cleared ok")
    closure = make_event("false-alarm", time=START + HOUR, finding="a new product")
    later_repair = make_event("repaired", None, episode=None, finding="new seal", work_order="WO-2")
    (alarm,) = make_alarms(episodes, closure, later_repair)
    assert (alarm.outcome, alarm.finding) == ("false-alarm", "a new product")
    assert alarm.work_order is None
    assert not alarm.can_be_closed


def test_cleared_alarm_can_be_closed_for_30_days():
    recent = make_episode("raised alarm", "cleared ok")
    expired = make_episode("raised alarm", "cleared ok", start=NOW - 31 * DAY)
    assert make_alarms(recent)[0].can_be_closed
    assert not make_alarms(expired)[0].can_be_closed


def test_event_after_the_row_that_cleared_an_alarm_does_not_close_it():
    tool_change = make_event("tool-changed", None, episode=None, sampled=START + HOUR)
    (alarm,) = make_alarms(make_episode("raised watch", "cleared ok"), tool_change)
    assert alarm.outcome == "cleared"


@pytest.mark.parametrize(
    "event",
    [replace(make_event("tool-changed"), regime="T2"), replace(make_event("retire"), sensor="nde")],
)
def test_event_for_another_tool_or_sensor_does_not_close_an_alarm(event):
    raised = make_episode("raised alarm", regime="T1")
    for (alarm,) in (make_alarms(raised, event), make_alarms(raised, pending=[event])):
        assert (alarm.stage, alarm.closing_action, len(alarm.actions)) == ("alarm", None, 1)
    cleared = make_episode("raised alarm", "cleared ok", regime="T1")
    assert make_alarms(cleared, event)[0].outcome == "cleared"


def test_tool_change_closes_the_alarm_unless_another_tool_keeps_it_open():
    tool_change = replace(make_event("tool-changed", time=START + HOUR), regime="T1")
    raised = make_episode("raised alarm", regime="T1")
    cleared = make_episode("raised alarm", "cleared ok", regime="T1")
    assert make_alarms(raised, pending=[tool_change])[0].stage == "closing"
    assert make_alarms(cleared, tool_change)[0].outcome == "tool-changed"
    assert make_alarms(raised, tool_change)[0].closing_action is None


def test_event_stored_without_an_episode_is_matched_to_its_alarm_by_time():
    ack = Annotation(START + HOUR, "pump", "ack", None, None, "acknowledged: bearing ordered")
    (alarm,) = make_alarms(make_episode("raised alarm", "acknowledged alarm", "cleared ok"), ack)
    assert [action.event for action in alarm.actions] == [ack]


@pytest.mark.parametrize("fault", ["outer_race", "bearing", "unbalance", None])
def test_urgent_advice_does_not_recommend_planning(fault):
    advice = format_advice(make_alarms(make_episode("raised urgent", fault=fault))[0])
    assert advice.startswith("Act now")
    assert "plan " not in advice.lower()


@pytest.mark.parametrize("announced", [(), (AlarmFinding("bearing", "de", "impacts"),)])
def test_fault_that_is_named_after_the_last_change_leads_the_findings(announced):
    named = AlarmFinding("outer_race", "de", "lines at 3.05× shaft speed", "motor")
    status = MachineStatus(NOW, "pump", rank=3, since=START, **asdict(named))
    episodes = make_episode("raised alarm", findings=announced)
    (alarm,) = make_alarms(episodes, statuses={"pump": status})
    assert alarm.findings == (named, *announced)
    (alarm,) = make_alarms(
        make_episode("raised alarm", findings=(named,)), statuses={"pump": status}
    )
    assert alarm.findings == (named,)
