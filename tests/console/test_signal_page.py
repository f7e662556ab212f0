"""The signal page in Chromium and through its API, on stored windows with known spectra."""

import csv
import re
import threading
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
import uvicorn
from playwright.sync_api import expect

from judder.console.app import build_app
from judder.records.times import DAY, HOUR, MINUTE, format_time, parse_time
from judder.settings import Settings
from tests.support.console import open_page, wait_for_charts
from tests.support.console_pages import (
    click_at,
    click_chart_button,
    evaluate_plot,
    get_query_parameter,
    locate_plot_point,
)
from tests.support.inputs.known_spectra import (
    BEARING,
    BPFO_ORDER,
    build_chunk,
    synthesize_impacts,
    synthesize_shaft,
    synthesize_tones,
)
from tests.support.servers import reserve_ports
from tests.support.spectra import convert_to_spectrum

PLANT = f"""
[machines.pump]
rpm = 2970
{BEARING}
[machines.repaired]
rpm = 2970
{BEARING}
[machines.wireless]
rpm = 2970
{BEARING}
[machines.fan]
rpm = [1000, 2000]
"""
START = (time.time_ns() // DAY - 6) * DAY + HOUR  # the first window of a day is archived
DAYS = [format_time(START + index * DAY) for index in range(6)]
FAN_SPEEDS = (1200, 1500, 1800)
PUMP_PATH = "/sensor?machine=pump&sensor=de&quantity=velocity"
FAN_PATH = "/sensor?machine=fan&sensor=de&quantity=velocity"


@pytest.fixture(scope="module", autouse=True)
def stored_windows(console):
    """Score a window a day. The fan's last running window is not archived, and then it stops."""
    defect = synthesize_impacts(BPFO_ORDER * 49.25, 1.0)
    signals = {
        "pump": [synthesize_shaft(2955), synthesize_shaft(2975, seed=1)],
        "repaired": [
            synthesize_shaft(2955) + defect,
            synthesize_shaft(2955, seed=1) + defect / 100,
        ],
        "roll": [synthesize_tones({4: 4.0})],
    }
    chunks = [
        build_chunk(samples, START + day * DAY, machine)
        for machine, windows in signals.items()
        for day, samples in enumerate(windows)
    ]
    fan_speeds = dict(zip((0, 24, 48, 49, 50, 80), (*FAN_SPEEDS, 1800, 0, 0), strict=True))
    for hours, rpm in fan_speeds.items():
        samples = synthesize_shaft(rpm, sample_count=16_384, seed=hours)
        chunks.append(build_chunk(samples, START + hours * HOUR, "fan", rpm=rpm))
    for hours, rpm, velocity in ((0, 2955, 2.0), (24, 2975, 2.0), (25, 2975, 2.0), (26, 2975, 1.6)):
        samples = synthesize_shaft(rpm, (velocity, 1.0), seed=hours)
        chunk = build_chunk(samples, START + hours * HOUR, "wireless")
        chunks.append(convert_to_spectrum(chunk, 16_384, unit="mm/s", max_frequency=1000))
        chunks.append(convert_to_spectrum(chunk, 4096))
    console.site.apply_plant(PLANT)
    console.site.publish(chunks)
    console.site.wait_for_rows(len(chunks) - 4)  # the spectra of one time share a row
    query = "SELECT parts FROM waveform WHERE machine = 'fan' AND state = 'idle'"
    console.site.wait_until(lambda: console.site.query(query), "the archive")
    console.site.wait_until(
        lambda: get_chart(console, "pump")["readings"]["markers"], "the plant file"
    )


@pytest.fixture(scope="module")
def engineer_context(chromium, console):
    """One context for all tests, since a new context compiles Plotly again."""
    with open_page(chromium, console, "engineer") as page:
        page.close()
        yield page.context


@pytest.fixture
def page(engineer_context):
    with engineer_context.new_page() as page:
        yield page
        page.unroute_all(behavior="ignoreErrors")


def get_chart(console, machine, **parameters):
    return console.get_json("/api/signal", machine=machine, sensor="de", **parameters)


def open_chart(page, path):
    page.goto(path)
    wait_for_charts(page)


def locate_field(page, key):
    return page.locator(f"input[data-key={key}]")


def enter_value(page, key, text):
    locate_field(page, key).fill(text)
    locate_field(page, key).press("Enter")
    wait_for_charts(page)


def read_fields(page, *keys):
    return [float(locate_field(page, key).input_value()) for key in keys]


def read_cursor_row(page, index=0):
    return page.locator("#cursor-table tbody tr").nth(index).locator("td").all_inner_texts()


def parse_reading(text):
    return float(text.replace("−", "-").removesuffix(" dB"))


def download_rows(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this view").click()
    with download.value.path().open() as file:
        return list(csv.reader(file))


def test_windows_at_two_speeds_are_compared_each_at_its_own_speed(page):
    open_chart(page, f"{PUMP_PATH}&at={DAYS[0]}&compare={DAYS[1]}")
    click_chart_button(page, "1×")
    assert [read_cursor_row(page, index)[-1] for index in (0, 1)] == ["0.0 dB"] * 2
    expect(page.locator("#signal-description")).to_contain_text("2955 rpm")
    expect(page.locator("#reference-description")).to_contain_text("2975 rpm")


def test_entered_speed_applies_only_to_its_own_window(page):
    open_chart(page, f"{PUMP_PATH}&at={DAYS[0]}&rpm=1000")  # a link from Judder 0.2.0
    expect(page.locator("#signal-description")).to_contain_text("1000 rpm, as entered")
    enter_value(page, "rpm", "1477.5")
    page.get_by_label("Compare with").select_option(DAYS[1])
    expect(page.locator("#reference-description")).to_contain_text("2975 rpm, measured")
    page.locator("#next-window").click()
    expect(page.locator("#signal-description")).to_contain_text("2975 rpm, measured")
    expect(locate_field(page, "rpm")).to_have_value("")
    page.get_by_label("Compare with").select_option(DAYS[0])
    expect(page.locator("#reference-description")).to_contain_text("1477.5 rpm, as entered")
    click_chart_button(page, "Orders")
    click_chart_button(page, "Waterfall")
    peak_orders = evaluate_plot(
        page, "plot.data.map(row => row.x[row.y.indexOf(Math.max(...row.y))])"
    )
    assert peak_orders == pytest.approx([1, 2], abs=0.01)


def test_velocity_of_a_4_hz_shaft_is_shown_with_the_cutoff(page):
    open_chart(page, "/sensor?machine=roll&sensor=de&quantity=velocity")
    hertz, _, amplitude, _ = page.locator("#peak-table tbody tr").first.locator("td").all()
    readings = float(hertz.inner_text()), float(amplitude.inner_text())
    assert readings == pytest.approx((4, 4), rel=0.01)
    expect(page.locator("#signal-description")).to_contain_text("nothing below 1 Hz")


def test_stopped_machine_shows_its_last_running_window(console):
    chart = get_chart(console, "fan", compare="baseline")
    assert parse_time(chart["url_changes"]["at"]) == START + 49 * HOUR
    assert "last running" in chart["notes"][0]
    stopped = get_chart(console, "fan", at=format_time(START + 80 * HOUR), axis="orders")
    assert "stopped" in stopped["notes"][0]
    assert (stopped["x_unit"], stopped["readings"]["markers"]) == ("Hz", [])


def test_waterfall_in_orders_has_each_running_window_at_its_own_speed(console):
    chart = get_chart(console, "fan", view="waterfall", axis="orders", quantity="velocity")
    assert {round(curve["rpm"]) for curve in chart["curves"]} == set(FAN_SPEEDS)
    for curve in chart["curves"]:
        assert curve["x"][curve["y"].index(max(curve["y"]))] == pytest.approx(1, abs=0.02)
    assert "not running" in chart["notes"][0]


def test_comparison_after_a_repair_reads_the_defect_line(page):
    query = f"at={DAYS[1]}&compare={DAYS[0]}&view=envelope&fault=outer_race"
    open_chart(page, f"/sensor?machine=repaired&sensor=de&{query}")
    _, _, order, *_, change = read_cursor_row(page)
    assert float(order) == pytest.approx(BPFO_ORDER, abs=0.002)
    assert parse_reading(change) == pytest.approx(-40, abs=1.5)


def test_link_to_a_window_that_is_not_stored_says_so_to_every_reader(page):
    at, compare = format_time(START + 5 * HOUR), format_time(START + 21 * HOUR)
    open_chart(page, f"{PUMP_PATH}&at={at}&compare={compare}")
    for text in ("requested window is not stored", "5 h earlier", "compared window", "3 h later"):
        expect(page.locator("#signal-chart .note")).to_contain_text(text)
    assert [get_query_parameter(page, key) for key in ("at", "compare")] == [at, compare]
    expect(page.locator("#window-select")).to_have_value(DAYS[0])


def test_link_opened_days_later_has_the_same_period_or_offers_it(page):
    def open_as_old_link(path):
        """Open `path`, and then its link as if that had been copied an hour after day 1."""
        open_chart(page, path)
        stamp = get_query_parameter(page, "as_of")
        assert abs(parse_time(stamp) - time.time_ns()) < HOUR
        open_chart(page, page.url.replace(stamp, format_time(START + 25 * HOUR)))
        expect(page.locator("#link-note")).to_contain_text("This link is from")

    open_as_old_link(f"{FAN_PATH}&view=waterfall&period=1d")
    assert evaluate_plot(page, "plot.data.map(row => row.meta)") == [DAYS[1]]
    open_as_old_link("/machine?machine=fan&period=1d")
    link = page.get_by_role("link", name="Show the period as it was").get_attribute("href")
    period = dict(parse_qsl(urlsplit(link).query))
    assert parse_time(period["from"]) == pytest.approx(START + HOUR, abs=MINUTE)
    assert parse_time(period["to"]) == START + 25 * HOUR


def test_entered_band_applies_to_the_waterfall(page):
    def get_highest_peak():
        return evaluate_plot(page, "Math.max(...plot.data.flatMap(row => row.customdata))")

    open_chart(page, "/sensor?machine=repaired&sensor=de&view=waterfall&of=envelope")
    default_peak = get_highest_peak()
    click_chart_button(page, "Envelope")
    enter_value(page, "band_low", "5000")
    enter_value(page, "band_high", "6000")
    click_chart_button(page, "Waterfall")
    assert read_fields(page, "band_low", "band_high") == [5000, 6000]
    assert get_highest_peak() < default_peak / 10


def test_zoom_and_cursor_stay_on_their_lines_in_every_unit(page):
    open_chart(page, f"{FAN_PATH}&at={DAYS[1]}&low=25&high=200&x=50")
    click_chart_button(page, "Waveform")
    enter_value(page, "high", "0.4")
    click_chart_button(page, "Turns")
    assert read_fields(page, "high") == pytest.approx([10], rel=1e-3)
    click_chart_button(page, "Spectrum")
    assert read_fields(page, "low", "high", "x") == pytest.approx([1, 8, 2], rel=1e-3)
    page.locator("#next-window").click()  # from 1,500 to 1,800 rpm
    wait_for_charts(page)
    click_chart_button(page, "Waterfall")
    click_chart_button(page, "Hz")
    assert read_fields(page, "low", "high", "x") == pytest.approx([30, 240, 60], rel=1e-3)


def test_typing_and_a_change_of_the_axis_survive_a_slow_response(page):
    pending_routes = []
    page.route("**/api/signal?*", lambda route: pending_routes.append(route))
    with page.expect_request("**/api/signal?*"):
        page.goto(f"{FAN_PATH}&at={DAYS[1]}&x=50")
    with page.expect_request("**/api/signal?*axis=orders*"):
        page.get_by_role("button", name="Orders").click()
    locate_field(page, "high").press_sequentially("1")
    for route in pending_routes:
        route.continue_()
    wait_for_charts(page)
    page.unroute_all()
    page.keyboard.type("5")
    page.keyboard.press("Enter")
    assert evaluate_plot(page, "plot.layout.xaxis.range") == pytest.approx([0, 15])
    assert read_fields(page, "x") == pytest.approx([2], rel=1e-3)


def test_back_returns_from_a_window_to_its_waterfall(page):
    open_chart(page, f"{FAN_PATH}&view=waterfall&high=300")
    height_fraction = 1 - evaluate_plot(page, "0.3 / (plot.layout.yaxis.range[1] + 0.3)")
    click_at(page, locate_plot_point(page, 250, height_fraction - 0.005))
    page.wait_for_url("**view=spectrum*")
    assert (get_query_parameter(page, "at"), evaluate_plot(page, "plot.data.length")) == (
        DAYS[0],
        1,
    )
    page.go_back()
    expect(page.locator("#signal-description")).to_contain_text("archived windows")
    assert evaluate_plot(page, "plot.layout.xaxis.range") == [0, 300]


def test_download_has_the_zoom_and_the_compared_window(page):
    open_chart(page, f"{PUMP_PATH}&at={DAYS[0]}&compare={DAYS[1]}&low=40&high=60")
    header, *rows = download_rows(page)
    assert header == ["time", "frequency (Hz)", "amplitude (mm/s RMS)"]
    assert all(39.5 < float(frequency) < 60.5 for _, frequency, _ in rows)
    for window_time, rpm in zip(DAYS, (2955, 2975), strict=False):
        peak = max((row for row in rows if row[0] == window_time), key=lambda row: float(row[2]))
        assert float(peak[1]) == pytest.approx(rpm / 60, abs=0.1)


def test_dragged_band_opens_its_trial_for_an_engineer_only(page, console):
    assert "Drag out a band" not in console.request(PUMP_PATH, "planner").text
    open_chart(page, f"{PUMP_PATH}&axis=orders")
    page.route("**/settings/band?*", lambda route: route.fulfill(body="trial"))
    page.get_by_role("button", name="Drag out a band").click()
    start, end = locate_plot_point(page, 3), locate_plot_point(page, 4.5)
    for action, position in ((page.mouse.down, start), (page.mouse.up, end)):
        page.mouse.move(*position, steps=4)
        action()
    page.wait_for_url("**/settings/band?*")
    query = dict(parse_qsl(urlsplit(page.url).query))
    assert [float(query.pop(key)) for key in ("low", "high")] == pytest.approx([3, 4.5], abs=0.05)
    assert query == {"machine": "pump", "sensor": "de", "quantity": "velocity", "axis": "orders"}


def test_us_units_are_shown_and_typed_and_the_link_stays_metric(page, console):
    console.users.set_unit_system("engineer", "us")
    try:
        open_chart(page, f"{FAN_PATH}&at={DAYS[1]}")
        page.get_by_label("Cursor at (CPM)").fill("1500")
        enter_value(page, "high", "6000")
        assert evaluate_plot(page, "plot.layout.yaxis.title.text") == "in/s RMS"
        assert evaluate_plot(page, "plot.layout.xaxis.range") == pytest.approx([0, 6000])
        readings = [float(text) for text in read_cursor_row(page)[1:]]
        assert readings == pytest.approx([1500, 1, 2 / 25.4], rel=0.005)
        assert [get_query_parameter(page, key) for key in ("x", "high")] == ["25", "100"]
        assert download_rows(page)[0] == ["frequency (CPM)", "amplitude (in/s RMS)"]
    finally:
        console.users.set_unit_system("engineer", None)


def test_sensor_that_sends_only_spectra_has_every_view_that_needs_no_waveform(page, console):
    open_chart(page, f"/sensor?machine=wireless&sensor=de&compare={DAYS[0]}")
    assert page.locator("[data-key=view] button").all_inner_texts() == ["Spectrum", "Waterfall"]
    click_chart_button(page, "1×")
    readings = [parse_reading(text) for text in read_cursor_row(page)[3:]]
    assert readings == pytest.approx([1.6, 2, -1.9], rel=0.01)
    expect(page.locator("#window-select [data-temporary]")).to_have_count(1)  # it is not archived
    expect(page.locator("#reference-description")).to_contain_text(re.compile(r"295[45].*measured"))
    click_chart_button(page, "Waterfall")
    assert evaluate_plot(page, "plot.data.map(row => row.meta)")[-2:] == [DAYS[1], DAYS[0]]

    open_chart(page, "/sensor?machine=wireless&sensor=de&view=envelope&fault=outer_race")
    expect(page.locator("#streams [aria-current]")).to_contain_text("Spectra in g")
    assert evaluate_plot(page, "plot.layout.yaxis.title.text") == "g RMS"
    query = {"machine": "wireless", "sensor": "de", "stream": get_query_parameter(page, "stream")}
    assert console.request("/api/signal", params=query | {"view": "envelope"}).status_code == 400
    response = console.request("/api/waveform", params=query)
    assert (response.status_code, "only spectra" in response.text) == (404, True)


def test_chart_recovers_from_a_failed_request_without_a_reload(page):
    failure = {"status": 503, "json": {"error": "InfluxDB is down."}}
    page.route("**/api/signal?*", lambda route: route.fulfill(**failure), times=1)
    page.goto(PUMP_PATH)
    expect(page.locator("#signal-chart .note")).to_have_text("InfluxDB is down.")
    expect(page.locator("#signal-description")).to_contain_text("2975 rpm")
    expect(page.locator("#signal-chart .note")).to_be_hidden()


def test_search_that_times_out_says_so_and_gives_no_download(console, monkeypatch):
    monkeypatch.setattr("judder.services.waveforms._TOPIC_SEARCH_SECONDS", 0)
    app = build_app(Settings.from_environment(console.site.env | console.env))
    (port, *_) = reserve_ports()
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None, ws="none"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        console.site.wait_until(lambda: server.started and app.state.cache.is_kafka_available)
        session = requests.Session()
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {console.tokens['viewer']}"
        at = format_time(START + 50 * HOUR)
        url = f"http://127.0.0.1:{port}/api/signal?machine=fan&sensor=de&at={at}"
        chart = session.get(url).json()
        assert "timed out" in chart["notes"][0]
        assert (chart["is_incomplete"], chart["url_changes"]) == (True, {})
        assert session.get(f"{url}&format=csv").status_code == 503
    finally:
        server.should_exit = True
        thread.join()
