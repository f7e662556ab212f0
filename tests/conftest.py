"""The shared fixtures, the automatic marks, and the order in which tests run."""

import pytest
from hypothesis import HealthCheck, settings

from tests.support.public_data import DATA_DIRECTORY, MISSING_DATA_MESSAGE

pytest_plugins = [
    "tests.support.databases",
    "tests.support.servers",
    "tests.support.endpoints",
    "tests.support.command",
]

# A test gets a mark if it uses any of these fixtures, directly or through another fixture.
FIXTURES_BY_MARK = {
    "server": {"stack", "dedicated_stack", "cluster", "secured", "mosquitto", "chromium"},
    "slow": {"data", "grafana_libraries"},
}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],  # it uses wall time, so fails under load
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests, and run the slowest files first so that parallel processes finish together."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else ()
        fixture_names = set(item.fixturenames).difference(
            parameters
        )  # a parameter may be named `data`
        for mark, fixtures in FIXTURES_BY_MARK.items():
            if fixtures & fixture_names:
                item.add_marker(mark)
    cluster_paths = {item.path for item in items if "cluster" in item.fixturenames}
    server_paths = {item.path for item in items if item.get_closest_marker("server")}
    slow_paths = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(
        key=lambda item: [
            item.path not in paths for paths in (cluster_paths, server_paths, slow_paths)
        ]
    )


@pytest.fixture(scope="session")
def data():
    """The directory of the public recordings. Skips the test if it does not exist."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip(MISSING_DATA_MESSAGE)
    return DATA_DIRECTORY


@pytest.fixture(scope="session", autouse=True)
def isolate_state_directory(tmp_path_factory):
    """Keep the default spools of gateways, also in subprocesses, in a temporary directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.delenv("JUDDER_SPOOL_DIR", raising=False)
        yield
