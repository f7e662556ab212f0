"""``judder plant``: creating, applying and inspecting plant files."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.input_options import EncodingOption, parse_pairs
from judder.cli.listing import (
    format_names,
    print_remark,
    print_table,
    sanitize_text,
    truncate_to_seconds,
)
from judder.cli.models import NoteOption, open_registry
from judder.cli.output_paths import check_output_paths
from judder.errors import InputError
from judder.text import format_count

if TYPE_CHECKING:
    from judder.records.machine_settings import MachineSettings
    from judder.registry.view import RegistryView

app = typer.Typer(
    name="plant",
    help="Create, check, apply or inspect a plant file.\n\nExample: judder plant apply plant.toml",
    no_args_is_help=True,
)


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(help="Plant file that describes every machine.")],
    note: NoteOption = None,
    base_version: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="NUMBER",
            help="Version that the file was edited from. Default: the latest when the command "
            "starts.",
        ),
    ] = None,
) -> None:
    """Validate a plant file, and make it the current version for all new chunks.

    The file is refused if another was applied since its base version.

    Example: judder plant apply plant.toml
    """
    started_at = time.time_ns()
    from judder.records.plant import read_plant_text
    from judder.registry.activations import apply_plant

    text = read_plant_text(file)
    with open_registry() as registry:
        previous = registry.view.get_plant()
        base_revision = _get_base_revision(registry.view, base_version, started_at)
        plant = apply_plant(registry, text, note, base_revision=base_revision)
        version = len(registry.view.plants)
    if plant is None:
        print(f"This file is version {version}, which is already applied.")
        return
    counts = format_count(len(plant.machines), "machine"), format_count(len(plant.types), "type")
    print(f"Version {version} applies from now on: {', '.join(counts)}.")
    changes = {
        "Added": [name for name in plant.machines if name not in previous.machines],
        "Changed": [
            name
            for name, settings in previous.machines.items()
            if plant.machines.get(name, settings) != settings
        ],
        "Back to the defaults": [name for name in previous.machines if name not in plant.machines],
    }
    for label, names in changes.items():
        if names:
            print(sanitize_text(f"{label}: {format_names(names)}"))


@app.command("import")
def import_assets(
    file: Annotated[Path, typer.Argument(help="An asset list, as CSV or Excel.")],
    out: Annotated[
        Path | None, typer.Option(help="Plant file to create. Default: standard output.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Sheet of an Excel workbook to read.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME", help="Column that contains a field, as in tag=Ref. Repeatable."
        ),
    ] = None,
    criticality: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT=GRADE", help="Criticality for a cell value, as in 5=high. Repeatable."
        ),
    ] = None,
    power_unit: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="Power unit for rows without one: kW, W, MW, hp or PS."),
    ] = None,
    mounting: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="Mounting for rows without one: rigid or flexible."),
    ] = None,
    bearings: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Table of bearing designations and their defect frequencies."
        ),
    ] = None,
    encoding: EncodingOption = None,
) -> None:
    """Convert a maintenance system's asset list to a plant file.

    Example: judder plant import assets.xlsx --out plant.toml
    """
    from judder.assets import ImportOptions, format_plant_text, read_assets
    from judder.records.plant import parse_plant
    from judder.reports.plant_review import review_plant

    check_output_paths([out], [file, bearings])
    if out and out.exists():
        raise InputError(
            f"{out} exists, and may contain settings that the asset list lacks",
            "Choose another --out, and compare the two files.",
        )
    columns = {key.lower(): name for key, name in parse_pairs("--column", column)}
    grades = {
        key.casefold(): grade.lower() for key, grade in parse_pairs("--criticality", criticality)
    }
    default_unit, default_mounting = (text and text.lower() for text in (power_unit, mounting))
    options = ImportOptions(
        sheet, columns, grades, default_unit, default_mounting, bearings, encoding
    )
    asset_list = read_assets(file, options)
    text = format_plant_text(asset_list.assets)
    if out:
        out.write_bytes(text.encode())
    else:
        sys.stdout.buffer.write(text.encode())  # UTF-8, whatever the console's encoding
        sys.stdout.flush()
    classified_count = sum(
        asset.settings.get("iso_class", "none") != "none" for asset in asset_list.assets
    )
    machines = format_count(len(asset_list.assets), "machine")
    print_remark(f"{machines}, {classified_count:,} with an ISO class.")
    print_remark(f"Read {', '.join(f'{key} from {name!r}' for key, name in asset_list.columns)}.")
    for note in asset_list.notes:
        print_remark(f"Note: {note}.")
    for remark, names in review_plant(parse_plant(text)).items():
        print_remark(f"{remark}: {format_names(names)}.")
    if out:
        print_remark(f"Next: judder plant check {out}, and then judder plant apply {out}")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="Plant file to check.")],
    machine: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Machine whose forcing frequencies to list."),
    ] = None,
) -> None:
    """Validate a plant file without applying it, and list the machines that lack a zone or figures.

    Example: judder plant check plant.toml --machine roll-3
    """
    from judder.records.plant import read_plant
    from judder.reports.plant_review import review_machine, review_plant

    plant = read_plant(file)
    if machine is None:
        print(sanitize_text(f"{file} is valid: {format_count(len(plant.machines), 'machine')}."))
        for remark, names in review_plant(plant).items():
            print(sanitize_text(f"{remark}: {', '.join(names)}."))
        return
    if machine not in plant.machines:
        raise InputError(
            f"{file} has no machine {machine!r}",
            f"Its machines are: {format_names(list(plant.machines)) or 'none'}.",
        )
    _print_frequencies(plant.machines[machine])
    for remark in review_machine(plant.machines[machine]):
        print(sanitize_text(f"{remark}."))


def _print_frequencies(settings: MachineSettings) -> None:
    """Print each line in orders and in Hz, at the lowest and the highest declared speed."""
    from judder.pipeline.limits.iso import get_iso_class
    from judder.reports.frequency_table import build_frequency_table, format_frequency

    speeds, lines = build_frequency_table(settings)
    rows = [
        [
            line.label,
            *map(format_frequency, (line.order, *line.frequencies)),
            f"±{line.tolerance:.1%}" if line.tolerance else None,
        ]
        for line in lines
    ]
    print_table(["line", "order", *(f"Hz at {rpm:g} rpm" for rpm in speeds), "tolerance"], rows)
    if (iso_class := get_iso_class(settings, "")) not in (None, "none"):
        print(f"ISO class: {iso_class}.")


@app.command()
def show(
    version: Annotated[
        int | None, typer.Option(min=1, help="Version to print. Default: the latest.")
    ] = None,
) -> None:
    """Print a plant file as it was applied.

    Example: judder plant show --version 3 > plant.toml
    """
    with open_registry() as registry:
        plants = registry.view.plants
    if not plants:
        raise InputError("no plant file has been applied", "See `judder plant apply`.")
    if (version or 0) > len(plants):
        raise InputError(f"there is no version {version}", f"The latest version is {len(plants)}.")
    print(plants[(version or 0) - 1].item.entry.decompress_text(), end="")


@app.command()
def history() -> None:
    """List the versions of the plant file, with their time, author and note.

    Example: judder plant history
    """
    from judder.records.times import format_time

    with open_registry() as registry:
        plants = registry.view.plants
    rows = [
        [number, truncate_to_seconds(format_time(time)), plant.entry.author, plant.entry.note]
        for number, (time, plant) in enumerate(plants, 1)
    ]
    if rows:
        print_table(["version", "time", "by", "note"], rows)
    else:
        print_remark("No plant file has been applied.")


def _get_base_revision(view: RegistryView, base_version: int | None, started_at: int) -> str:
    """Return the revision of ``base_version``, by default of the latest before ``started_at``."""
    from judder.registry.view import ACTIVATION_DELAY

    if base_version is None:
        # A command returns `ACTIVATION_DELAY` after its write, so one that wrote within half of
        # that time was still running. The other half allows for a difference between the clocks.
        concurrent_times = range(started_at - ACTIVATION_DELAY // 2, time.time_ns())
        base_version = sum(applied_at not in concurrent_times for applied_at, _ in view.plants)
    if base_version > len(view.plants):
        raise InputError(
            f"there is no version {base_version}", f"The latest version is {len(view.plants)}."
        )
    return view.plants[base_version - 1].item.entry.revision if base_version else ""
