"""The console on a site with a long history."""

import json
import re
import time

import pytest

from judder.records.status import MachineStatus, SensorStatus
from judder.records.times import DAY, HOUR
from judder.storage.influx.line_protocol import encode_statuses, encode_worker_report
from tests.support.console import ConsoleServer
from tests.support.notifier_process import build_alarm_record, start_notifier
from tests.support.servers import IsolatedSite


@pytest.fixture(scope="module")
def console(stack, tmp_path_factory):
    """A console without a worker."""
    with IsolatedSite(stack, tmp_path_factory.mktemp("history")) as site:
        yield ConsoleServer(site)


def test_pages_of_alarms_add_up_to_the_whole_list(console):
    start = time.time_ns() - 100 * DAY
    records = [
        build_alarm_record(f"m{index % 7}", start + index * HOUR, *step)
        for index in range(500)
        for step in (("raised", "alarm"), ("cleared", "ok"))
    ]
    records += [build_alarm_record(f"m{index}", time.time_ns(), "raised") for index in range(3)]
    console.site.send(records, "alarms")
    console.site.wait_until(lambda: len(console.get_json("/api/alarms", open=True)) == 3)

    for query, expected_sizes in {
        "limit=200": [200, 200, 103],
        "limit=73&machine=m0": [73],
    }.items():
        pages, url = [], f"/api/alarms?{query}"
        while url:
            response = console.request(url)
            pages.append(response.json())
            url = response.links.get("next", {}).get("url")
        assert [len(page) for page in pages] == expected_sizes
        whole_list = console.get_json(f"/api/alarms?{query.partition('&')[2]}")
        assert [alarm for page in pages for alarm in page] == whole_list
    assert console.request("/api/alarms?limit=0").status_code == 400


def test_a_sensor_that_died_a_year_ago_stays_silent_until_it_is_retired(
    console, judder, open_webhook
):
    site, now, name = console.site, time.time_ns(), "fan 1,a=b"
    times = {"alive": now, "dead": now - 400 * DAY, "retired": now - 300 * DAY}
    sensors = [
        SensorStatus(at, name, sensor, at, state="running", condition="ok", interval=600.0)
        for sensor, at in times.items()
    ]
    sensors[-1].retired = True
    assert not site.influx.write(encode_statuses(sensors, [MachineStatus(now, name)]))

    status = json.loads(judder("status", "--json", env=site.env).stdout)
    assert [sensor["sensor"] for sensor in status["silent_sensors"]] == ["dead"]
    assert {"machine": name, "causes": ["silent"]} in status["unknown_machines"]
    site.wait_until(lambda: "Silent: dead" in console.request("/blind-spots").text, "the page")

    def report_and_list_notices():
        prefix, counters = site.settings.prefix, {"lag_seconds": 0.0}
        site.influx.write([encode_worker_report(time.time_ns(), "w", prefix, counters)])
        return hook.list_notices()

    hook = open_webhook()
    start_notifier(site, hook.url)
    site.wait_until(lambda: ("silent", name) in report_and_list_notices(), "the notice")


def test_imported_modules_share_the_versioned_path_of_their_script(console):
    [directory] = re.findall(r'src="(/static/\w{12})/console\.js"', console.request("/").text)
    current, outdated = (console.request(f"{path}/urls.js") for path in (directory, "/static/old"))
    assert "max-age" in current.headers["cache-control"]
    assert outdated.headers["cache-control"] == "no-store"
