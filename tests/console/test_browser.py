"""Tests each page, action and role of the console in Chromium."""

import csv
import re
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from judder.notifier.alarm_notices import AlarmNotices
from judder.notifier.message import NotificationMessage
from judder.pipeline.extract.samples import get_samples
from judder.records.alarm import decode_alarm
from judder.records.overall_values import OverallValues
from judder.records.times import DAY, HOUR, format_time, parse_time
from judder.simulation import Sampling
from judder.simulation.faults import Fault
from judder.simulation.milling import MillingMachine
from tests.support.console import (
    FAULT_ONSET,
    HISTORY_DURATION,
    MARKUP_NAME,
    PASSWORD,
    PLANT,
    log_in,
    open_page,
    wait_for_charts,
)
from tests.support.console_pages import (
    click_at,
    click_chart_button,
    evaluate_plot,
    expect_confirmation,
    follow_link,
    get_query_parameter,
    locate_job,
    locate_plot_point,
    refresh_page,
    submit_action,
)

WORN_SENSOR_PATH = "/sensor?machine=worn&sensor=de"
PAGE_PATHS = [
    "/",
    "/alarm?machine=worn",
    "/machines",
    "/machine?machine=worn",
    WORN_SENSOR_PATH,
    "/blind-spots",
    "/report",
    "/account",
]
BPFO_HZ = 3.585 * 2970 / 60


@pytest.fixture(scope="module", autouse=True)
def plant(console):
    """The scored machines by name, and under "chunks" their chunks by (machine, sensor, time)."""
    names = ("acked", "snoozed", "repaired", "false", "relearned", "retired", "raced")
    machines = {name: console.build_damaged_machine(name) for name in names}
    machines |= {
        "worn": console.build_damaged_machine("worn", sensors=("de", "nde")),
        "markup": console.build_damaged_machine(MARKUP_NAME, sensors=(MARKUP_NAME, "=1+1")),
        "failing": console.build_damaged_machine("failing", 1.5),
        "healthy": console.build_machine("healthy"),
        "flat": console.build_machine("flat", Fault("flat", begins=3 * DAY)),
    }
    chunks = console.score(*machines.values(), plant=PLANT)
    console.site.wait_until(
        lambda: len(console.get_json("/api/alarms", open="true")) == 10, "alarms"
    )
    return machines | {
        "chunks": {(chunk.machine, chunk.sensor, chunk.time): chunk for chunk in chunks}
    }


def test_work_list_is_ranked_described_and_searchable(page):
    assert page.locator(".alarm-card h3").all_inner_texts()[:2] == ["failing", "Cooling water pump"]
    expect(locate_job(page, "failing")).to_contain_text("Act now")
    worn_card = locate_job(page, "Cooling water pump")
    for text in ("Alarm", "outer race", "high criticality", "Vibration", "replace the bearing"):
        expect(worn_card).to_contain_text(text)
    expect(worn_card.locator("time")).to_have_text(re.compile(r"\d\d:30 GMT\+5:30$"))
    page.get_by_role("searchbox").fill("NORTH water")
    page.keyboard.press("Enter")
    expect(page.locator(".alarm-card")).to_have_count(1)


def test_notification_link_opens_alarm_after_login(chromium, console):
    notices = AlarmNotices()
    for record in console.site.read("alarms"):
        notices.add_change(decode_alarm(record.value), 0)
    (notice,) = (notice for notice, _ in notices if notice.machine == MARKUP_NAME)
    message = NotificationMessage([notice], "off", console.url)
    link = message.to_payload()[0]["console_link"]
    assert link in message.format_body(10_000)
    with open_page(chromium, console, None) as page:
        assert page.goto(link).status == 401
        log_in(page, "planner", "a wrong password")
        expect(page.get_by_role("alert")).to_contain_text("password")
        log_in(page, "Planner")
        expect(page.locator("#alarm-details")).to_contain_text("outer race")
        assert get_query_parameter(page, "machine") == MARKUP_NAME


def test_alarm_is_acknowledged_by_keyboard_and_gets_work_order(page, console):
    locate_job(page, "acked").get_by_role("link").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(locate_job(page, "acked")).to_contain_text("Acknowledged by planner")
    follow_link(locate_job(page, "acked").get_by_role("link"))
    submit_action(page, "Add a work order", "Save", work_order="WO-7", note="bearing ordered")
    expect_confirmation(page)
    expect(page.locator(".timeline")).to_contain_text("bearing ordered")
    console.wait_for_alarm(
        "acked", lambda alarm: [event["pending"] for event in alarm["events"]] == [False] * 2
    )
    alarm = console.get_newest_alarm("acked")
    assert (alarm["open"], alarm["acknowledged"], alarm["work_order"]) == (True, True, "WO-7")
    assert alarm["changes"][-1]["change"] == "acknowledged"


