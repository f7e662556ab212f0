"""Closing, reopening and acknowledging jobs through the browser, the API and the command."""

import re

import pytest
from playwright.sync_api import expect

from judder.records.overall_values import OverallValues
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import Fault, RotatingMachine, Sampling
from judder.simulation.milling import MillingMachine
from tests.support.console import PLANT
from tests.support.console_pages import expect_confirmation, locate_job, refresh_page, submit_action


@pytest.fixture(scope="module", autouse=True)
def plant(console):
    names = ("a", "b", "c", "contested", "focused")
    machines = {name: console.build_damaged_machine(name) for name in names}
    machines |= {name: console.build_damaged_machine(name, 1.5) for name in ("urgent", "leading")}
    limit = "[machines.limited]\nbaseline = 30\nlimits = { velocity_alarm = 4.5 }\n"
    console.score(*machines.values(), plant=PLANT + limit)
    for name in machines:
        console.wait_for_alarm(name, lambda alarm: alarm["condition"] == "alarm")
    return machines


def post_event(console, machine, kind, **fields):
    event = {"machine": machine, "event": kind} | fields
    return console.request("/api/events", "planner", "POST", json=event).status_code


def read_section(console, path, section_id):
    return re.search(f'(?s)<section id="{section_id}">.*?</section>', console.request(path).text)[0]


def wait_until_scored(console, machine, **expected):
    console.wait_for_alarm(
        machine,
        lambda alarm: (
            expected.items() <= alarm.items()
            and not any(event["pending"] for event in alarm["events"])
        ),
    )


def test_enter_acknowledges_the_focused_alarm_after_the_rows_have_moved(page, console):
    titles = page.locator(".alarm-card h3")
    focused_index = titles.all_inner_texts().index("focused")
    locate_job(page, "focused").get_by_role("button").focus()
    assert post_event(console, "leading", "snooze", until=console.start_time + 10 * DAY) == 200
    refresh_page(page)
    expect(titles.nth(focused_index - 1)).to_have_text("focused")
    page.keyboard.press("Enter")
    expect_confirmation(page)
    alarms = console.get_json("/api/alarms")
    assert [alarm["machine"] for alarm in alarms if alarm["acknowledged"]] == ["focused"]


def test_focus_does_not_pass_to_another_action_of_the_same_alarm(page, console):
    assert post_event(console, "leading", "snooze", until="now") == 200
    page.reload()
    locate_job(page, "leading").get_by_role("button", name="Acknowledge").focus()
    assert post_event(console, "leading", "snooze", until=console.start_time + 10 * DAY) == 200
    refresh_page(page)
    button = locate_job(page, "leading").get_by_role("button", name="End the snooze")
    expect(button).to_be_visible()
    expect(button).not_to_be_focused()


def test_note_on_an_outdated_page_changes_neither_order_nor_owner(page, console):
    assert post_event(console, "a", "ack", work_order="WO-1") == 200
    page.goto("/alarm?machine=a")
    page.get_by_text("Add a work order").click()
    assert post_event(console, "a", "note", work_order="WO-2") == 200
    submit_action(page, "Add a work order", "Save", note="part ordered")
    expect_confirmation(page)
    expect(page.locator("#alarm-status")).to_contain_text("Acknowledged by planner-program")
    expect(page.locator("#alarm-status")).to_contain_text("WO-2")


def test_acknowledgement_on_an_outdated_page_changes_neither_order_nor_owner(page, console):
    page.goto("/alarm?machine=contested")
    page.locator("details[open] [name=work_order]").fill("WO-9")
    assert post_event(console, "contested", "ack", work_order="WO-6") == 200
    submit_action(page, "Acknowledge", "Acknowledge")
    expect(page.locator("details[open] .error")).to_have_text(
        re.compile("^Not saved.*planner-program")
    )
    expect(page.locator("details[open] [name=work_order]")).to_have_value("WO-9")
    expect(page.locator("#alarm-status")).to_contain_text("WO-6")


