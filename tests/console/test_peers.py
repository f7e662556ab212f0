"""A machine that is far above its peers: its notice, `status`, the API and a planner's actions."""

import json
import time

import pytest
from playwright.sync_api import expect

from judder.records.times import HOUR
from tests.support.console import MARKUP_NAME, wait_for_charts
from tests.support.notifier_process import build_alarm_record, start_notifier
from tests.support.peer_fleets import SISTER_LEVELS, build_plant_text, build_readings

OUTLIER_LEVELS = {"loud": 3.6, MARKUP_NAME: 4.4}
LEVELS = SISTER_LEVELS | {"p6": 1.0, "p7": 1.0} | OUTLIER_LEVELS


@pytest.fixture(scope="module", autouse=True)
def fleet(console):
    site, start = console.site, time.time_ns() - 6 * HOUR
    site.apply_plant(build_plant_text(LEVELS))
    for name, level in LEVELS.items():
        site.publish(build_readings(name, level, start=start, rpm=1480.0))
    # With this alarm's job open, `ack` would be refused if it did not concern the peers.
    steps = ("raised", "watch"), ("cleared", "ok")
    site.send([build_alarm_record("loud", start, *step) for step in steps], "alarms")
    site.wait_for_rows(6 * len(LEVELS))
    site.wait_until(lambda: len(console.get_json("/api/peers")) == len(OUTLIER_LEVELS))


def test_api_and_status_list_the_outliers(console):
    outliers = console.get_json("/api/peers")
    assert [item["machine"] for item in outliers] == [MARKUP_NAME, "loud"]
    assert outliers[1]["level"] == pytest.approx(3.6, rel=0.06)
    assert (outliers[1]["peer_count"], outliers[1]["rpm"]) == (8, 1480)
    [sister] = console.get_json("/api/peers", machine="p1")
    assert (sister["far_above"], outliers[1]["far_above"]) == (False, True)
    assert console.request("/api/peers?machine=none").status_code == 404
    assert console.request("/api/peers", "gateway").status_code == 403

    process = console.site.start("status", "--json")
    assert process.wait(120) == 0
    listed = json.loads(process.log.read_text())["above_peers"]
    assert [item["reason"] for item in listed] == [item["reason"] for item in outliers]


def test_each_outlier_is_notified_once_across_a_restart(console, open_webhook):
    site, hook = console.site, open_webhook()

    def list_peer_notices():
        return sorted(notice for notice in hook.list_notices() if "peers" in notice[0])

    expected = sorted(("above-peers", name) for name in OUTLIER_LEVELS)
    for marker in ("first", "second"):
        notifier = start_notifier(site, hook.url)
        # An old alarm waits for a scan, so the outliers have been evaluated once it arrives.
        site.send([build_alarm_record(marker, time.time_ns() - HOUR, "raised")], "alarms")
        site.wait_until(lambda marker=marker: ("alarm", marker) in hook.list_notices())
        site.wait_until(lambda: len(list_peer_notices()) >= len(expected))
        time.sleep(2)
        notifier.terminate()
        notifier.wait(60)
        assert list_peer_notices() == expected


def test_planner_acknowledges_accepts_reopens_and_repairs(console, page):
    page.goto("/")
    expect(page.locator("#peers li")).to_have_count(2)
    expect(page.locator("#peers li").first).to_contain_text(MARKUP_NAME)
    card = page.locator("#peers li", has_text="loud")
    expect(card).to_contain_text("times the median of 8 other machines of type pump")
    card.get_by_role("button", name="Acknowledge").click()
    expect(card).to_contain_text("Acknowledged by planner")

    card.get_by_role("link").click()
    section = page.locator("#peers")
    expect(section).to_contain_text("Compared with its peers")
    wait_for_charts(page)
    section.get_by_text("Close: normal for this machine").click()
    section.get_by_role("button", name="Accept its level").click()
    expect(section).to_contain_text("accepted as normal")
    assert [item["machine"] for item in console.get_json("/api/peers")] == [MARKUP_NAME]

    section.locator("summary", has_text="Reopen").click()
    section.get_by_role("button", name="Reopen").click()
    expect(section).to_contain_text("Far above its peers")
    assert page.evaluate("window.ran") is None

    snooze = console.site.start("event", "loud", "snooze", "--until", "7d")
    assert snooze.wait(120) == 0
    assert "no open alarm" not in snooze.log.read_text()
    expect(section).to_contain_text("Snoozed until")

    section.get_by_text("Close: repaired").click()
    section.get_by_role("button", name="Record the repair").click()
    console.site.wait_until(lambda: len(console.get_json("/api/peers")) == 1)
