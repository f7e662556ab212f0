"""The Grafana dashboards. Each has one module, built from `layout`, `panels` and `tables`."""

from judder.outputs.grafana.dashboards import build_dashboards
from judder.outputs.grafana.links import build_fleet_url, build_machine_url, build_pipeline_url
from judder.outputs.grafana.push import push_dashboards

__all__ = [
    "build_dashboards",
    "build_fleet_url",
    "build_machine_url",
    "build_pipeline_url",
    "push_dashboards",
]