def test_urgent_alarm_is_closed_as_false_after_a_confirmation_and_reopened(page, console, judder):
    page.goto("/alarm?machine=urgent")
    page.get_by_text("Close: false alarm").click()
    page.get_by_role("button", name="Close as a false alarm").click()
    assert console.get_newest_alarm("urgent")["job"] == "open"
    submit_action(page, "Close: false alarm", "Close as a false alarm")
    wait_until_scored(console, "urgent", job="closed", open=False)
    assert post_event(console, "urgent", "ack", work_order="WO-3") == 409
    assert "closed" in judder("event", "urgent", "repaired", env=console.site.env, status=1).stderr
    submit_action(page, "Reopen", "Reopen the job")
    wait_until_scored(console, "urgent", job="open", urgent=True)
    assert len(console.get_json("/api/alarms", machine="urgent")) == 1
    assert post_event(console, "urgent", "reopen") == 409


def test_acknowledgement_is_shown_after_an_interrupted_snooze(page, console, plant):
    assert post_event(console, "b", "snooze", until=console.start_time + 14_400 * MINUTE) == 200
    console.score_next_hours(plant["b"], Fault("outer_race", 1.5))
    expect(locate_job(page, "b")).to_contain_text("Got worse while snoozed")
    locate_job(page, "b").get_by_role("button").click()
    expect(locate_job(page, "b")).to_contain_text("Acknowledged by planner")


def test_alarm_after_a_failed_repair_names_its_order(page, console, plant):
    assert post_event(console, "c", "repaired", work_order="WO-4", fault="outer_race") == 200
    console.score_next_hours(plant["c"], *plant["c"].faults)
    expect(locate_job(page, "c")).to_contain_text("The repair did not help (work order WO-4)")


def test_alarm_that_a_limit_holds_is_closed_once_and_is_ok_afterwards(console):
    sampling = Sampling(MINUTE, ("de",), start=console.start_time)
    fault = Fault("unbalance", 12, begins=100 * MINUTE, ends=120 * MINUTE)
    machine = RotatingMachine("limited", sampling=sampling, faults=(fault,))
    console.score(machine, until=120 * MINUTE)
    wait_until_scored(console, "limited", condition="alarm")
    statuses = [post_event(console, "limited", "repaired", fault="loose foot") for _ in range(2)]
    assert statuses == [200, 409]
    wait_until_scored(console, "limited", job="closed", open=True)
    console.score(machine, since=120 * MINUTE, until=150 * MINUTE)
    wait_until_scored(console, "limited", open=False)
    comparison = read_section(console, "/alarm?machine=limited", "repair")
    assert re.findall(r'class="badge (\w+)"', comparison) == ["alarm", "ok"]
    assert read_section(console, "/report", "repaired").count("machine=limited") == 1
    assert re.search("(?s)Loose foot.*?0 of 1", read_section(console, "/report", "scorecard"))


def test_alarm_that_cleared_by_itself_is_closed_and_counted_once(console):
    temperatures = [50] * 5 + [99] * 5 + [50] * 10
    console.site.publish(
        OverallValues("hot", "de", console.start_time + hour * HOUR, temperature=value + hour / 100)
        for hour, value in enumerate(temperatures)
    )
    wait_until_scored(console, "hot", job="cleared")
    assert post_event(console, "hot", "ack", work_order="WO-5") == 409
    assert [post_event(console, "hot", "false-alarm") for _ in range(2)] == [200, 409]
    wait_until_scored(console, "hot", job="closed")
    assert post_event(console, "hot", "repaired") == 409
    assert read_section(console, "/report", "false").count("machine=hot") == 1


def test_closed_wear_alarm_reports_its_worst_wear(console):
    sampling = Sampling(None, ("spindle",), start=console.start_time)
    mill = MillingMachine("mill", tools=(("T1", 20),), sampling=sampling, sends_cut_names=True)
    console.site.publish(list(mill.records(19)))
    wait_until_scored(console, "mill", condition="alarm")
    assert post_event(console, "mill", "tool-changed") == 200
    wait_until_scored(console, "mill", open=False)
    alarm = console.get_newest_alarm("mill")
    reasons = alarm["reason"], *(change["reason"] or "" for change in alarm["changes"])
    worst, *wear_at_changes = (
        int(wear) for text in reasons for wear in re.findall(r"(\d+)%", text)[:1]
    )
    assert worst > max(wear_at_changes[:2])
    assert f"{worst}%" in read_section(console, "/report?find=mill", "raised")
