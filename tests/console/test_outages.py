"""The console's behaviour while the workers, InfluxDB or Kafka are down."""

import time

from playwright.sync_api import expect

from judder.records.times import SECOND
from tests.support.console import ConsoleServer, log_in, open_page, wait_for_charts
from tests.support.console_pages import expect_confirmation, locate_job, submit_action
from tests.support.servers import IsolatedSite


def test_outages_are_shown_and_only_actions_stored_in_kafka_are_confirmed(
    dedicated_stack, chromium, tmp_path, judder
):
    with IsolatedSite(dedicated_stack.env, tmp_path) as site:
        worker, console = site.start_worker(), ConsoleServer(site)
        console.score(
            console.build_damaged_machine("pump"),
            console.build_damaged_machine("fan"),
            console.build_machine("healthy"),
        )
        console.wait_for_alarm("fan", lambda alarm: alarm["open"])
        site.wait_until(
            lambda: not console.get_json("/api/machines")[0]["stale"], "a worker's report"
        )
        with open_page(chromium, console) as page:
            worker.terminate()
            worker.wait(120)

            # Without a worker, an action is shown as pending, also after the console restarts.
            locate_job(page, "pump").get_by_role("button").click()
            expect(locate_job(page, "pump")).to_contain_text(
                "Acknowledged by planner waits for a worker"
            )
            judder("event", "fan", "snooze", "--until", "2d", "--by", "shell", env=site.env)
            console.stop()
            expect(page.locator("#connection-error")).to_contain_text(
                "The console cannot be reached"
            )
            console.start()
            page.reload()
            log_in(page, "planner")
            expect(locate_job(page, "pump")).to_contain_text("Acknowledged by planner")
            expect(page.locator("#snoozed")).to_contain_text("by shell")
            expect(page.locator("#problems")).to_contain_text("No worker is reporting")
            assert {machine["stale"] for machine in console.get_json("/api/machines")} == {True}

            dedicated_stack.run("kill", "influxdb")
            expect(page.locator("#problems")).to_contain_text("InfluxDB is down")
            assert console.request("/api/machines").status_code == 503
            page.goto("/machines")
            expect(page.locator("tr", has_text="healthy")).to_contain_text("Unknown")
            page.goto("/alarm?machine=pump")
            expect(page.locator(".trend .note").first).to_contain_text("InfluxDB")
            submit_action(page, "Add a work order", "Save", work_order="WO-1")
            expect_confirmation(page)
            dedicated_stack.run("start", "influxdb")
            console.get_json("/api/machines")
            page.reload()  # before the page does so by itself, in the middle of the next action

            dedicated_stack.run("kill", "kafka")
            submit_action(page, "Close: repaired", "Record the repair", finding="kept")
            expect(page.locator("details[open] .error")).to_contain_text("Not confirmed")
            expect(page.locator("details[open] [name=finding]")).to_have_value("kept")
            expect(page.locator("#problems")).to_contain_text("Kafka is down")
            values = {
                "v": 1,
                "machine": "new",
                "time": time.time_ns() - SECOND,
                "values": {"rms": 1},
            }
            assert (
                console.request("/api/records", "gateway", "POST", json=values).status_code == 503
            )
            assert console.request("/api/alarms").status_code == 503
            page.goto("/sensor?machine=pump&sensor=de")
            wait_for_charts(page)
            expect(page.locator("#peak-table tbody tr").first).to_be_visible()
            dedicated_stack.run("start", "kafka")

        site.start_worker()
        console.wait_for_alarm(
            "pump", lambda alarm: [event["pending"] for event in alarm["events"]] == [False] * 2
        )
        alarm = console.get_newest_alarm("pump")
        assert [event["event"] for event in alarm["events"]] == ["ack", "note"]
        assert (alarm["open"], alarm["work_order"]) == (True, "WO-1")
        assert not [record for record in site.read("chunks") if record.key == b"new"]
        assert console.request("/api/records", "gateway", "POST", json=values).status_code == 200
