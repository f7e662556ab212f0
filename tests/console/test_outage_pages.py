"""What the pages and the API claim to know while a service is down, and how pages recover."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from judder.records.times import DAY, MINUTE
from tests.support.console import ConsoleServer, log_in, open_page, wait_for_charts
from tests.support.console_pages import expect_after_refresh
from tests.support.servers import IsolatedSite
from tests.support.stored_statuses import write_status, write_worker_report

LIST_PATHS = ("/", "/machines", "/machines?find=healthy", "/report", "/blind-spots")
NOT_KNOWN = re.compile("not known", re.IGNORECASE)
FALSE_CLAIMS = re.compile(
    r"Not acknowledged|No machine matches|No machine is known|No alarm is open|None\.|Nothing\.|"
    r"Every machine in service|Has never sent|retire it"
)


def wait_for_states(console, expected):
    def has_states():
        machines = console.get_json("/api/machines")
        return {
            item["machine"]: (item["condition"], item["state"]) for item in machines
        } == expected

    console.site.wait_until(has_states, str(expected))


@pytest.mark.parametrize("outage_duration", [10 * MINUTE, 3 * DAY], ids=["10m", "3d"])
def test_stopped_workers_are_one_cause_and_only_earlier_silence_is_listed(
    site, judder, outage_duration
):
    stopped_at = time.time_ns() - outage_duration
    write_status(site, "fast", stopped_at, 1.0)
    write_status(site, "hourly", stopped_at - MINUTE, 3600.0)
    write_status(site, "dead", stopped_at - DAY, 60.0)
    write_worker_report(site, stopped_at)
    console = ConsoleServer(site)

    unscored, silent = ("unknown", "unscored"), ("unknown", "silent")
    wait_for_states(console, {"fast": unscored, "hourly": unscored, "dead": silent})
    site.wait_until(lambda: "Silent: de" in console.request("/blind-spots").text, "the scan")
    for path in ("/blind-spots", "/report"):
        html = console.request(path).text
        assert html.count("retire it") == html.count("Monitoring is interrupted") == 1
        assert "2 machines" in html and "Start the workers" in html
    for path in ("/", "/report"):
        assert re.search(r">2</b> <span>Blind spots", console.request(path).text), path
    status = json.loads(judder("status", "--json", env=site.env).stdout)
    assert [sensor["machine"] for sensor in status["silent_sensors"]] == ["dead"]
    assert (status["machines"]["ok"], status["machines"]["unknown"]) == (0, 3)

    write_status(site, "hourly", time.time_ns(), 3600.0)
    write_worker_report(site, time.time_ns())
    wait_for_states(console, {"fast": silent, "hourly": ("ok", "running"), "dead": silent})


def restart_console(console, page):
    console.stop()
    console.start()
    page.goto("/login")
    log_in(page, "planner")


def open_tab(page, path):
    tab = page.context.new_page()
    tab.goto(path)
    return tab


def assert_no_false_claims(console, paths):
    for path in paths:
        html = console.request(path).text
        assert not FALSE_CLAIMS.findall(html), path
        assert NOT_KNOWN.search(html), path


def check_kafka_outage(stack, console, page):
    page.goto("/machines")
    stack.run("kill", "kafka")
    expect_after_refresh(page, "#problems", "Kafka is down")
    expect(page.locator("#problems .banner")).to_have_count(1)
    expect(page.locator("tr", has_text="healthy")).to_contain_text("Unknown")
    assert console.request("/api/waveform?machine=healthy").status_code == 503

    restart_console(console, page)
    assert_no_false_claims(console, [*LIST_PATHS, "/machine?machine=healthy"])
    report, alarm = open_tab(page, "/report"), open_tab(page, "/alarm?machine=pump")
    expect(report.locator("#totals")).to_contain_text("? Open now")
    expect(report.locator("#open")).to_contain_text("Not known")
    expect(report.locator("footer")).not_to_contain_text("Data as of")
    expect(alarm.locator("h1")).to_have_text("A service is down")
    stack.run("start", "kafka")
    expect_after_refresh(report, "#open", "pump")
    expect(alarm.locator("#alarm-status")).to_contain_text("Acknowledged by planner-program")
    report.close()
    alarm.close()


def check_influx_outage(stack, console, page):
    stack.run("kill", "influxdb")
    restart_console(console, page)
    assert_no_false_claims(console, [*LIST_PATHS, "/machine?machine=pump", "/alarm?machine=pump"])
    report = open_tab(page, "/report")
    expect(report.locator("#totals")).to_contain_text("? False")
    expect(report.locator("#totals")).to_contain_text("1 Open now")
    page.goto("/sensor?machine=pump&sensor=de")
    expect(page.locator("#problems")).to_contain_text("InfluxDB is down")
    stack.run("start", "influxdb")
    expect(page.locator("#peak-table tbody tr").first).to_be_visible()
    wait_for_charts(page)
    expect(report.locator("#totals")).to_contain_text("0 False")
    report.close()


def check_console_outage(console, page):
    page.goto("/report")
    console.stop()
    expect_after_refresh(page, "#connection-error", "cannot be reached. This page is from")
    console.start()
    expect_after_refresh(page, "#connection-error", "Your session has ended")
    log_in(open_tab(page, "/login"), "planner")
    expect(page.locator("#connection-error")).to_be_hidden()


def check_worker_outage(console, worker, archived_time):
    site = console.site
    worker.terminate()
    worker.wait(120)
    site.query("DELETE FROM worker")  # to backdate its last report, instead of waiting
    write_worker_report(site, time.time_ns() - 2 * MINUTE)
    wait_for_states(console, {"pump": ("alarm", "unscored"), "healthy": ("unknown", "unscored")})
    response = console.request("/api/waveform?machine=healthy")
    assert (response.status_code, "No worker" in response.json()["error"]) == (503, True)
    assert console.get_json("/api/waveform", machine="healthy", at=archived_time)


def test_pages_claim_only_what_is_known_during_each_outage_and_recover_after_it(
    dedicated_stack, chromium, tmp_path
):
    with IsolatedSite(dedicated_stack.env, tmp_path) as site:
        worker, console = site.start_worker(), ConsoleServer(site)
        chunks = console.score(
            console.build_damaged_machine("pump"), console.build_machine("healthy")
        )
        console.wait_for_alarm("pump", lambda alarm: alarm["open"])
        event = {"machine": "pump", "event": "ack"}
        assert console.request("/api/events", "planner", "POST", json=event).status_code == 200
        console.wait_for_alarm("pump", lambda alarm: not alarm["events"][0]["pending"])
        with open_page(chromium, console) as page:
            check_kafka_outage(dedicated_stack, console, page)
            check_influx_outage(dedicated_stack, console, page)
            check_console_outage(console, page)
        check_worker_outage(console, worker, chunks[0].time)
