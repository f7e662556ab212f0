"""A console on a real Kafka and InfluxDB, a test plant for it, and a browser."""

import os
import shutil
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from judder.console.security.users import UsersFile
from judder.records.times import DAY, HOUR
from judder.registry.activations import apply_plant
from judder.registry.topic import Registry
from judder.simulation import RotatingMachine, Sampling, merge_by_time
from judder.simulation.faults import Fault
from tests.support.servers import reserve_ports

PASSWORD = "a long enough password"
HISTORY_DURATION = 5 * DAY  # it ends half a day before the present
FAULT_ONSET = HISTORY_DURATION - 12 * HOUR
MARKUP_NAME = '<img src=x onerror="window.ran=1"> a/b?c=d&e #%{x} ü'
PLANT = f"""
[defaults]
rpm = 2970
bearings = [{{ name = "6205", rollers = 9, roller_diameter = 7.94, pitch_diameter = 39.04 }}]

[machines.worn]
label = "Cooling water pump"
criticality = "high"
site = "north"

[machines.healthy]
drivetrain = [
  {{ type = "motor" }},
  {{ type = "belt", pulley_diameters = [100, 240] }},
  {{ type = "shaft", name = "roll" }},
]

[machines.'{MARKUP_NAME}']
label = "<script>window.ran=1</script>"
"""
_CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


class ConsoleServer:
    """Runs `judder serve` for an ``IsolatedSite``, with test logins and a token for each role."""

    def __init__(self, site, env=None, scheme="http"):
        self.site, self.port = site, reserve_ports()[0]
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.users = UsersFile(site.directory / f"users-{self.port}.json")
        self.env = {
            "JUDDER_USERS_FILE": str(self.users.path),
            "JUDDER_SERVE_LISTEN": f"127.0.0.1:{self.port}",
        } | (env or {})
        self.tokens = {
            role: self.users.add_token(f"{role}-program", role)
            for role in ("viewer", "planner", "engineer", "gateway")
        }
        for role in ("viewer", "planner", "engineer"):
            self.users.add_login(role, role, PASSWORD)
        self.start_time = (time.time_ns() - HISTORY_DURATION - 12 * HOUR) // HOUR * HOUR
        self.start()

    def start(self):
        self.process = self.site.start("serve", env=self.env)
        self.site.wait_until(self._is_responding, "the console")

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.site.read_logs()

    def request(self, path, role="viewer", method="GET", headers=None, **options):
        session = requests.Session()
        session.trust_env = False
        auth_header = {"Authorization": f"Bearer {self.tokens[role]}"} if role else {}
        options = {"timeout": 120, "allow_redirects": False} | options
        return session.request(
            method, self.url + path, headers=auth_header | (headers or {}), **options
        )

    def get_json(self, path, **params):
        """Get JSON, and retry on 503: under load, a slow service can briefly count as down."""

        def try_request():
            response = self.request(path, params=params)
            return response.status_code != 503 and [response]

        (response,) = self.site.wait_until(try_request, path)
        assert response.status_code == 200, response.text
        return response.json()

    def get_newest_alarm(self, machine):
        return next(iter(self.get_json("/api/alarms", machine=machine)), None)

    def wait_for_alarm(self, machine, condition):
        return self.site.wait_until(
            lambda: (alarm := self.get_newest_alarm(machine)) and condition(alarm), machine
        )

    def build_machine(self, name, *faults, sensors=("de",)):
        sampling = Sampling(HOUR, sensors, start=self.start_time)
        return RotatingMachine(name, sampling=sampling, faults=faults)

    def build_damaged_machine(self, name, size=0.2, **options):
        return self.build_machine(name, Fault("outer_race", size, FAULT_ONSET), **options)

    def score(self, *machines, since=0, until=HISTORY_DURATION, plant=None):
        """Publish the machines' chunks, wait for their rows, and return the chunks."""
        if plant:
            with Registry(self.site.settings) as registry:
                apply_plant(registry, plant)
        chunks = list(merge_by_time(*(machine.chunks(until, since) for machine in machines)))
        expected_row_count = self.site.count_rows() + len(chunks)
        self.site.publish(chunks)
        self.site.wait_for_rows(expected_row_count)
        return chunks

    def score_next_hours(self, machine, *faults):
        """Score the eight hours that follow the history, with these `faults`."""
        return self.score(
            replace(machine, faults=faults),
            since=HISTORY_DURATION,
            until=HISTORY_DURATION + 8 * HOUR,
        )

    def _is_responding(self):
        assert self.process.poll() is None, self.site.read_logs()
        with suppress(requests.ConnectionError):
            verify = self.env.get("JUDDER_SERVE_CERT", True)
            return self.request("/login", None, verify=verify).ok


@contextmanager
def open_chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need Chromium.")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)


@contextmanager
def open_page(chromium, console, role="planner", **options):
    """Open a page as `role`. On exit, assert that no script failed or used another origin."""
    options = {"timezone_id": "Asia/Kolkata", "locale": "en-GB", "base_url": console.url} | options
    with chromium.new_context(**options) as context:
        context.set_default_timeout(90_000)
        errors, requested_urls = [], []
        context.on("weberror", lambda failure: errors.append(failure.error))
        context.on("request", lambda request: requested_urls.append(request.url))
        context.on(
            "console",
            lambda message: "Security Policy" in message.text and errors.append(message.text),
        )
        page = context.new_page()
        if role:
            page.goto("/login")
            log_in(page, role)
        yield page
        assert errors == []
        assert [url for url in requested_urls if not url.startswith((console.url, "data:"))] == []


def log_in(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def wait_for_charts(page):
    """Wait until each chart has its data."""
    expect(page.locator(".chart:not([aria-busy=false])")).to_have_count(0)
