"""Validates the dashboards' JSON against Grafana's published schema and Judder's conventions."""

import json
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest

from judder.outputs.grafana import (
    build_dashboards,
    build_fleet_url,
    build_machine_url,
    build_pipeline_url,
)
from judder.records.times import DAY

DASHBOARDS = {dashboard["uid"]: dashboard for dashboard in build_dashboards()}
PANELS = [panel for dashboard in DASHBOARDS.values() for panel in dashboard["panels"]]


def convert_override_to_field(override):
    """Return an override's properties in the nested form of `fieldConfig.defaults`."""
    field = {}
    for item in override["properties"]:
        group, _, key = item["id"].rpartition(".")
        (field.setdefault(group, {}) if group else field)[key] = item["value"]
    return field


def find_schema_errors(directory, dashboards):
    """Return the errors or None. The schema is published as TypeScript, so `tsc` validates it."""
    typed_values = []
    for dashboard in json.loads(json.dumps(dashboards)):
        # An annotation's query belongs to its data source, which publishes no schema.
        for annotation in dashboard["annotations"]["list"]:
            del annotation["target"]
        typed_values.append(("Dashboard", dashboard))
        for panel in dashboard["panels"]:
            kind, config = panel["type"], panel["fieldConfig"]
            typed_values.append((f"Options['{kind}']", panel["options"]))
            fields = [config["defaults"], *map(convert_override_to_field, config["overrides"])]
            typed_values += [(f"Field<'{kind}'>", field) for field in fields]
    lines = [
        f"const v{i}: {kind} = {json.dumps(value)};" for i, (kind, value) in enumerate(typed_values)
    ]
    import_line = "import { Dashboard, Field, Options } from './schema';"
    (directory / "checked.ts").write_text("\n".join([import_line, *lines]))
    flags = "--noEmit --strict --skipLibCheck --module node16 --target es2022"
    command = ["node", "node_modules/typescript/bin/tsc", *flags.split(), "checked.ts"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return (result.stdout + result.stderr) if result.returncode else None


def test_dashboards_match_grafana_schema(grafana_libraries):
    assert find_schema_errors(grafana_libraries, list(DASHBOARDS.values())) is None


def test_schema_check_detects_invalid_key_and_value(grafana_libraries):
    dashboard = build_dashboards()[0]
    dashboard["templating"]["list"][0]["includAll"] = True
    dashboard["panels"][0]["options"]["colorMode"] = "backdrop"
    dashboard["panels"][-1]["fieldConfig"]["defaults"]["custom"]["fillOpacty"] = 1
    errors = find_schema_errors(grafana_libraries, [dashboard])
    assert all(word in errors for word in ("includAll", "backdrop", "fillOpacty"))


def test_every_unit_exists_in_grafana(grafana_libraries):
    script = """globalThis.navigator ??= { languages: ['en'] };
        console.log(Object.keys(require('@grafana/data').getValueFormatterIndex()).join(' '))"""
    known_units = subprocess.check_output(["node", "-e", script], cwd=grafana_libraries, text=True)
    units = set(re.findall(r'"unit"(?:, "value")?: "(?!suffix:)(.*?)"', json.dumps(PANELS)))
    assert "dB" in units and units <= set(known_units.split())


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_panel_has_unit_and_description(panel):
    assert panel["fieldConfig"]["defaults"]["unit"]
    assert panel["description"].endswith(".") and len(panel["description"].split()) > 4


def test_fleet_dashboard_does_not_mention_cv_stages():
    assert not re.search("stage|normal|danger|failure", json.dumps(DASHBOARDS["judder-fleet"]))


def test_links_use_existing_dashboards_and_variables_with_percent_encoding():
    panel_urls = re.findall(r'"url": "(.*?)"', json.dumps(PANELS))
    external_urls = [
        build_machine_url("", "pump", 3 * DAY),
        build_fleet_url(""),
        build_pipeline_url(""),
    ]
    assert panel_urls and external_urls[0].endswith("?var-machine=pump&from=86400000&to=now")
    for url in panel_urls + external_urls:
        parts = urlsplit(url)
        variables = DASHBOARDS[parts.path.removeprefix("/d/")]["templating"]["list"]
        for key, (value,) in parse_qs(parts.query).items():
            assert key in {"from", "to", *(f"var-{variable['name']}" for variable in variables)}
            assert url in external_urls or value.endswith(":percentencode}")
