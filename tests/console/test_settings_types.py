"""The machine form shows what a machine inherits from its type, and tries each kind of setting."""

import pytest
from playwright.sync_api import expect

from judder.records.overall_values import OverallValues
from judder.records.times import HOUR
from tests.support.console import open_page

PLANT = """
[types.blower]
rpm = 2950
drivetrain = [{ type = "motor" }, { type = "fan", vanes = 11 }]

[types.screw]
rpm = 980
drivetrain = [{ type = "motor" }, { type = "gear_stage", teeth = [17, 59] }]
bands = [{ name = "mesh", order_range = [16, 18] }]

[machines.retyped]
type = "blower"
sensors = { a = { component = "motor" }, b = { component = "fan" } }

[machines.edited]
type = "blower"

[machines.tried]
baseline = 30
"""


@pytest.fixture(scope="module", autouse=True)
def plant(console):
    console.site.apply_plant(PLANT)


@pytest.fixture
def page(chromium, console):
    with open_page(chromium, console, "engineer") as page:
        yield page


def select_type_and_save(page, console, machine):
    page.get_by_label("Machine type").select_option("screw")
    expect(page.get_by_label("Band name")).to_have_value("mesh")
    components = page.locator("[data-list=drivetrain] h3").all_text_contents()
    with page.expect_navigation():
        page.get_by_role("button", name="Save").click()
    return components, console.get_json(f"/api/plant/machines/{machine}")


def test_another_type_replaces_the_inherited_drivetrain_and_bands(page, console):
    page.goto("/settings/machine?machine=retyped")
    assert select_type_and_save(page, console, "retyped") == (
        ["Motor", "Gear stage"],
        {"type": "screw", "sensors": {"a": {"component": "motor"}, "b": {}}},
    )


def test_another_type_keeps_an_edited_drivetrain(page, console):
    page.goto("/settings/machine?machine=edited")
    page.get_by_label("Blades").fill("13")
    assert select_type_and_save(page, console, "edited") == (
        ["Motor", "Fan"],
        {"type": "screw", "drivetrain": [{"type": "motor"}, {"type": "fan", "vanes": 13}]},
    )


def test_sensitivity_is_tried_and_an_impossible_trial_is_explained(page, console):
    readings = [
        OverallValues("tried", "de", console.start_time + hour * HOUR, rms=level + hour % 3 / 2000)
        for hour, level in enumerate([0.2] * 40 + [0.305] * 8)
    ]
    console.site.publish(readings)
    console.site.wait_for_rows(len(readings))
    console.site.wait_until(
        lambda: any(b"/tried" in item.key for item in console.site.read("models"))
    )
    page.goto("/settings/machine?machine=tried")
    limits = page.get_by_label("Limits of the machine")
    limits.get_by_role("combobox", name="Sensitivity").select_option("high")
    limits.get_by_role("button", name="Try the sensitivity").click()
    expect(page.locator("#trial-summary")).to_contain_text("1 watch. The saved ones: no alarm")
    limits.get_by_text("RMS, displacement and tool wear").click()
    limits.get_by_role("button", name="Try the wear limits").click()
    expect(page.locator("#trial-status")).to_contain_text("de has measured no tool wear")