def test_snooze_uses_local_time_and_ends_manually_or_on_escalation(page, console, plant):
    day = format_time(console.start_time + HISTORY_DURATION + 3 * DAY)[:10]

    def snooze():
        page.goto("/alarm?machine=snoozed")
        submit_action(page, "Snooze", "Snooze", until=f"{day}T12:00")
        expect_confirmation(page)
        page.goto("/")
        expect(page.locator("#snoozed")).to_contain_text("12:00 GMT+5:30 by planner")

    snooze()
    assert console.get_newest_alarm("snoozed")["snoozed_until"] == f"{day}T06:30:00Z"
    page.get_by_role("button", name="End the snooze").click()
    expect(page.locator("#snoozed")).to_have_count(0)
    snooze()
    console.score_next_hours(plant["snoozed"], Fault("outer_race", 1.5))
    expect(locate_job(page, "snoozed")).to_contain_text("Got worse while snoozed")  # with no reload
    expect(page.locator("#snoozed")).to_have_count(0)


def test_repair_closes_alarm_and_compares_before_and_after(page, console, plant):
    page.goto("/alarm?machine=repaired")
    submit_action(
        page, "Close: repaired", "Record the repair", work_order="WO-8", finding="race spalled"
    )
    expect_confirmation(page)
    console.wait_for_alarm("repaired", lambda alarm: alarm["outcome"] == "repaired")
    expect(page.locator("#repair")).to_contain_text("Has not run yet")
    console.score_next_hours(plant["repaired"])

    def reload_rms_cells():
        page.reload()
        cells = page.locator("#repair tr", has_text="Overall level").locator("td").all_inner_texts()
        return cells if cells[1] != "–" else None

    cells = console.site.wait_until(reload_rms_cells, "the level after the repair")
    assert float(cells[0]) == pytest.approx(0.23, abs=0.03)
    assert float(cells[1]) == pytest.approx(0.11, abs=0.03)
    assert page.locator("#repair .badge").all_inner_texts() == ["Alarm", "OK"]
    page.get_by_role("link", name="Compare the spectra").click()
    page.wait_for_url("**/sensor?*")
    before, after = evaluate_plot(page, "plot.data.map(trace => Math.max(...trace.y))")
    assert before > 10 * after
    _, hertz, *_, change = page.locator("#cursor-table tbody tr").first.locator("td").all()
    assert float(hertz.inner_text()) == pytest.approx(BPFO_HZ, rel=0.02)
    assert float(change.inner_text().replace("−", "-").split()[0]) < -20

    page.goto("/")
    expect(page.locator("#closed")).to_contain_text("Repaired by planner")
    page.goto("/report")
    for text in ("outer race", "WO-8", "race spalled"):
        expect(page.locator("#repaired")).to_contain_text(text)


def test_false_alarm_is_closed_and_reported(page, console, judder, tmp_path):
    page.goto("/alarm?machine=false")
    submit_action(page, "Close: false alarm", "Close as a false alarm", finding="a new product")
    expect_confirmation(page)
    console.wait_for_alarm("false", lambda alarm: alarm["outcome"] == "false-alarm")
    judder("report", "--since", "2d", "--out", "report.html", env=console.site.env)
    with page.context.browser.new_page(timezone_id="Asia/Kolkata", locale="en-GB") as file:
        file.goto((tmp_path / "report.html").as_uri())
        expect(file.locator("#false")).to_contain_text("a new product")
        expect(file.locator("#unwatched")).to_contain_text("Faulty sensor")
        expect(file.locator("#open")).to_contain_text("Cooling water pump")
        expect(file.locator("time").first).to_contain_text("GMT+5:30")
        assert file.evaluate("window.ran") is None
    page.goto("/report?since=1h")
    expect(page.locator("#false")).to_contain_text("a new product")
    expect(page.locator("#raised")).not_to_contain_text("Cooling water pump")
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation", name="Pages")).to_be_hidden()
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("machine", "title", "button", "outcome"),
    [
        ("relearned", "Learn a new baseline", "Start a new baseline", "relearn"),
        ("retired", "Retire", "Retire", "retire"),
    ],
)
def test_machine_is_relearned_or_retired(page, console, machine, title, button, outcome):
    page.goto(f"/machine?machine={machine}")
    submit_action(page, title, button, note="replaced")
    expect(page.locator("#events")).to_contain_text("replaced")
    console.wait_for_alarm(machine, lambda alarm: alarm["outcome"] == outcome)

    def is_listed():
        return machine in [item["machine"] for item in console.get_json("/api/machines")]

    # The alarm log is written before the machine's status.
    console.site.wait_until(lambda: is_listed() == (outcome == "relearn"), "the list of machines")


