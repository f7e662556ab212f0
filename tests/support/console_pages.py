"""Playwright helpers for the pages of the console."""

import json
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.support.console import wait_for_charts
from tests.support.servers import wait_until


def locate_job(page, title):
    return page.locator(".alarm-card", has=page.get_by_role("link", name=title, exact=True))


def submit_action(page, title, button, **fields):
    form = page.locator("details", has=page.locator("summary", has_text=title))
    if form.get_attribute("open") is None:
        form.locator("summary").click()
    for name, value in fields.items():
        form.locator(f"[name={name}]").fill(value)
    for box in form.get_by_role("checkbox").all():
        box.check()
    form.get_by_role("button", name=button).click()


def expect_confirmation(page):
    expect(page.locator("#toast")).to_be_visible()


def follow_link(link):
    """Click `link`, and wait until the next page has run its scripts."""
    with link.page.expect_navigation():
        link.click()


def refresh_page(page):
    """Start a refresh of the live sections. Unlike `evaluate`, a locator tolerates a reload."""
    page.locator("body").dispatch_event("visibilitychange")


def expect_after_refresh(page, selector, text):
    """Refresh the live sections each second, instead of every ten, until `selector` has `text`."""

    def has_text():
        refresh_page(page)
        return text in " ".join(page.locator(selector).first.text_content().split())

    wait_until(has_text, f"{text!r} in {selector}", poll_interval=1)


def evaluate_plot(page, expression, selector="#signal-chart"):
    """Evaluate a JavaScript `expression`, in which `plot` is the chart's Plotly element."""
    wait_for_charts(page)
    return page.locator(f"{selector} .plot").first.evaluate(f"plot => {expression}")


def locate_plot_point(page, x, height_fraction=0.5, selector="#signal-chart"):
    """Return the screen position of the axis value `x`, at `height_fraction` from the top."""
    page.locator(f"{selector} .plot").first.scroll_into_view_if_needed()
    box = page.locator(f"{selector} .nsewdrag").first.bounding_box()
    offset = evaluate_plot(page, f"plot._fullLayout.xaxis.d2p({json.dumps(x)})", selector)
    return box["x"] + offset, box["y"] + height_fraction * box["height"]


def click_at(page, position):
    """Hover and then click, because Plotly reports clicks only on a hovered point."""
    page.mouse.move(position[0] - 1, position[1])
    page.mouse.move(*position)
    expect(page.locator(".hoverlayer .hovertext").first).to_be_attached()
    page.mouse.click(*position)


def click_chart_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    wait_for_charts(page)


def get_query_parameter(page, key):
    return parse_qs(urlsplit(page.url).query).get(key, [None])[0]
