"""The filters, the search and the counts of the lists, in Chromium and in the API."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from judder.records.overall_values import OverallValues
from judder.records.times import HOUR
from tests.support.console import HISTORY_DURATION, open_page, wait_for_charts
from tests.support.console_pages import locate_job, submit_action

PLANT = """
[defaults]
limits = { velocity_watch = 4.5, velocity_alarm = 7.1 }
idle_below = 0.01

[types.pump]
[types.fan]

[machines]
pump-2 = { label = "Kühlwasserpumpe", site = "Köln", line = "Line 1", type = "pump" }
pump-1 = { site = "Köln", line = "Line 10", type = "pump" }
fan-1 = { site = "Köln", line = "Line 2", type = "fan" }
healthy = { site = "Köln", line = "Line 1", type = "fan" }
stopped = { site = "Lyon", line = "Line 3" }
learning = { label = "New mixer", site = "Lyon", line = "Line 3" }
unsent = { site = "Lyon", line = "Line 4" }
"""
LONG_LINK = "https://maintenance.example/orders/" + "0123456789abcdef" * 12
LIST_PATHS = ["/", "/machines", "/blind-spots", "/report"]


@pytest.fixture(scope="module", autouse=True)
def plant(console):
    console.site.apply_plant(PLANT)
    start = console.start_time + HISTORY_DURATION - 40 * HOUR
    # The velocities in mm/s, one for each hour.
    histories = dict.fromkeys(("pump-2", "pump-1", "fan-1"), [2.0] * 30 + [9.0] * 10) | {
        "healthy": [2.0] * 40,
        "stopped": [2.0] * 30 + [0.0] * 10,
        "learning": [2.0],
    }
    records = [
        OverallValues(name, "de", start + hour * HOUR, velocity * (1 + hour % 3 / 100))
        for name, velocities in histories.items()
        for hour, velocity in enumerate(velocities)
    ]
    console.site.publish(records)
    console.site.wait_for_rows(len(records))
    console.site.wait_until(lambda: len(console.get_json("/api/alarms")) == 3, "the alarms")
    post_event(console, "pump-2", "ack", work_order=LONG_LINK)
    post_event(console, "fan-1", "repaired", work_order="WO-4711", fault="outer_race")
    repaired = [OverallValues("fan-1", "de", start + hour * HOUR, 2.0) for hour in range(40, 50)]
    console.site.publish(repaired)
    console.wait_for_alarm("fan-1", lambda alarm: not alarm["open"])

    def has_current_statuses():
        machines = console.get_json("/api/machines")
        conditions = [machine["condition"] for machine in machines]
        return not machines[0]["stale"] and conditions.count("ok") == 2

    console.site.wait_until(has_current_statuses, "the statuses")
    console.site.wait_until(lambda: console.get_json("/api/machines", state="idle"), "the stop")


def post_event(console, machine, kind, **fields):
    event = {"machine": machine, "event": kind} | fields
    assert console.request("/api/events", "planner", "POST", json=event).ok


def list_names(console, path, **params):
    return sorted(item["machine"] for item in console.get_json(path, **params))


def choose_filter(page, label, option):
    with page.expect_navigation():
        page.get_by_label(label, exact=True).select_option(label=option)


def list_options(page, label):
    return page.get_by_label(label, exact=True).locator("option").all_inner_texts()[1:]


@pytest.mark.parametrize(
    ("params", "machines", "alarms"),
    [
        ({"line": "Line 1"}, ["healthy", "pump-2"], ["pump-2"]),
        ({"find": "line 1"}, ["healthy", "pump-2"], ["pump-2"]),
        ({"line": "Line"}, [], []),
        ({"site": "Köln", "type": "fan"}, ["fan-1", "healthy"], ["fan-1"]),
        ({"state": "idle"}, ["stopped"], []),
        ({"find": "KUHLWASSER koln"}, ["pump-2"], ["pump-2"]),
        ({"find": "4711"}, ["fan-1"], ["fan-1"]),
        ({"find": "outer race"}, ["fan-1"], ["fan-1"]),
        ({"find": "WO-47"}, [], []),
    ],
)
def test_api_filters_machines_and_alarms(console, params, machines, alarms):
    assert list_names(console, "/api/machines", **params) == machines
    assert list_names(console, "/api/alarms", **params) == alarms


def test_filters_are_exact_stay_in_the_address_and_apply_to_every_list(page):
    assert list_options(page, "Line") == [f"Line {number}" for number in (1, 2, 3, 4, 10)]
    choose_filter(page, "Site", "Köln")
    assert list_options(page, "Line") == ["Line 1", "Line 2", "Line 10"]
    choose_filter(page, "Line", "Line 1")
    assert dict(parse_qsl(urlsplit(page.url).query, True)) == {"site": "Köln", "line": "Line 1"}
    expect(page.locator(".alarm-card h3")).to_have_text(["Kühlwasserpumpe"])
    expect(page.locator("#closed")).to_have_count(0)

    page.get_by_role("link", name="Machines", exact=True).click()
    expect(page.locator("tbody th a")).to_have_text(["Kühlwasserpumpe", "healthy"])
    page.get_by_role("link", name="Blind spots", exact=True).click()
    expect(page.locator("#blind-spots")).to_contain_text("No machine that matches")
    page.get_by_role("link", name="Report", exact=True).click()
    page.get_by_role("link", name="Month").click()
    page.wait_for_url("**since=30d*")
    expect(page.locator("#raised tbody th a")).to_have_text(["Kühlwasserpumpe"])
    expect(page.locator("#actions")).not_to_contain_text("WO-4711")
    choose_filter(page, "Line", "Line 2")
    assert "since=30d" in page.url
    expect(page.locator("#repaired")).to_contain_text("WO-4711")
    page.go_back()
    expect(page.get_by_label("Line", exact=True)).to_have_value("Line 1")


def test_search_finds_the_closed_job_of_a_work_order(page):
    page.get_by_role("searchbox").fill("wo 4711")
    page.keyboard.press("Enter")
    expect(page.locator(".alarm-card")).to_have_count(0)
    expect(page.locator("#closed tbody th")).to_have_text(["fan-1"])


@pytest.mark.parametrize(
    ("path", "expected_counts"),
    [
        ("/", {"Alarm": 2, "OK": 2, "Stopped": 1, "Learning": 1, "Never sent": 1}),
        ("/?site=Lyon", {"Stopped": 1, "Learning": 1, "Never sent": 1}),
    ],
)
def test_each_count_equals_the_rows_of_its_list(page, path, expected_counts):
    page.goto(path)
    counts = {}
    for text, url in page.locator(".counters a").evaluate_all(
        "links => links.map(link => [link.textContent, link.href])"
    ):
        count, label = text.split(" ", 1)
        assert page.request.get(url).text().count('<th scope="row">') == int(count), label
        counts[label] = int(count)
    blind_spot_count = counts.pop("Blind spots")
    assert {label: count for label, count in counts.items() if count} == expected_counts
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.locator("#totals")).to_contain_text(f"{blind_spot_count} Blind spots")


@pytest.mark.parametrize(("width", "font_size"), [(1280, 15), (360, 15), (360, 30)])
def test_long_work_order_and_large_text_do_not_overflow(chromium, console, width, font_size):
    paths = [
        *LIST_PATHS,
        "/alarm?machine=pump-2",
        "/alarm?machine=fan-1",
        "/machine?machine=pump-2",
    ]
    with open_page(chromium, console, viewport={"width": width, "height": 740}) as page:
        for path in paths:
            page.goto(path)
            page.add_style_tag(content=f":root {{ font-size: {font_size}px }}")
            wait_for_charts(page)
            overflowing = page.locator("body *:visible:not(.plot *, #repair table *)").evaluate_all(
                "all => all.filter(item => item.getBoundingClientRect().right > innerWidth + 1)"
                ".map(item => item.outerHTML.slice(0, 80))"
            )
            assert overflowing == [], path
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/machine", "lacks the parameter `machine`"),
        ("/api/alarms?limit=0", "`limit` must be at least 1, got '0'"),
        ("/api/alarms?open=maybe", "`open` must be true or false"),
        ("/api/machines?state=broken", "`state` must be one of learning, running"),
        ("/machines?condition=bad", "`condition` must be"),
    ],
)
def test_invalid_parameter_is_named_with_its_valid_values(console, path, message):
    response = console.request(path)
    assert (response.status_code, message in response.text) == (400, True), response.text


def test_confirmation_and_breadcrumbs_use_the_label(page):
    locate_job(page, "Kühlwasserpumpe").get_by_role("link").click()
    expect(page.locator(".breadcrumbs")).to_have_text(re.compile("› Kühlwasserpumpe ›"))
    submit_action(page, "Add a work order", "Save", note="checked")
    expect(page.locator("#toast")).to_have_text("Kühlwasserpumpe: Saved.")
