"""``judder inspect``: shows how a recording is parsed."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.input_options import add_input_options
from judder.cli.listing import JsonOption, print_json
from judder.records.times import SECOND, format_duration, format_time

if TYPE_CHECKING:
    from judder.recordings import InputOptions
    from judder.recordings.inspection import ChannelSummary
    from judder.recordings.spectra import Spectra
    from judder.recordings.trends import Trends

app = typer.Typer()


@app.command()
@add_input_options
def inspect(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Recording or trend table.")],
    options: InputOptions,
    as_json: JsonOption = False,
) -> None:
    """Show a recording's channels, any suspect data, and the options required to read it.

    Example: judder inspect pump.csv
    """
    from judder.recordings.inspection import inspect_recording
    from judder.recordings.spectra import open_signals
    from judder.recordings.trends import read_trends
    from judder.reports.printing import print_notes, print_summary_table

    if (trends := read_trends([path], options)).series:
        _print_trends(trends, as_json)
        return
    inspection, spectra = open_signals([path], options, lambda _: inspect_recording(path, options))
    if inspection is None:
        _print_spectra(spectra, as_json)
        return
    if as_json:
        print_json(inspection)
        return
    rows = [_format_channel(channel) for channel in inspection.channels]
    print_summary_table(rows, "channels, which --json lists")
    print_notes(inspection.notes)
    print_notes(inspection.suspect, "Suspect")
    print_notes(
        [f"{option}, because {reason}" for option, reason in inspection.needs.items()], "Needs"
    )
    if inspection.error:
        print_notes([inspection.error], "Unusable")
    elif not inspection.needs:
        print("No further option is needed.")


def _format_channel(channel: ChannelSummary) -> dict[str, str]:
    rate = channel.rate
    return {
        "channel": channel.name,
        "samples": f"{channel.samples:,}",
        "rate": f"{rate:,.6g} Hz" if rate else "not stated",
        "length": format_duration(channel.samples * SECOND / rate) if rate else "",
        "unit": channel.unit or "not stated",
        "RMS": "" if channel.rms is None else f"{channel.rms:.4g}",
        "speed": f"{channel.rpm:,.5g} rpm" if channel.rpm else "",
        "start (UTC)": (channel.start or "")[:19].replace("T", " "),
    }


def _print_spectra(spectra: Spectra, as_json: bool) -> None:
    """Print the newest spectrum of each sensor and range, with the levels that it gives."""
    from judder.pipeline.extract.spectrum import extract_spectrum_features
    from judder.records.machine_settings import MachineSettings
    from judder.reports.printing import print_notes, print_summary_table

    counts = Counter((record.sensor, record.stream) for record in spectra.records)
    documents, rows = [], []
    for key, record in {(item.sensor, item.stream): item for item in spectra.records}.items():
        features = extract_spectrum_features(record, MachineSettings())
        velocity, low = features.row_values[3], record.min_frequency or 0
        time = None if spectra.undated else format_time(record.time)
        documents.append(
            {
                "name": record.sensor,
                "spectra": counts[key],
                "frequency_resolution": record.frequency_resolution,
                "min_frequency": low,
                "max_frequency": record.max_frequency,
                "unit": features.unit,
                "rms": features.rms,
                "velocity_rms": velocity,
                "rpm": record.rpm,
                "time": time,
            }
        )
        rows.append(
            {
                "channel": record.sensor,
                "spectra": f"{counts[key]:,}",
                "range": f"{low:,.5g}–{record.max_frequency:,.5g} Hz",
                "resolution": f"{record.frequency_resolution:.4g} Hz",
                "RMS": f"{features.rms:.4g} {features.unit}",
                "velocity": f"{velocity:.3g} mm/s" if velocity else "",
                "speed": f"{record.rpm:,.5g} rpm" if record.rpm else "",
                "time (UTC)": (time or "")[:19].replace("T", " "),
            }
        )
    if as_json:
        print_json({"spectra": documents, "notes": spectra.notes})
        return
    print("The file contains spectra. The levels are those of the newest.")
    print_summary_table(rows, "channels, which --json lists")
    print_notes(spectra.notes)


def _print_trends(trends: Trends, as_json: bool) -> None:
    from judder.records.overall_values import format_values
    from judder.reports.printing import print_notes, print_summary_table

    documents, rows = [], []
    for series in trends.series:
        fields = {
            "machine": series.machine,
            "sensor": series.sensor,
            "regime": series.regime,
            "readings": len(series.times),
            "start": format_time(int(series.times[0])),
            "end": format_time(int(series.times[-1])),
        }
        medians = series.compute_medians()
        documents.append(fields | {"medians": medians})
        cells = {key: str(value or "") for key, value in fields.items()}
        rows.append(cells | {"medians": format_values(medians)})
    if as_json:
        print_json({"trends": documents, "notes": trends.notes})
        return
    print("The file is a trend table of overall values.")
    print_summary_table(rows, "sensors, which --json lists")
    print_notes(trends.notes)
