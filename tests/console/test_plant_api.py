"""`GET` and `PUT /api/plant/machines/NAME`, on a running console."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from judder.registry.topic import Registry
from tests.support.console import MARKUP_NAME, ConsoleServer
from tests.support.servers import IsolatedSite

PLANT = """# Reviewed in March
[types.pump]
rpm = 1480

[machines.pump-7]
type = "pump"  # the standby unit
limits = { velocity_watch = 3.5 }
"""


@pytest.fixture(scope="module")
def console(stack, tmp_path_factory):
    """A console without a worker."""
    with IsolatedSite(stack, tmp_path_factory.mktemp("console")) as site:
        site.apply_plant(PLANT)
        console = ConsoleServer(site)
        console.get_json("/api/plant/machines/pump-7")
        yield console
        assert "Traceback" not in console.process.log.read_text()


def get_table(console, name):
    return console.request(f"/api/plant/machines/{quote(name, safe='')}")


def put_table(console, name, table, headers=None, **options):
    path = f"/api/plant/machines/{quote(name, safe='')}"
    return console.request(path, "engineer", "PUT", headers, json=table, **options)


def read_versions(console):
    with Registry(console.site.settings) as registry:
        return [version.entry for _, version in registry.view.plants]


def test_put_is_a_version_with_its_author_and_refuses_an_outdated_etag(console):
    first = get_table(console, "pump-7")
    assert first.json() == {"type": "pump", "limits": {"velocity_watch": 3.5}}
    table, headers = first.json(), {"If-Match": first.headers["etag"]}
    table["limits"]["velocity_watch"] = 4.5
    response = put_table(console, "pump-7", table, headers, params={"note": "New foundation"})
    assert (response.status_code, response.json()) == (200, table)
    assert response.headers["etag"] == get_table(console, "pump-7").headers["etag"]
    version = read_versions(console)[-1]
    assert version.decompress_text().startswith(PLANT.replace("3.5", "4.5"))
    assert version.author == "engineer-program"
    assert version.note == "Changed pump-7: limits. New foundation"

    version_count = len(read_versions(console))
    for name, stale_headers in (
        ("pump-7", headers),
        ("pump-7", {"If-None-Match": "*"}),
        ("absent", {"If-Match": "*"}),
    ):
        assert put_table(console, name, {"rpm": 1}, stale_headers).status_code == 412
    weak_headers = {"If-Match": f'"other", W/{response.headers["etag"]}'}
    assert put_table(console, "pump-7", table | {"label": None}, weak_headers).json() == table
    assert len(read_versions(console)) == version_count
    assert get_table(console, "absent").status_code == 404


def test_simultaneous_edits_conflict_only_on_the_same_machine(console):
    names = [MARKUP_NAME, "a/b", "a%2Fb", "shared", "shared"]
    with ThreadPoolExecutor(len(names)) as pool:
        responses = [
            pool.submit(put_table, console, name, {"rpm": rpm}, {"If-None-Match": "*"})
            for rpm, name in enumerate(names, 100)
        ]
    statuses = [response.result().status_code for response in responses]
    assert (statuses[:3], sorted(statuses[3:])) == ([200] * 3, [200, 412])
    speeds = [get_table(console, name).json()["rpm"] for name in names[:4]]
    assert speeds == [100, 101, 102, 100 + statuses.index(200, 3)]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"limits": {"velocity_watch": -1}}, "`limits.velocity_watch`: it must be above 0"),
        ({"label": 5}, "`label`: it must be text"),
        ({"criticality": "huge"}, "'huge' is not one of its choices"),
        ({"sensors": {"a": {}, "b": {"direction": "up"}}}, "`sensors.b.direction`"),
        ({"drivetrain": [{"type": "belt"}]}, "`drivetrain[0]`: `pulley_diameters` is required"),
        ({"drivetrain": [{"type": "gear_stage", "teeth": [1]}]}, "it must have 2 items"),
        ({"sensors": {"a": {"component": "fan"}}}, "not in the `drivetrain`"),
        ({"type": "fan"}, "is not defined"),
        ({"rmp": 1}, "Did you mean `rpm`"),
        ([], "JSON object"),
    ],
)
def test_invalid_table_is_refused_with_its_cause(console, table, cause):
    response = put_table(console, "invalid", table)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert "Expected" not in response.text
    assert get_table(console, "invalid").status_code == 404