def test_tool_change_clears_wear_alarm(page, console):
    sampling = Sampling(None, ("spindle",), start=console.start_time + HISTORY_DURATION)
    mill = MillingMachine("mill", tools=(("T1", 20),), sampling=sampling, sends_cut_names=True)
    console.site.publish(list(mill.records(19)))
    console.wait_for_alarm("mill", lambda alarm: alarm["open"])
    console.site.wait_until(lambda: console.get_newest_alarm("mill")["condition"] == "alarm")
    page.goto("/alarm?machine=mill")
    expect(page.locator("#alarm-details")).to_contain_text("Tool wear")
    submit_action(page, "Tool changed", "Record the tool change")
    console.wait_for_alarm("mill", lambda alarm: alarm["outcome"] == "tool-changed")


def test_acknowledgement_is_rejected_after_unseen_escalation(page, console, plant):
    page.goto("/alarm?machine=raced")
    page.locator("details[open] [name=note]").fill("only a little rough")
    console.score_next_hours(plant["raced"], Fault("outer_race", 1.5))
    console.wait_for_alarm("raced", lambda alarm: alarm["urgent"])
    submit_action(page, "Acknowledge", "Acknowledge")
    expect(page.locator("details[open] .error")).to_contain_text("has got worse")
    expect(page.locator("details[open] [name=note]")).to_have_value("only a little rough")
    assert console.get_newest_alarm("raced")["events"] == []
    expect(page.locator("#history")).to_contain_text("Got worse: urgent")


def test_alarm_closed_by_another_user_is_not_closed_again(page, console):
    console.score(console.build_damaged_machine("twice"))
    console.wait_for_alarm("twice", lambda alarm: alarm["condition"] == "alarm")
    page.goto("/alarm?machine=twice")
    page.locator("details[open] [name=note]").fill("the form is now in use")
    repair = {"machine": "twice", "event": "repaired"}
    assert console.request("/api/events", "planner", "POST", json=repair).ok
    submit_action(page, "Close: false alarm", "Close as a false alarm")
    expect(page.locator("details[open] .error")).to_contain_text("closed meanwhile")
    assert [event["event"] for event in console.get_newest_alarm("twice")["events"]] == ["repaired"]


def test_delayed_action_error_survives_page_refresh(page):
    def force_refresh():
        page.locator("#last-updated").evaluate("footer => footer.append('old')")
        refresh_page(page)
        expect(page.locator("#last-updated")).not_to_contain_text("old")

    pending_routes = []
    page.route("**/api/events*", lambda route: pending_routes.append(route))
    with page.expect_request("**/api/events*"):
        locate_job(page, "failing").get_by_role("button", name="Acknowledge").click()
    force_refresh()
    pending_routes[0].fulfill(status=503, json={"error": "Kafka is unreachable."})
    force_refresh()
    expect(locate_job(page, "failing").locator(".error")).to_have_text(
        "Not confirmed: Kafka is unreachable."
    )


def test_machine_and_blind_spot_pages_list_machines(page):
    page.get_by_role("link", name="Machines", exact=True).click()
    expect(page.locator("tr", has_text="healthy")).to_contain_text("OK")
    page.get_by_role("link", name=re.compile("^Sensor fault")).click()
    expect(page.locator("tr", has_text="flat")).to_contain_text("Sensor fault")
    expect(page.locator("tr", has_text="healthy")).to_have_count(0)
    page.get_by_role("link", name="Blind spots", exact=True).click()
    expect(page.locator("tr", has_text="flat")).to_contain_text("Faulty sensor: de")


