"""`python -m judder.outputs.grafana DIRECTORY` writes the dashboards as provisioning files."""

import json
from pathlib import Path

import typer

from judder.outputs.grafana.dashboards import build_dashboards
from judder.settings import Settings


def write_dashboards(directory: Path) -> None:
    """Write each dashboard into DIRECTORY as a JSON file."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for dashboard in build_dashboards(Settings.from_environment().console_url):
            path = directory / f"{dashboard['uid']}.json"
            path.write_text(json.dumps(dashboard, indent=1) + "\n")
            print(path)
    except OSError as error:
        raise typer.BadParameter(f"cannot write into {directory}: {error.strerror}") from None


typer.run(write_dashboards)
