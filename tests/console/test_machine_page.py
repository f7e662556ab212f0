"""A machine's page in Chromium: its components, its trends with their limits, and its notes."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from judder.records.overall_values import OverallValues
from judder.records.plant import parse_plant
from judder.records.times import HOUR, MINUTE, parse_time
from judder.simulation import Sampling
from judder.simulation.component_faults import ComponentFault
from judder.simulation.drivetrain import DrivetrainMachine
from judder.storage.influx.events import query_events
from tests.support.console import HISTORY_DURATION, MARKUP_NAME, open_page, wait_for_charts
from tests.support.console_pages import expect_confirmation, submit_action

PLANT = """
[machines.fan-3]
label = "Kiln exhaust fan"
rpm = 1480
baseline = 30
bands = [{ name = "blade pass", order_range = [6, 7], watch = 30, alarm = 60 }]
sensors = { motor-de = { component = "motor" }, fan-ob = { component = "fan" } }
drivetrain = [
  { type = "motor", poles = 4, bearings = [{ name = "DE", designation = "6205" }] },
  { type = "belt", pulley_diameters = [180, 250], length = 1900 },
  { type = "fan", vanes = 9, bearings = [
    { name = "inboard", bpfo = 4.37, bpfi = 6.63 },
    { name = "outboard", bpfo = 7.42, bpfi = 9.58 },
  ] },
]

[machines.plain]
limits = { velocity_watch = 12.7, velocity_alarm = 25.4 }

