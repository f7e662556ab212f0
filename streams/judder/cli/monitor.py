"""``judder monitor``: scores recordings without Kafka or InfluxDB."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.input_options import PlantPathOption, RecordingPathsArgument, add_input_options
from judder.cli.output_paths import check_output_paths

if TYPE_CHECKING:
    from judder.recordings import InputOptions

app = typer.Typer()


@app.command()
@add_input_options
def monitor(
    paths: RecordingPathsArgument,
    options: InputOptions,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="COUNT|DURATION",
            help="Initial windows or duration to learn as the healthy baseline: 150, 20m, 3d.",
        ),
    ] = None,
    model_paths: Annotated[
        list[Path] | None,
        typer.Option("--model", metavar="FILE", help="Health or diagnosis model. Repeatable."),
    ] = None,
    plant_path: PlantPathOption = None,
    csv_path: Annotated[
        Path | None, typer.Option("--out", metavar="CSV", help="Write all result rows as CSV.")
    ] = None,
    report_path: Annotated[
        Path | None, typer.Option("--report", metavar="HTML", help="Write an HTML report.")
    ] = None,
) -> None:
    """Score recordings or trend tables, and print each machine's condition, reason and onset.

    Example: judder monitor pump.csv --rate 25600 --unit g --out rows.csv --report pump.html
    """
    from judder.analysis.monitor.run import monitor_recordings
    from judder.reports.printing import print_notes

    model_paths = model_paths or []
    check_output_paths([csv_path, report_path], [*paths, *model_paths, plant_path])
    summary, notes, report = monitor_recordings(
        paths,
        options,
        plant_path=plant_path,
        baseline=baseline,
        model_paths=model_paths,
        csv_path=csv_path,
        with_report=report_path is not None,
    )
    summary.print()
    print_notes(notes)
    if report and report_path:
        report.write(report_path)
    for path in filter(None, (csv_path, report_path)):
        print(f"Wrote {path}")
