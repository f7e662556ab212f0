"""The options and the output of ``judder train --from-repairs``."""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.listing import sanitize_text
from judder.errors import InputError

if TYPE_CHECKING:
    from judder.recordings import InputOptions
    from judder.services.repair_diagnosis_training import ValidatedJob
    from judder.services.repair_health_training import ScoredJob
    from judder.services.repair_history import RepairHistory

_PANEL = "From repairs"
FromRepairsOption = Annotated[
    bool,
    typer.Option(
        "--from-repairs",
        help="Learn from the archived windows before and after each job that was closed as "
        "repaired. --machine, --sensor and --regime narrow the selection.",
        rich_help_panel=_PANEL,
    ),
]
MachineTypeOption = Annotated[
    str | None,
    typer.Option(
        "--type",
        metavar="NAME",
        help="Machine type in the plant file, if the repaired machines have several.",
        rich_help_panel=_PANEL,
    ),
]
_SELECTING_OPTIONS = ("machine", "sensor", "channels", "regime")


def read_selected_repairs(options: InputOptions, machine_type: str | None) -> RepairHistory:
    """Read the repairs that the options select. An option that describes a file is an error."""
    from judder.services.repair_history import RepairFilter, read_repair_history
    from judder.settings import Settings

    for field in fields(options):
        if field.name not in _SELECTING_OPTIONS and getattr(options, field.name) != field.default:
            raise InputError(
                f"--from-repairs cannot be combined with the input option {field.name!r}",
                "Leave it out: archived windows have their own format.",
            )
    sensors = (options.sensor, *options.channels) if options.sensor else options.channels
    selection = RepairFilter(machine_type, options.machine, sensors, options.regime)
    return read_repair_history(Settings.from_environment(), selection)


def print_validated_jobs(jobs: list[ValidatedJob]) -> None:
    from judder.reports.printing import print_summary_table

    correct_count = sum(item.fault == item.predicted_class for item in jobs)
    print(f"\nWith each job held out, the model names {correct_count} of {len(jobs)} faults")
    rows = [
        {
            "repair": job.name,
            "windows before": str(len(job.faulty_chunks)),
            "after": str(len(job.healthy_chunks)),
            "found": fault,
            "named": predicted_class,
        }
        for job, fault, predicted_class in jobs
    ]
    print_summary_table(rows, "jobs")


def print_scored_jobs(jobs: list[ScoredJob]) -> None:
    from judder.reports.printing import print_summary_table

    print("The windows of each held-out job that are raised, or whose stage is not normal")
    rows = [
        {
            "repair": job.name,
            "found": job.event.fault or "",
            "raised before": f"{faulty.raised} of {faulty.scored}",
            "raised after": f"{healthy.raised} of {healthy.scored}",
            "stage before": f"{faulty.abnormal_stage} of {faulty.scored}",
            "stage after": f"{healthy.abnormal_stage} of {healthy.scored}",
        }
        for job, faulty, healthy in jobs
    ]
    print_summary_table(rows, "jobs")


def print_activation_hint(model_path: Path, history: RepairHistory, machine: str | None) -> None:
    target = ["--machine", machine or "NAME"]
    if history.machine_type and not machine:
        target = ["--type", history.machine_type]
    command = shlex.join(["judder", "models", "publish", str(model_path), *target])
    print(sanitize_text(f"The model is not active. To activate it, run: {command}"))