def test_clicking_trend_point_opens_its_waveform(page, console, plant):
    at = console.start_time + 3 * DAY + 7 * HOUR
    start, end = format_time(at - 9 * HOUR), format_time(at + 9 * HOUR)
    page.goto(f"/machine?machine=healthy&from={start}&to={end}")
    local_time = format_time(at + 11 * HOUR // 2)[:19]
    click_at(page, locate_plot_point(page, local_time, selector=".trend"))
    page.wait_for_url("**/sensor?*")
    wait_for_charts(page)
    click_chart_button(page, "Waveform")
    assert parse_time(get_query_parameter(page, "at")) == at
    samples = get_samples(plant["chunks"]["healthy", "de", at])
    assert evaluate_plot(page, "Math.max(...plot.data[0].y)") == pytest.approx(
        samples.max(), rel=1e-3
    )
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this view").click()
    table = np.loadtxt(download.value.path(), delimiter=",", skiprows=1)
    assert table[:, 1] == pytest.approx(samples, abs=1e-4)


def test_alarm_links_to_spectrum_compared_with_baseline(page):
    page.goto("/alarm?machine=worn")
    page.get_by_role("link", name="See the spectrum").click()
    page.wait_for_url("**/sensor?*")
    assert evaluate_plot(page, "plot.data[0].name").startswith("Baseline")
    assert {"6205 BPFO", "6205 BPFI", "1×", "H2"} <= {
        *evaluate_plot(page, "plot.layout.annotations.map(a => a.text)")
    }
    hertz, order, _, name = (
        page.locator("#peak-table tbody tr").first.locator("td").all_inner_texts()
    )
    assert (float(hertz), name) == (pytest.approx(BPFO_HZ, rel=0.02), "6205 BPFO")
    assert float(order) == pytest.approx(3.585, rel=0.02)
    level_change = page.locator("#cursor-table tbody tr").first.locator("td").last.inner_text()
    assert float(level_change.removesuffix(" dB")) > 15


def test_spectrum_marks_all_components_or_one_by_name(page):
    def list_labels():
        return {*evaluate_plot(page, "plot.layout.annotations.map(a => a.text)")}

    page.goto("/sensor?machine=healthy&sensor=de&quantity=velocity")
    assert {"motor 1×", "motor 2×line", "roll 1×"} <= list_labels()
    click_chart_button(page, "motor")
    assert list_labels() == {"motor 1×", "motor 2×line"}
    assert get_query_parameter(page, "component") == "motor"


def test_url_reproduces_zoom_and_cursor(page):
    page.goto(f"{WORN_SENSOR_PATH}&view=envelope")
    for action, x in ((page.mouse.down, 100), (page.mouse.up, 400)):
        page.mouse.move(*locate_plot_point(page, x), steps=4)
        action()
    page.wait_for_url("**high=*")
    assert evaluate_plot(page, "plot.layout.xaxis.range") == pytest.approx([100, 400], abs=3)
    click_at(
        page, locate_plot_point(page, float(page.locator("#peak-table button").first.inner_text()))
    )
    page.wait_for_url("**x=*")
    wait_for_charts(page)
    assert float(get_query_parameter(page, "x")) == pytest.approx(BPFO_HZ, rel=0.02)
    click_chart_button(page, "Sidebands")
    click_chart_button(page, "Orders")
    click_chart_button(page, "dB")
    orders = [
        float(text) for text in page.locator("#cursor-table td:nth-child(3)").all_inner_texts()
    ]
    assert np.diff(orders) == pytest.approx(1, abs=0.01)
    page.locator("#signal-chart .plot").press("+")
    page.locator("#previous-window").click()
    view_expression = (
        "[plot.layout.xaxis.range, plot.data[0].y, plot.layout.shapes.map(shape => shape.x0)]"
    )
    view = evaluate_plot(page, view_expression)
    assert view[0] == pytest.approx([3.57 - 1.5, 3.57 + 1.5], abs=0.15)

    other_page = page.context.new_page()
    other_page.goto(page.url)
    assert evaluate_plot(other_page, view_expression) == view


def test_velocity_peak_matches_row_and_windows_can_be_compared(page, console):
    at = console.start_time + 4 * DAY
    (row,) = console.site.query(
        "SELECT order_1 FROM health WHERE machine = 'healthy' AND time = $at", {"at": at}
    )
    page.goto(f"/sensor?machine=healthy&sensor=de&at={format_time(at)}")
    wait_for_charts(page)
    click_chart_button(page, "Velocity")
    cells = page.locator("#peak-table tbody tr").first.locator("td").all_inner_texts()
    assert (float(cells[2]), cells[3]) == (pytest.approx(row["order_1"], rel=0.04), "motor 1×")
    page.get_by_label("Compare with").select_option(index=3)
    assert evaluate_plot(page, "plot.data.length") == 2


def test_waterfall_shows_fault_onset_and_opens_clicked_window(page, console):
    page.goto(f"{WORN_SENSOR_PATH}&view=envelope")
    wait_for_charts(page)
    click_chart_button(page, "Waterfall")
    rows = evaluate_plot(
        page, "plot.data.map(trace => [trace.meta, Math.max(...trace.customdata)])"
    )
    onset_time = console.start_time + FAULT_ONSET
    healthy_peaks = [peak for time, peak in rows if parse_time(time) < onset_time]
    faulty_peaks = [peak for time, peak in rows if parse_time(time) >= onset_time]
    assert min(faulty_peaks) > 5 * max(healthy_peaks)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this view").click()
    with download.value.path().open() as file:
        assert len({row["time"] for row in csv.DictReader(file)}) == len(rows)
    height_fraction = 1 - evaluate_plot(page, "0.3 / (plot.layout.yaxis.range[1] + 0.3)")
    click_at(page, locate_plot_point(page, 500, height_fraction - 0.005))
    page.wait_for_url("**view=envelope*")
    assert get_query_parameter(page, "at") == min(time for time, _ in rows)


def test_overall_values_sensor_has_trends_and_no_waveform(page, console):
    times = range(console.start_time, console.start_time + DAY, HOUR)
    console.site.publish(OverallValues("wireless", "de", time, velocity_rms=1.5) for time in times)
    console.site.wait_until(lambda: "wireless" in console.request("/api/machines").text)
    page.goto("/sensor?machine=wireless&sensor=de")
    expect(page.locator("main")).to_contain_text("sends only overall values")
    assert set(evaluate_plot(page, "plot.data[0].y", ".trend")) == {1.5}


def test_user_text_is_escaped(page, console):
    name = quote(MARKUP_NAME, "")
    page.goto(f"/alarm?machine={name}")
    submit_action(page, "Acknowledge", "Acknowledge", note=MARKUP_NAME, work_order="</span><b>x")
    expect_confirmation(page)
    expect(page.locator(".timeline")).to_contain_text(MARKUP_NAME)
    wait_for_charts(page)
    assert MARKUP_NAME in page.locator(".legendtext").all_text_contents()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").first.click()
    with download.value.path().open() as file:
        assert {row["sensor"] for row in csv.DictReader(file)} == {MARKUP_NAME, "'=1+1"}
    for path in (
        "/",
        "/report",
        f"/machine?machine={name}",
        f"/sensor?machine={name}&sensor={name}",
    ):
        page.goto(path)
        wait_for_charts(page)
        expect(page.locator("main")).to_contain_text("<script>window.ran=1</script>")
        assert page.locator("main img, main script").count() == 0
    assert evaluate_plot(page, "plot.data[0].y.length") > 100


def test_viewer_sees_every_page_on_phone_and_cannot_act(chromium, console):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
    with open_page(chromium, console, "viewer", **phone) as page:
        for path in PAGE_PATHS:
            assert page.goto(path).status == 200
            wait_for_charts(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
            assert page.locator("form[data-event]").count() == 0
            assert all(page.locator(".badge").all_inner_texts())
        csrf = page.locator("meta[name=csrf]").get_attribute("content")
        event = {"machine": "worn", "event": "ack"}
        assert (
            page.request.post("/api/events", data=event, headers={"x-csrf-token": csrf}).status
            == 403
        )


def test_gateway_role_is_denied_every_page(chromium, console):
    login = {"Authorization": f"Bearer {console.tokens['gateway']}"}
    with open_page(chromium, console, None, extra_http_headers=login) as page:
        for path in PAGE_PATHS:
            assert page.goto(path).status == 403
            expect(page.locator("main")).to_contain_text("got gateway")


def test_password_change_ends_other_sessions(chromium, console):
    console.users.add_login("second", "planner", PASSWORD)
    with (
        open_page(chromium, console, "second") as page,
        open_page(chromium, console, "second") as other_session,
    ):
        page.get_by_role("link", name="second").click()
        for name, value in (
            ("password", PASSWORD),
            ("new", "another one"),
            ("again", "another one"),
        ):
            page.locator(f"[name={name}]").fill(value)
        page.get_by_role("button", name="Change it").click()
        expect(page.locator("form .success")).to_contain_text("Changed")
        expect(other_session.locator("#connection-error")).to_contain_text("Your session has ended")
        page.get_by_role("button", name="Log out").click()
        page.wait_for_url("**/login")
        assert page.goto("/").status == 401
        log_in(page, "second", "another one")
        expect(page.locator("h1")).to_have_text("Work list")
