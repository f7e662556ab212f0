"""``judder train``: creates a health model or a diagnosis model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.input_options import add_input_options, parse_option
from judder.cli.output_paths import check_output_paths
from judder.cli.repair_training import (
    FromRepairsOption,
    MachineTypeOption,
    print_activation_hint,
    print_scored_jobs,
    print_validated_jobs,
    read_selected_repairs,
)
from judder.errors import InputError
from judder.records.times import parse_duration

if TYPE_CHECKING:
    from judder.recordings import InputOptions
    from judder.records.model_file import ModelFile

app = typer.Typer(
    name="train",
    help="Train a health or diagnosis model.\n\n"
    "Example: judder train health good.wav --out pump.model",
    no_args_is_help=True,
)
_KAFKA_PANEL = "From Kafka, with --machine and no PATH"
_ModelPathOption = Annotated[Path, typer.Option("--out", metavar="FILE", help="Output model file.")]


@app.command()
@add_input_options
def health(
    options: InputOptions,
    model_path: _ModelPathOption,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH", help="Recordings of the healthy machine.")
    ] = None,
    faulty_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--faulty",
            metavar="PATH",
            help="Recording of the faulty machine, used for feature selection. Repeatable.",
        ),
    ] = None,
    plant_path: Annotated[
        Path | None,
        typer.Option(
            "--plant", metavar="FILE", help="Plant file with the machine's kind and speed."
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help="Start of the healthy time range.",
            rich_help_panel=_KAFKA_PANEL,
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            "--to",
            metavar="TIME",
            help="End of the healthy time range.",
            rich_help_panel=_KAFKA_PANEL,
        ),
    ] = None,
    topic: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Topic to read instead of the configured chunk topic.",
            rich_help_panel=_KAFKA_PANEL,
        ),
    ] = None,
    from_repairs: FromRepairsOption = False,
    machine_type: MachineTypeOption = None,
) -> None:
    """Train a health model, which has a baseline for each sensor and regime.

    Example: judder train health good/*.csv --rate 25600 --unit g --out pump.model
    """
    from judder.analysis.training.health import train_health_from_recordings
    from judder.records.model_file import write_model
    from judder.records.plant import read_plant
    from judder.reports.printing import print_notes

    from_kafka = bool(since or until or topic)
    if bool(paths) + from_kafka + from_repairs != 1 or (from_kafka and not options.machine):
        raise InputError(
            "the healthy windows must come either from recordings, from Kafka or from repairs",
            "Pass PATH..., or --machine with --from and --to, or --from-repairs.",
        )
    if from_repairs and faulty_paths:
        raise InputError("--faulty cannot be combined with --from-repairs")
    _check_machine_type(machine_type, from_repairs)
    faulty_paths = faulty_paths or []
    check_output_paths([model_path], [*(paths or []), *faulty_paths, plant_path])
    plant = read_plant(plant_path) if plant_path else None
    history = read_selected_repairs(options, machine_type) if from_repairs else None
    if history:
        from judder.services.repair_health_training import train_health_from_repairs

        model, jobs, notes = train_health_from_repairs(history, plant)
        print_scored_jobs(jobs)
    elif paths:
        model, notes = train_health_from_recordings(paths, faulty_paths, options, plant)
    else:
        from judder.services.history_training import train_health_from_history

        model, notes = train_health_from_history(
            options, faulty_paths, plant, since=since, until=until, topic=topic
        )
    write_model(model, model_path)
    _print_baselines(model)
    print_notes(notes)
    print(f"Wrote {model_path}: model {model.id}")
    if history:
        print_activation_hint(model_path, history, options.machine)


@app.command()
@add_input_options
def diagnosis(
    options: InputOptions,
    model_path: _ModelPathOption,
    directory: Annotated[
        Path | None,
        typer.Argument(
            metavar="DIR", help="Directory with one subdirectory of recordings for each class."
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="spectrum, envelope, emd, emd-pca or emd-slle; auto selects one by "
            "cross-validation.",
        ),
    ] = "auto",
    diagnose_every: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="Minimum interval between a worker's diagnoses of a sensor."
        ),
    ] = "1m",
    report_path: Annotated[
        Path | None, typer.Option("--report", metavar="HTML", help="Write a validation report.")
    ] = None,
    from_repairs: FromRepairsOption = False,
    machine_type: MachineTypeOption = None,
) -> None:
    """Train a classifier of fault types and severities on labelled recordings or on repairs.

    Example: judder train diagnosis gears/ --rate 10000 --unit g --out gears.model
    """
    from judder.analysis.training.diagnosis import LabelledRecordings
    from judder.pipeline.diagnosis.trained.training import check_method
    from judder.records.model_file import write_model
    from judder.reports.diagnosis_tables import print_validation
    from judder.reports.printing import print_notes

    if (directory is not None) == from_repairs:
        raise InputError(
            "the labelled windows must come either from recordings or from repairs",
            "Pass DIR, or --from-repairs.",
        )
    _check_machine_type(machine_type, from_repairs)
    check_method(method)
    diagnosis_interval = parse_option("--diagnose-every", diagnose_every, parse_duration)
    history, jobs = None, None
    if directory is not None:
        recordings = LabelledRecordings(directory, options)
        check_output_paths([model_path, report_path], recordings.paths)
        training, notes = recordings.train_model(method, diagnosis_interval), recordings.notes
    else:
        from judder.services.repair_diagnosis_training import train_diagnosis_from_repairs

        check_output_paths([model_path, report_path], [])
        history = read_selected_repairs(options, machine_type)
        training, jobs, notes = train_diagnosis_from_repairs(history, method, diagnosis_interval)
    write_model(training.model, model_path)
    print_validation(training)
    if jobs:
        print_validated_jobs(jobs)
    print_notes(training.list_notes() + notes)
    if report_path:
        from judder.reports.html.diagnosis import write_diagnosis_report

        write_diagnosis_report(training, report_path)
        print(f"Wrote {report_path}")
    print(f"Wrote {model_path}: model {training.model.id}")
    if history:
        print_activation_hint(model_path, history, options.machine)


def _check_machine_type(machine_type: str | None, from_repairs: bool) -> None:
    if machine_type is not None and not from_repairs:
        raise InputError("--type is valid only with --from-repairs")


def _print_baselines(model: ModelFile) -> None:
    from judder.pipeline.baseline.files import describe_baselines
    from judder.reports.printing import print_summary_table

    rows = [
        {
            "sensor": baseline["sensor"],
            "regime": baseline["regime"] or "",
            "speed": f"{baseline['rpm']:,.0f} rpm" if baseline["rpm"] else "",
            "windows": f"{baseline['windows']:,} × {baseline['window']:,} "
            f"at {baseline['rate']:,.6g} Hz",
            "RMS": f"{baseline['rms']:.3g} {baseline['unit']}",
            "features kept": " ".join(map(str, baseline["features"])),
        }
        for baseline in describe_baselines(model)
    ]
    print_summary_table(rows, "baselines")
