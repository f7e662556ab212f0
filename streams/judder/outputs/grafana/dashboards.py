"""Builds the JSON of all dashboards."""

from judder.outputs.grafana.backfill import build_backfill_dashboard
from judder.outputs.grafana.fleet import build_fleet_dashboard
from judder.outputs.grafana.layout import GrafanaJson
from judder.outputs.grafana.links import build_console_link
from judder.outputs.grafana.machine import build_machine_dashboard
from judder.outputs.grafana.pipeline import build_pipeline_dashboard
from judder.settings import Settings


def build_dashboards(console_url: str = Settings.console_url) -> list[GrafanaJson]:
    """Build the four dashboards. Each links to `console_url`, unless that is "off"."""
    dashboards = [
        build_fleet_dashboard(),
        build_machine_dashboard(),
        build_backfill_dashboard(),
        build_pipeline_dashboard(),
    ]
    if console_url != "off":
        for dashboard in dashboards:
            to_machine_page = dashboard["uid"] == "judder-machine"
            dashboard["links"].append(build_console_link(console_url, to_machine_page))
    return dashboards
