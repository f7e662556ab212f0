"""``judder analyze``: diagnoses a machine from one measurement."""

import json
from functools import partial
from itertools import chain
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
def analyze(
    paths: RecordingPathsArgument,
    options: InputOptions,
    plant_path: PlantPathOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    report_path: Annotated[
        Path | None,
        typer.Option(
            "--report", metavar="HTML", help="Write an HTML report with charts of the evidence."
        ),
    ] = None,
) -> None:
    """Diagnose faults from one recording. Requires the shaft speed, but no baseline.

    Example: judder analyze pump.wav --unit g --rpm 1480 --report pump.html
    """
    from judder import analysis
    from judder.analysis.analyzer.summary import build_json_document, print_analysis
    from judder.analysis.plant_notes import describe_unlisted_machines
    from judder.recordings import read_chunks
    from judder.recordings.spectra import open_signals
    from judder.records.plant import Plant, read_plant

    check_output_paths([report_path], [*paths, plant_path])
    plant = read_plant(plant_path) if plant_path else Plant()
    open_waveforms = partial(read_chunks, options=options, plant=plant, use_longest_window=True)
    source, spectra = open_signals(paths, options, open_waveforms, plant)
    machines = analysis.analyze(chain(source or (), spectra.records), plant)
    notes, names = spectra.notes, [record.machine for record in spectra.records]
    if source:
        notes, names = source.notes + notes, source.machines + names
    notes += describe_unlisted_machines(list(dict.fromkeys(names)), plant, plant_path)
    if report_path:
        from judder.analysis.analyzer.html_report import write_analysis_report

        write_analysis_report(report_path, machines, notes)
    if as_json:
        print(json.dumps(build_json_document(machines, notes), indent=2))
        return
    print_analysis(machines, notes)
    if report_path:
        print(f"Wrote {report_path}")
    else:
        print("Add --report analysis.html to see the evidence.")
