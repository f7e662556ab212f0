"""The URLs of the dashboards, and the links within them."""

from urllib.parse import quote, urlencode

from judder.outputs.grafana.layout import LINK_FLAGS, GrafanaJson
from judder.records.times import DAY, MILLISECOND

_MACHINE_PATH = "/d/judder-machine"

# Data links to the Machine dashboard, from a table cell and from a series. They need
# `percentencode`, because Grafana's default encoding leaves `&`, `#` and `+` unescaped.
MACHINE_CELL_LINK: GrafanaJson = {
    "title": "Open the machine",
    "url": _MACHINE_PATH + "?var-machine=${__value.raw:percentencode}"
    "&var-sensor=${__data.fields.sensor:percentencode}",
}
MACHINE_SERIES_LINK: GrafanaJson = {
    "title": "Open the machine",
    "url": _MACHINE_PATH + "?var-machine=${__field.labels.machine:percentencode}"
    "&${__url_time_range}",
}


def build_fleet_url(grafana_url: str) -> str:
    return f"{grafana_url.rstrip('/')}/d/judder-fleet"


def build_pipeline_url(grafana_url: str) -> str:
    return f"{grafana_url.rstrip('/')}/d/judder-pipeline"


def build_machine_url(grafana_url: str, machine: str, around_ns: int | None = None) -> str:
    """Build the URL of a machine's dashboard.

    With the Unix time `around_ns`, its range is from two days before that time until now.
    """
    query: dict[str, str | int] = {"var-machine": machine}
    if around_ns is not None:
        query |= {"from": (around_ns - 2 * DAY) // MILLISECOND, "to": "now"}
    return f"{grafana_url.rstrip('/')}{_MACHINE_PATH}?{urlencode(query, quote_via=quote)}"


def build_console_link(console_url: str, to_machine_page: bool) -> GrafanaJson:
    """Build a dashboard link to the console: the selected machine's page, or else the work list."""
    path = "/machine?machine=${machine:percentencode}" if to_machine_page else "/"
    title = "Open in the console" if to_machine_page else "Work list"
    link = {"type": "link", "title": title, "url": console_url.rstrip("/") + path}
    return link | {"icon": "external link", "tooltip": "", "tags": []} | LINK_FLAGS
