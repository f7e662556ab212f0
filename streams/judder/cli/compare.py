"""``judder compare``: shows the differences between two recordings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.input_options import add_input_options
from judder.cli.output_paths import check_output_paths

if TYPE_CHECKING:
    from judder.recordings import InputOptions

app = typer.Typer()


@app.command()
@add_input_options
def compare(
    good: Annotated[Path, typer.Argument(help="Reference recording of the healthy machine.")],
    suspect: Annotated[Path, typer.Argument(help="Recording at the same load and speed.")],
    options: InputOptions,
    report_path: Annotated[
        Path | None,
        typer.Option(
            "--report", metavar="HTML", help="Write an HTML report with the spectra overlaid."
        ),
    ] = None,
) -> None:
    """Show the significant differences between two recordings. One second of each is enough.

    Example: judder compare good.wav suspect.wav --report compare.html
    """
    from judder.analysis.comparison.output import print_comparison, write_comparison_report
    from judder.analysis.comparison.recordings import compare_recordings

    check_output_paths([report_path], [good, suspect])
    comparison = compare_recordings(good, suspect, options)
    print_comparison(comparison)
    if report_path:
        write_comparison_report(report_path, comparison)
        print(f"Wrote {report_path}")
    else:
        print("Add --report compare.html to see the spectra overlaid.")
