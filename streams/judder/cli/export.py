"""``judder export``: save the measurements behind a row or an alarm as files."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.listing import print_remark, print_table, sanitize_text
from judder.errors import JudderError
from judder.records.times import SECOND, format_duration, format_time, parse_time
from judder.text import format_count

if TYPE_CHECKING:
    from judder.records.chunk import Chunk, SignalRecord
    from judder.settings import Settings

app = typer.Typer()


@app.command()
def export(
    machine: Annotated[str, typer.Argument(help="The machine's name.")],
    at: Annotated[str, typer.Option(metavar="TIME", help="The time of the row or the alarm.")],
    windows: Annotated[
        int,
        typer.Option(min=1, max=10_000, help="The number of windows per sensor, ending at --at."),
    ] = 1,
    sensor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Export only this sensor.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="The output directory. Default: MACHINE-TIME."),
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read this chunk topic instead.")
    ] = None,
) -> None:
    """Save each sensor's window nearest to a time, and overall values, for `judder monitor`.

    Example: judder export pump-7 --at 2026-03-01T08:00:00Z --windows 20
    """
    from judder.records.chunk import Chunk
    from judder.reports.spectrum_table import write_spectra
    from judder.reports.trend_table import write_trend_table
    from judder.reports.waveforms import format_file_timestamp, sanitize_file_name, write_waveforms
    from judder.services.waveform_export import ExportRequest, read_measurements
    from judder.settings import Settings

    settings, time = Settings.from_environment(), parse_time(at)
    request = ExportRequest(machine, time, windows, sensor, topic)
    signals, overall_values = read_measurements(settings, request, warn=print_remark)
    output_directory = out or Path(f"{sanitize_file_name(machine)}-{format_file_timestamp(time)}")
    if overall_values:
        table_path = output_directory / "values" / f"{sanitize_file_name(machine)}.csv"
        write_trend_table(overall_values, table_path)
        _print_commands(
            f"Saved {format_count(len(overall_values), 'reading')} of overall values.",
            [_build_monitor_command(table_path, machine)],
        )
    chunks_by_sensor, spectra = {}, {}
    for name, records in signals.items():
        if chunks := [record for record in records if isinstance(record, Chunk)]:
            chunks_by_sensor[name] = chunks
        else:
            spectra[name] = [record for record in records if not isinstance(record, Chunk)]
    if signals:
        _print_sensors(signals, time)
    if spectra:
        file_count = write_spectra(spectra, output_directory / "spectra")
        _print_commands(
            f"Saved {format_count(file_count, 'file')} of spectra.",
            [_build_monitor_command(output_directory / "spectra", machine)],
        )
    if not chunks_by_sensor:
        return
    chunks_by_file = write_waveforms(chunks_by_sensor, output_directory)
    newest_chunks = {path.parent: chunks for path, chunks in chunks_by_file.items()}
    try:
        commands = _build_replay_commands(settings, machine, newest_chunks)
    except JudderError as error:
        print_remark(f"The models that scored these windows could not be looked up: {error}")
        commands = [_build_monitor_command(directory, machine) for directory in newest_chunks]
    summary = f"Saved {format_count(len(chunks_by_file), 'file')} in {output_directory}."
    _print_commands(summary, commands)


def _print_sensors(chunks_by_sensor: dict[str, list[SignalRecord]], requested_time: int) -> None:
    rows = []
    for sensor, chunks in chunks_by_sensor.items():
        last = chunks[-1]
        sampling = [last.length, f"{last.rate:g}"] if sensor == last.sensor else ["", ""]
        rows.append([sensor, len(chunks), format_time(last.time), *sampling])
    print_table(["sensor", "windows", "time", "samples", "Hz"], rows)
    distance = min(abs(chunks[-1].time - requested_time) for chunks in chunks_by_sensor.values())
    if distance >= SECOND:
        print_remark(
            f"No window starts at that time; the nearest is {format_duration(distance)} away."
        )


def _print_commands(summary: str, commands: Sequence[str]) -> None:
    print(sanitize_text(f"{summary} To look at them:"))
    for command in dict.fromkeys(commands):
        print(sanitize_text(f"  {command}"))


def _build_replay_commands(
    settings: Settings, machine: str, newest_chunks: dict[Path, list[Chunk]]
) -> list[str]:
    """Return the commands that score each exported directory as the workers did.

    A few windows are not enough to learn a baseline, so `judder monitor` needs the plant file and
    the models that scored each directory's ``newest_chunks``.
    """
    from judder.services.waveform_export import read_model_ids, read_plant_version

    commands, plant_options = [], []
    if version := read_plant_version(settings):
        plant_file = f"plant-{version}.toml"
        commands.append(f"judder plant show --version {version} > {plant_file}")
        plant_options = ["--plant", plant_file]
    for directory, chunks in newest_chunks.items():
        options = list(plant_options)
        for model_id in read_model_ids(settings, machine, chunks):
            commands.append(shlex.join(["judder", "models", "export", model_id]))
            options += ["--model", f"{model_id}.model"]
        commands.append(_build_monitor_command(directory, machine, options))
    return commands


def _build_monitor_command(path: Path, machine: str, options: Sequence[str] = ()) -> str:
    report_name = f"{path.absolute().name.removesuffix('.csv')}.html"
    return shlex.join(
        ["judder", "monitor", str(path), "--machine", machine, *options, "--report", report_name]
    )
