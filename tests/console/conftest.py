"""Fixtures for a running console and a browser."""

import pytest

from tests.support.console import ConsoleServer, open_chromium, open_page
from tests.support.servers import IsolatedSite


@pytest.fixture(scope="module")
def console(stack, tmp_path_factory):
    """A console with a worker. The tests of a module share it, so each uses its own machine."""
    with IsolatedSite(stack, tmp_path_factory.mktemp("console")) as site:
        site.start_worker()
        console = ConsoleServer(site)
        yield console
        assert "Traceback" not in console.process.log.read_text()


@pytest.fixture(scope="module")
def chromium():
    with open_chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium, console):
    """A browser page on which a planner is logged in."""
    with open_page(chromium, console) as page:
        yield page