[machines.planned]
"""
HOUR_COUNT = 40
VELOCITY_BY_SENSOR = {"high": 8.0, "low": 2.54}  # mm/s
TREND_CHART = "[data-trend=metric2]"


@pytest.fixture(scope="module", autouse=True)
def start_time(console):
    start = console.start_time + HISTORY_DURATION - HOUR_COUNT * HOUR
    sampling = Sampling(HOUR, ("motor-de", "fan-ob"), 12_800.0, 32_768, start)
    fault = ComponentFault("outer_race", "fan", "outboard", begins=34 * HOUR)
    settings = parse_plant(PLANT).get_settings("fan-3")
    fan = DrivetrainMachine(settings, "fan-3", sampling=sampling, faults=(fault,))
    console.score(fan, until=HOUR_COUNT * HOUR, plant=PLANT)
    # The two sensors never send at the same time, and the lower one sends less often.
    times = {"high": range(0, 30 * HOUR, HOUR), "low": range(20 * MINUTE, 30 * HOUR, 9 * HOUR)}
    records = [
        OverallValues("plain", sensor, start + time, velocity, temperature=40 + velocity)
        for sensor, velocity in VELOCITY_BY_SENSOR.items()
        for time in times[sensor]
    ]
    row_count = console.site.count_rows() + len(records)
    console.site.publish(sorted(records, key=lambda record: record.time))
    console.site.wait_for_rows(row_count)
    console.wait_for_alarm("fan-3", lambda alarm: alarm["fault"] == "outer_race")
    return start


def evaluate_chart(page, selector, expression):
    wait_for_charts(page)
    return page.locator(f"{selector} .plot").evaluate(f"plot => {expression}")


def read_limits(page, selector):
    expression = "plot.layout.shapes.filter(line => line.name).map(line => [line.name, line.y0])"
    return dict(evaluate_chart(page, selector, expression))


def click_chart(page, time, value):
    """Click the second chart at `time` (ns) and `value`. Return the parameters of the next page."""
    page.locator(TREND_CHART).scroll_into_view_if_needed()
    x = evaluate_chart(
        page, TREND_CHART, f"plot._fullLayout.xaxis.d2p(toLocalIsoString({time // 10**6}))"
    )
    y = evaluate_chart(page, TREND_CHART, f"plot._fullLayout.yaxis.d2p({value})")
    box = page.locator(f"{TREND_CHART} .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + x, box["y"] + y, steps=2)
    expect(page.locator(".hoverlayer .hovertext").first).to_be_attached()
    page.mouse.click(box["x"] + x, box["y"] + y)
    page.wait_for_url("**/sensor?*")
    return dict(parse_qsl(urlsplit(page.url).query))


def test_fault_is_shown_under_its_own_bearing_only(page):
    page.goto("/machine?machine=fan-3")
    expect(page.locator(".breadcrumbs")).to_contain_text("Kiln exhaust fan")
    expect(page.locator(".drivetrain")).to_contain_text("Bearing outboard: A defect")
    fan = page.locator("[data-component=fan]")
    expect(fan.locator("[data-part=outboard]")).to_contain_text("outer race")
    expect(fan.locator("[data-part=outboard] .badge")).not_to_have_text("OK")
    for part in ("inboard", "DE", "blade pass"):
        expect(page.locator(f"[data-part='{part}'] .badge")).to_have_text("OK")
    expect(page.locator("[data-component=motor] h2")).to_have_text("Motor OK")
    expect(fan).to_contain_text("1,066 rpm")


def test_component_trend_has_the_limits_of_its_indicator(page):
    page.goto("/machine?machine=fan-3")
    fan = "[data-component=fan]"
    expect(page.locator(f"{fan} select")).to_have_value("fan_outboard_bpfo")
    ((sensor, values),) = evaluate_chart(
        page,
        fan,
        "plot.data.filter(line => line.visible === true).map(line => [line.name, line.y])",
    )
    limits = read_limits(page, fan)
    assert sensor == "fan-ob"
    assert min(values[:30]) < limits["baseline"] < max(values[:34]) < limits["watch"] < values[-1]

    page.locator("[data-part=inboard]").get_by_role("button", name="Inner race").click()
    page.reload()
    expect(page.locator(f"{fan} select")).to_have_value("fan_inboard_bpfi")
    band_limits = read_limits(page, "[data-component='']")
    assert (band_limits["watch"], band_limits["alarm"]) == (30, 60)


@pytest.mark.parametrize("sensor", VELOCITY_BY_SENSOR)
def test_click_opens_the_sensor_of_the_clicked_line(page, start_time, sensor):
    page.goto("/machine?machine=plain&metric2=velocity_rms")
    query = click_chart(page, start_time + 12 * HOUR, VELOCITY_BY_SENSOR[sensor])
    nearest_time = start_time + {"high": 12 * HOUR, "low": 9 * HOUR + 20 * MINUTE}[sensor]
    assert (query["sensor"], parse_time(query["at"])) == (sensor, nearest_time)


def test_click_on_a_temperature_opens_the_temperature(page, start_time):
    page.goto("/machine?machine=plain&metric2=temperature&period=7d")
    query = click_chart(page, start_time + 9 * HOUR, 42.54)
    assert (query["sensor"], query["period"]) == ("low", "7d")
    assert set(evaluate_chart(page, ".trend", "plot.data[0].y")) == {42.54}


def test_click_on_a_defect_indicator_opens_its_envelope(page, start_time):
    page.goto("/machine?machine=fan-3&metric2=fan_outboard_bpfo")
    value = evaluate_chart(page, TREND_CHART, "plot.data[0].y[37]")
    query = click_chart(page, start_time + 37 * HOUR, value)
    assert {"sensor": "fan-ob", "view": "envelope", "component": "fan"}.items() <= query.items()


def test_note_without_an_alarm_and_repair_are_marked_for_another_user(page, chromium, console):
    page.goto("/machine?machine=plain")
    expect(page.locator("[data-component]")).to_have_count(0)
    submit_action(page, "Add a work order or a note", "Save", note=MARKUP_NAME)
    expect_confirmation(page)
    expect(page.locator(f"{TREND_CHART} .annotation-text")).to_have_text("Note")
    submit_action(page, "Record a repair", "Record the repair", work_order="WO-5")
    expect(page.locator("#events")).to_contain_text("WO-5")
    with open_page(chromium, console, "viewer") as other_page:
        other_page.goto("/machine?machine=plain")
        expect(other_page.locator("#events")).to_contain_text(MARKUP_NAME)
        wait_for_charts(other_page)
        other_page.locator(TREND_CHART).get_by_text("Repair +1").hover(force=True)
        for text in ("Repair by planner: work order WO-5", "Note by planner: <img"):
            expect(other_page.locator(".hovertext", has_text=text)).to_be_attached()
        assert other_page.evaluate("window.ran") is None


def test_us_units_apply_to_levels_trends_limits_and_downloads(chromium, console):
    console.users.set_unit_system("viewer", "us")
    with open_page(chromium, console, "viewer") as page:
        page.goto("/machine?machine=plain&metric=temperature")
        expect(page.locator("tr", has_text="low")).to_contain_text("0.1 in/s RMS 109 °F")
        assert evaluate_chart(page, TREND_CHART, "plot.data[1].y[0]") == pytest.approx(0.1)
        assert read_limits(page, TREND_CHART) == pytest.approx({"watch": 0.5, "alarm": 1})
        labels = evaluate_chart(
            page, "[data-trend=metric]", "plot.layout.shapes.map(line => line.label?.text)"
        )
        assert {"default watch 176", "default alarm 203", "baseline watch 154 (high)"} <= {*labels}
        with page.expect_download() as download:
            page.locator(f"{TREND_CHART} .download").click()
        assert download.value.path().read_text().endswith('"low",0.1,in/s RMS\n')
        page.goto("/machine?machine=fan-3")
        assert "mm/s" not in page.locator("main").text_content()
    console.users.set_unit_system("viewer", None)


def test_machine_that_has_never_sent_takes_notes_and_no_other_event(page, console, judder):
    page.goto("/machine?machine=planned")
    expect(page.locator("#action-forms details")).to_have_count(1)
    submit_action(page, "Add a work order or a note", "Save", note="sensor ordered")
    expect_confirmation(page)
    judder("event", "planned", "note", "--note", "cable\nlaid", env=console.site.env)
    for machine, kind, status_code in (
        ("planned", "repaired", 400),
        ("unlisted", "note", 400),
        ("fan-3", "note", 200),
    ):
        event = {"machine": machine, "event": kind, "note": "inspected"}
        response = console.request("/api/events", "planner", "POST", json=event)
        assert response.status_code == status_code

    def read_notes():
        events = query_events(console.site.influx, 0)
        events = [item for item in events if item.note]
        notes = sorted(
            (item.note, bool(item.episode)) for item in events if item.machine != "plain"
        )
        return ("inspected", True) in notes and len(notes) >= 3 and notes

    expected = [("cable laid", False), ("inspected", True), ("sensor ordered", False)]
    assert console.site.wait_until(read_notes, "the notes") == expected
    page.reload()
    expect(page.locator("#events li")).to_have_count(2)
    expect(page.locator("#summary")).to_contain_text("never sent")


def test_saving_one_form_keeps_the_text_of_another(page):
    page.goto("/alarm?machine=fan-3")
    page.locator("summary", has_text="Close: repaired").click()
    finding = page.locator("[data-event=repaired] [name=finding]")
    finding.fill("typed, and not yet sent")
    submit_action(page, "Add a work order or a note", "Save", work_order="  ")
    expect(page.locator("details[open] .error")).to_contain_text("needs a note")
    submit_action(page, "Add a work order or a note", "Save", work_order=" WO-9 ")
    expect_confirmation(page)
    expect(page.locator("#alarm-status .user-text")).to_have_js_property("textContent", "WO-9")
    expect(page.locator("[data-event=note] [name=work_order]")).to_have_value("")
    expect(finding).to_have_value("typed, and not yet sent")
