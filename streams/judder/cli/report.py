"""``judder report``: write the console's condition report as a standalone HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from judder.cli.listing import print_remark
from judder.cli.output_paths import check_output_paths
from judder.errors import InputError
from judder.records.times import parse_duration
from judder.text import format_count

app = typer.Typer()


@app.command("report")
def write_report(
    out: Annotated[Path, typer.Option(metavar="HTML", help="The file to write.")],
    since: Annotated[
        str, typer.Option(metavar="DURATION", help="The length of the period, which ends now.")
    ] = "7d",
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Report only the machines of this site.")
    ] = None,
    units: Annotated[
        str | None,
        typer.Option(metavar="SYSTEM", help="metric or us. Default: as in the plant file."),
    ] = None,
) -> None:
    """Report a period's alarms, actions, repairs and false alarms, and the current blind spots.

    Example: judder report --since 30d --out month.html
    """
    from judder.console.rendering import render_template
    from judder.records.display_units import parse_unit_system
    from judder.services.live.cache import read_site_state
    from judder.services.period_report import PeriodReport, select_report_units, select_site
    from judder.settings import Settings

    duration = parse_duration(since)
    chosen_units = None if units is None else parse_unit_system(units)
    check_output_paths([out], [])
    state = read_site_state(Settings.from_environment())
    if site is not None:
        state = select_site(state, site)
    report, display_units = (
        PeriodReport(state, duration),
        chosen_units or select_report_units(state),
    )
    page = render_template("report_file.html", display_units, state=state, report=report, site=site)
    try:
        out.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write the report {out}: {error.strerror}") from None
    for warning in state.warnings:
        print_remark(f"{warning.headline} {warning.detail}")
    print(
        f"Wrote {out}: {format_count(len(report.raised_alarms), 'alarm')} raised, "
        f"{len(state.open_alarms):,} open, "
        f"{format_count(len(state.coverage.value.blind_spots), 'blind spot')}."
    )
