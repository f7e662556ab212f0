"""An engineer runs the plant's settings in Chromium, starting from an empty site."""

import re
import time

import pytest
from playwright.sync_api import expect

from judder.records.times import DAY, HOUR
from judder.registry.topic import Registry
from judder.simulation import ComponentFault, DrivetrainMachine, Sampling
from judder.simulation.example_drivetrains import EXAMPLE_DRIVETRAINS
from tests.support.console import MARKUP_NAME, log_in, open_page
from tests.support.console_pages import expect_after_refresh, follow_link

FAN_PATH = "/settings/machine?machine=fan-3"


@pytest.fixture
def page(chromium, console):
    with open_page(chromium, console, "engineer") as page:
        yield page


def fill_fields(scope, values):
    for label, text in values.items():
        field = scope.get_by_label(re.compile(f"^{label}")).filter(visible=True).first
        field.select_option(label=text) if field.locator("option").count() else field.fill(text)


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.click()


def add_row(scope, title, values):
    click_button(scope, f"Add a {title.lower()}")
    rows = scope.get_by_role("group", name=title, exact=True)
    row = rows.nth(rows.count() - 1)
    fill_fields(row, values)
    return row


def save_form(page, button="Save"):
    with page.expect_navigation():
        click_button(page, button)
    expect(page.locator("#saved")).to_be_visible()


def get_table(console, machine):
    return console.get_json(f"/api/plant/machines/{machine}")


def put_table(console, machine, table):
    response = console.request(f"/api/plant/machines/{machine}", "engineer", "PUT", json=table)
    assert response.ok, response.text


@pytest.fixture(scope="module")
def commissioned_fan(chromium, console):
    """Describe a fan in the browser, and score a simulation of it whose bearing fails."""
    with open_page(chromium, console, "engineer") as page:
        page.get_by_role("link", name="Settings").click()
        expect(page.locator("main")).to_contain_text("no machines yet")
        follow_link(page.get_by_role("link", name="Add a machine"))
        fill_fields(page, {"Name": "fan-3", "Label": "Kiln fan", "Speed": "1,620"})
        motor = add_row(page, "Motor", {"Poles": "4", "Inverter": "Yes"})
        add_row(motor, "Bearing", {"Bearing name": "DE", "Designation": "6205"})
        add_row(
            page, "Belt", {"Driver pulley": "180", "Driven pulley": "250", "Belt length": "1900"}
        )
        fan = add_row(page, "Fan", {"Blades": "9"})
        bearing = add_row(fan, "Bearing", {"Bearing name": "pulley side"})
        bearing.locator("summary").click()
        fill_fields(bearing, {"BPFO": "6.42", "BPFI": "8.58", "BSF": "3.4"})
        add_row(page, "Sensor", {"Sensor name": "motor", "Mounted on": "1. Motor"})
        add_row(page, "Sensor", {"Sensor name": "fan", "Mounted on": "3. Fan"})

        drawn_fan = page.locator(".drawing li").nth(2)
        expect(drawn_fan).to_contain_text(re.compile(r"1166 rpm.*pulley side.*sensor fan", re.S))
        line = page.locator("#frequencies tr", has_text="fan pulley side BPFO")
        expect(line).to_contain_text(f"{1620 / 60 * 180 / 250 * 6.42:.4g}")
        page.get_by_label("Reason for the change").fill("Commissioning")
        save_form(page)
    # The simulator has its own description of the machine, and is not given the one typed above.
    machine = DrivetrainMachine(
        EXAMPLE_DRIVETRAINS["fan"],
        "fan-3",
        sampling=Sampling(3 * HOUR, ("motor", "fan"), 12_800.0, 32_768, time.time_ns() - 6 * DAY),
        faults=(ComponentFault("outer_race", "fan", begins=4 * DAY),),
    )
    console.score(machine, until=6 * DAY)


pytestmark = pytest.mark.usefixtures("commissioned_fan")


