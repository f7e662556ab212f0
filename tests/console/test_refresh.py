"""The live refresh of a page must not interrupt its user, and a long list is split into pages."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.console_pages import follow_link, refresh_page

PLANT = "".join(f'[machines.pump-{number:03}]\nsite = "north"\n' for number in range(130))
PLANT += '[machines.fan]\nsite = "south"\n'
# Playwright cannot evaluate anything in a page that is being left, but still receives its log.
LOG_BANNER_SCRIPT = """() => {
  const banner = document.getElementById("connection-error");
  new MutationObserver(() => console.log(banner.textContent)).observe(banner, { childList: true });
  setInterval(() => document.dispatchEvent(new Event("visibilitychange")), 500);
}"""


@pytest.fixture(scope="module", autouse=True)
def plant(console):
    console.site.apply_plant(PLANT)
    console.site.wait_until(lambda: "machine=fan" in console.request("/machines?site=south").text)


@pytest.fixture
def switch_to_us_units(console):
    yield lambda: console.users.set_unit_system("planner", "us")
    console.users.set_unit_system("planner", None)


def test_change_of_units_reloads_an_idle_page(page, switch_to_us_units):
    switch_to_us_units()
    refresh_page(page)
    expect(page.locator("meta[name=units]")).to_have_attribute("content", re.compile("in/s"))


def test_change_of_units_does_not_abort_a_pending_navigation(page, switch_to_us_units):
    pending_routes = []
    page.route("**/machines", lambda route: pending_routes.append(route))
    page.evaluate(LOG_BANNER_SCRIPT)
    with page.expect_request("**/machines"):
        page.get_by_role("link", name="Machines", exact=True).click(no_wait_after=True)
    with page.expect_console_message(lambda message: "units" in message.text):
        switch_to_us_units()
    pending_routes[0].continue_()
    expect(page.locator("h1")).to_have_text("Machines")


def test_refresh_between_press_and_release_does_not_discard_the_click(page):
    page.goto("/machines?site=south")
    page.get_by_role("link", name="fan", exact=True).hover()
    page.mouse.down()
    page.locator("#machines, #last-updated").evaluate_all(
        "sections => sections.forEach(section => section.append('outdated'))"
    )
    refresh_page(page)
    expect(page.locator("#last-updated")).not_to_contain_text("outdated")
    page.mouse.up()
    expect(page.locator("h1")).to_contain_text("fan")


def test_long_list_is_split_into_pages_that_keep_its_filter(page):
    rows = page.locator("tbody th a")
    page.goto("/machines?site=north")
    expect(page.locator("#machines [aria-current]")).to_have_text("In service 130")
    names = rows.all_text_contents()
    follow_link(page.get_by_role("link", name="Next"))
    expect(rows).to_have_count(30)
    assert sorted(names + rows.all_text_contents()) == re.findall(r"pump-\d+", PLANT)
    page.goto("/machines?site=north&page=9&path=unused")
    expect(page.get_by_role("navigation", name="Pagination")).to_contain_text("Page 2 of 2")
