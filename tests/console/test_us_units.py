"""A person's choice of US units, in Chromium and against the API."""

import re
import time

import pytest
from playwright.sync_api import expect

from judder.records.overall_values import OverallValues
from judder.records.times import MINUTE
from tests.support.console import open_page

PLANT = """
[defaults]
site = "houston"
limits = { temperature_alarm = "194 °F" }

[machines.oven]
label = "Fan at 90 °C"
"""
METRIC_REASON, US_REASON = "temperature 100 °C, limit 90", "temperature 212 °F, limit 194"


@pytest.fixture(scope="module", autouse=True)
def raise_temperature_alarm(console):
    console.site.apply_plant(PLANT)
    start = time.time_ns() - 30 * MINUTE
    console.site.publish(
        OverallValues("oven", "de", start + index * MINUTE, velocity_rms=2.54, temperature=100.0)
        for index in range(20)
    )
    console.wait_for_alarm("oven", lambda alarm: alarm["condition"] == "alarm")


def choose_units(page, label):
    page.goto("/account")
    page.get_by_label("Show and type values in").select_option(label=label)
    page.get_by_role("button", name="Save the units").click()
    expect(page.get_by_role("status").filter(has_text="Saved")).to_be_visible()


def test_choice_applies_to_one_person_and_leaves_users_text_and_the_api_unchanged(
    chromium, console, page
):
    event = {"machine": "oven", "event": "note", "note": "Was 3.5 mm/s at 80 °C"}
    assert console.request("/api/events", "planner", "POST", json=event).status_code == 200
    choose_units(page, "US: in/s, mil, °F, CPM")
    for path in ("/", "/machines", "/machine?machine=oven", "/alarm?machine=oven", "/report"):
        page.goto(path)
        text = page.inner_text("main")
        assert US_REASON in text.replace("Temp", "temp") and "Fan at 90 °C" in text, path
        text = text.replace("Fan at 90 °C", "").replace(event["note"], "")
        assert not re.findall(r".*(?:mm/s|°C|[uµ]m\b|Hz).*", text), path
    expect(page.locator("#actions")).to_contain_text(event["note"])
    assert console.get_newest_alarm("oven")["reason"] == METRIC_REASON
    with open_page(chromium, console, "viewer") as other_page:
        expect(other_page.locator(".alarm-card")).to_contain_text(METRIC_REASON, ignore_case=True)
    choose_units(page, "The plant's default")


def test_site_units_apply_to_the_report_file_and_to_a_person_without_a_choice(
    console, judder, tmp_path
):
    console.site.apply_plant(f'sites.houston.display_units = "us"\n{PLANT}')
    console.site.wait_until(lambda: "212 °F" in console.request("/").text, "the plant file")
    for options, reason in (
        (("--site", "houston"), US_REASON),
        (("--units", "metric"), METRIC_REASON),
    ):
        judder("report", "--out", "report.html", *options, env=console.site.env)
        assert reason in (tmp_path / "report.html").read_text().replace("Temp", "temp")
    failure = judder("report", "--out", "a.html", "--site", "none", env=console.site.env, status=2)
    assert "houston" in failure.stderr
    console.site.apply_plant(PLANT)