def test_fault_of_the_commissioned_fan_shows_under_its_bearing(page, console):
    console.wait_for_alarm("fan-3", lambda alarm: alarm["fault"] == "outer_race")
    assert console.get_newest_alarm("fan-3")["component"] == "fan"
    page.goto("/machine?machine=fan-3")
    expect(page.locator('[data-component="fan"] [data-part="pulley side"]')).to_contain_text(
        "outer race"
    )
    expect(page.locator('[data-component="motor"] [data-part="DE"] .badge')).to_have_text("OK")

    page.goto("/settings/versions")
    version = page.get_by_role("row", name="Version 1")
    expect(version).to_contain_text(re.compile(r"engineer\s+Added fan-3. Commissioning"))
    version.get_by_role("link").click()
    expect(page.locator("ins", has_text="pulley_diameters = [180, 250]")).to_be_visible()


def test_limit_in_us_units_is_refused_tried_and_saved(page, console):
    page.goto("/account")  # unlike the work list, it does not reload when the units change
    console.users.set_unit_system("engineer", "us")
    try:
        page.goto(FAN_PATH)
        limits = page.get_by_label("Limits of the machine")
        expect(limits.get_by_label("Velocity watch (in/s RMS)")).to_have_attribute(
            "placeholder", "0.28"
        )
        fill_fields(limits, {"Velocity watch": "0.02"})
    finally:
        console.users.set_unit_system("engineer", None)  # an edited form keeps its units
    before = get_table(console, "fan-3")
    expect(page.locator("#frequencies")).to_contain_text("CPM at 1620 rpm")

    fill_fields(limits, {"Velocity alarm": "0.01"})
    click_button(page, "Save")
    expect(limits.locator(".error")).to_have_text("“Velocity watch” is above “Velocity alarm”.")
    expect(page.locator("#refusal")).to_contain_text("Not saved")
    expect(limits.get_by_label("Velocity watch")).to_be_focused()
    expect(limits.get_by_label("Velocity watch")).to_have_value("0.02")

    fill_fields(limits, {"Velocity alarm": "0.5"})
    click_button(limits, "Try the velocity limits")
    summary = page.locator("#trial-summary")
    expect(summary).to_contain_text(
        re.compile(r"0 alarms and 1 watch\.\s+The saved ones: no alarm")
    )
    expect(page.locator("#trial .shapelayer path")).to_have_count(1)
    assert page.locator("#trial .plot").evaluate("plot => plot.data[1].y[0]") == pytest.approx(0.02)
    assert get_table(console, "fan-3") == before

    fill_fields(limits, {"Velocity watch": "0.25"})
    expect(page.locator("#trial")).to_have_class("outdated")
    save_form(page)
    expected_limits = {"velocity_watch": 6.35, "velocity_alarm": 12.7}
    assert get_table(console, "fan-3") == before | {"limits": expected_limits}


def test_dragged_band_is_tried_on_the_archive_and_saved(page, console):
    page.goto("/settings/band?machine=fan-3&sensor=fan&quantity=envelope&axis=hz&low=120&high=130")
    band = page.get_by_role("group", name="Band", exact=True)
    expect(band.locator("#trial-summary")).to_contain_text("archived windows")
    values = page.locator("#trial .plot").evaluate("plot => plot.data[0].y")
    assert values[-1] > 5 * values[0]  # the band contains the bearing's BPFO
    alarm_limit = float(f"{values[-1] / 2:.3g}")
    fill_fields(band, {"Band name": "race", "Band alarm": str(alarm_limit)})
    click_button(band, "Try the band")
    expect(band.locator("#trial-summary")).to_contain_text("1 alarm and 0 watches")
    save_form(page)
    assert get_table(console, "fan-3")["bands"] == [
        {
            "name": "race",
            "quantity": "envelope",
            "frequency_range": [120, 130],
            "alarm": alarm_limit,
            "sensors": ["fan"],
        }
    ]


def test_trial_that_failed_in_an_outage_is_repeated_after_it(page):
    failure = {"status": 503, "json": {"error": "InfluxDB does not respond."}}
    page.route("**/api/settings/trial", lambda route: route.fulfill(**failure))
    page.goto(FAN_PATH)
    click_button(page.get_by_label("Limits of the machine"), "Try the velocity limits")
    expect(page.locator("#trial-status")).to_contain_text("InfluxDB")
    page.route("**/settings/machine?*", lambda route: route.fulfill(**failure))
    expect_after_refresh(page, "#connection-error", "This page is from")
    page.unroute_all()
    expect_after_refresh(page, "#trial-summary", "would have raised")


def test_second_editor_is_refused_keeps_the_input_and_merges(page, console):
    put_table(console, "shared", {"label": "Old"})
    page.goto("/settings/machine?machine=shared")
    fill_fields(page, {"Label": MARKUP_NAME})
    put_table(console, "shared", {"label": "Old", "limits": {"velocity_watch": 3}})
    click_button(page, "Save")
    expect(page.locator("#refusal")).to_contain_text(
        re.compile(r"Not saved.*engineer-program.*Velocity watch.*3 mm/s RMS", re.S)
    )
    expect(page.get_by_label("Label")).to_have_value(MARKUP_NAME)
    assert get_table(console, "shared")["label"] == "Old"

    # The form also survives the end of its session.
    page.context.clear_cookies()
    click_button(page, "Save my changes on top of these")
    expect(page.locator("#refusal")).to_contain_text("session has ended")
    other_tab = page.context.new_page()
    other_tab.goto("/login")
    log_in(other_tab, "engineer")
    other_tab.close()
    click_button(page, "Save")
    save_form(page, "Save my changes on top of these")
    assert get_table(console, "shared") == {"label": MARKUP_NAME, "limits": {"velocity_watch": 3}}
    assert page.evaluate("window.ran") is None


def test_asset_list_is_compared_applied_and_undone(page, console):
    put_table(console, "pump-1", {"label": "Old", "limits": {"velocity_watch": 3}})
    rows = "Ref,Description,Speed,Poles\npump-1,Feed pump,2950,\npump-2,Spare,1480,\n"
    rows += "pump-3,Other,990,\nfan-3,Kiln fan,1480,4\n"
    page.goto("/settings/import")
    file = {"name": "assets.csv", "mimeType": "text/csv", "buffer": rows.encode()}
    page.get_by_label("Asset list", exact=True).set_input_files(file)
    click_button(page, "Show what would change")
    expect(page.locator("#refusal")).to_contain_text(re.compile("Assets.csv.*tags.*“Column”"))
    page.get_by_text("Options").click()
    fill_fields(page, {"Tag column": "Ref"})
    click_button(page, "Show what would change")
    expect(page.locator("#plan")).to_contain_text("2 new, 2 changed")
    expect(page.get_by_label("Change fan-3")).not_to_be_checked()  # it would lose its belt
    expect(page.get_by_role("group", name="pump-1")).to_contain_text(re.compile(r"Old\s+Feed pump"))
    page.get_by_label("Add pump-3").uncheck()
    assert get_table(console, "pump-1")["label"] == "Old"

    put_table(console, "pump-1", {"label": "Newer", "limits": {"velocity_watch": 3}})
    click_button(page, "Apply")
    expect(page.locator("#refusal")).to_contain_text("Compare again")
    click_button(page, "Show what would change")
    expect(page.get_by_role("group", name="pump-1")).to_contain_text("Newer")
    click_button(page, "Apply")
    expect(page.get_by_role("row").nth(1)).to_contain_text("Imported 2 machines from assets.csv")
    table = get_table(console, "pump-1")
    assert (table["label"], table["rpm"], table["limits"]) == (
        "Feed pump",
        2950,
        {"velocity_watch": 3},
    )
    assert console.request("/api/plant/machines/pump-3").status_code == 404

    page.on("dialog", lambda dialog: dialog.accept())
    follow_link(page.get_by_role("row").nth(2).get_by_role("link"))
    click_button(page, "Restore this version")
    expect(page.get_by_role("row").nth(1)).to_contain_text("Restored version")
    assert get_table(console, "pump-1")["label"] == "Newer"
    page.goto("/settings/machine?machine=pump-1")
    with page.expect_navigation():
        click_button(page, "Remove from the plant file")
    with Registry(console.site.settings) as registry:
        assert not {"pump-1", "pump-2"} & registry.view.get_plant().machines.keys()


def test_pages_fit_a_phone_and_only_an_engineer_sees_them(chromium, console):
    paths = ["/settings", FAN_PATH, "/settings/import", "/settings/versions"]
    with open_page(chromium, console, "engineer", viewport={"width": 360, "height": 740}) as page:
        for path in [*paths, "/settings/version?number=1"]:
            assert page.goto(path).ok
            expect(page.locator("[aria-busy=true]")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    with open_page(chromium, console, "planner") as page:
        expect(page.get_by_role("link", name="Settings")).to_have_count(0)
        assert page.goto("/settings").status == 403
