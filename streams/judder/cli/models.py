"""``judder models``: storing, activating and inspecting the models in the registry."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli import model_tables
from judder.cli.listing import JsonOption, print_json, print_remark, sanitize_text
from judder.errors import InputError
from judder.text import format_count

if TYPE_CHECKING:
    from judder.records.model_file import ModelFile
    from judder.records.registry_entry import ActivationScope
    from judder.registry.topic import Registry

app = typer.Typer(
    name="models",
    help="Store models, and choose which one scores a machine.\n\nExample: judder models list",
    no_args_is_help=True,
)
ModelIdArgument = Annotated[
    str, typer.Argument(metavar="ID", help="Model id, or a unique prefix of at least 4 characters.")
]
MachineOption = Annotated[
    str | None, typer.Option("--machine", metavar="NAME", help="Name of the machine.")
]
MachineTypeOption = Annotated[
    str | None, typer.Option("--type", metavar="NAME", help="Machine type in the plant file.")
]
NoteOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Reason for the change, kept in the history.")
]
MAX_LISTED_BASELINES = 20


@app.command()
def publish(
    file: Annotated[
        Path, typer.Argument(help="Model file from `judder train` or `judder models export`.")
    ],
    machine: MachineOption = None,
    type_name: MachineTypeOption = None,
    store_only: Annotated[
        bool,
        typer.Option(
            "--store-only", help="Store the model without activating it, to test it in a backfill."
        ),
    ] = False,
    note: NoteOption = None,
) -> None:
    """Store a model, activate it, and print its id.

    Example: judder models publish pump.model --machine pump-7
    """
    from judder.records.model_file import read_model
    from judder.registry.activations import store_model

    if store_only and (machine or type_name):
        raise InputError(
            "--store-only cannot be combined with --machine or --type",
            "Leave out --machine and --type.",
        )
    target = None if store_only else _parse_target(machine, type_name)
    model = read_model(file)
    with open_registry() as registry:
        if target:
            _activate_model(registry, model, *target, note)
        else:
            store_model(registry, model)
    print(model.id)


@app.command()
def activate(
    id: ModelIdArgument,
    machine: MachineOption = None,
    type_name: MachineTypeOption = None,
    note: NoteOption = None,
) -> None:
    """Activate a stored model, or a baseline that a machine learned earlier.

    Example: judder models activate 3f9a1c --type motor
    """
    from judder.registry.activations import find_model, find_source_machine

    with open_registry() as registry:
        model = find_model(registry, id).model
        if machine is None and type_name is None:
            machine = find_source_machine(registry, model)
        _activate_model(registry, model, *_parse_target(machine, type_name), note)
    print(model.id)


@app.command()
def rollback(
    id: Annotated[
        str,
        typer.Argument(
            metavar="[ID]", help="Model to deactivate. Default: the last one activated."
        ),
    ] = "",
    machine: MachineOption = None,
    type_name: MachineTypeOption = None,
    note: NoteOption = None,
) -> None:
    """Undo the latest activation. Repeat the command to undo earlier ones.

    Example: judder models rollback --machine pump-7
    """
    from judder.registry.activations import roll_back_model

    scope, name = _parse_target(machine, type_name)
    with open_registry() as registry:
        removed_id, restored_id = roll_back_model(registry, scope, name, id, note)
    outcome = f"{restored_id} is active again" if restored_id else "there is no earlier model"
    print(sanitize_text(f"{removed_id} is no longer active for the {scope} {name}; {outcome}."))


@app.command("list")
def list_stored_models(machine: MachineOption = None, as_json: JsonOption = False) -> None:
    """List the stored models and the baselines that machines learned.

    Example: judder models list --machine pump-7
    """
    from judder.registry.listing import list_models

    with open_registry() as registry:
        max_baselines = None if as_json or machine else MAX_LISTED_BASELINES
        models, omitted_count = list_models(registry, machine, max_baselines)
    if as_json:
        print_json(models)
    elif models:
        model_tables.print_models(models)
    else:
        print_remark("No models yet. Machines learn baselines, or see `judder models publish`.")
    if omitted_count:
        print_remark(
            f"And {format_count(omitted_count, 'older learned baseline')}: use --machine or --json."
        )


@app.command()
def show(id: ModelIdArgument, as_json: JsonOption = False) -> None:
    """Show a model's settings, provenance and activation history.

    Example: judder models show 3f9a1c
    """
    from judder.registry.activations import find_model
    from judder.registry.listing import describe_model

    with open_registry() as registry:
        model = describe_model(registry, find_model(registry, id))
    if as_json:
        print_json(model)
    else:
        model_tables.print_model(model)


@app.command()
def history(machine: MachineOption = None, as_json: JsonOption = False) -> None:
    """List every activation and rollback, with its time, author and note.

    Example: judder models history --machine pump-7
    """
    from judder.registry.listing import list_changes

    with open_registry() as registry:
        changes = list_changes(registry.view, machine)
    if as_json:
        print_json(changes)
    elif changes:
        model_tables.print_changes(changes)
    else:
        print_remark("No model has been activated.")


@app.command()
def export(
    id: ModelIdArgument,
    out: Annotated[Path | None, typer.Option(help="File to write. Default: ID.model.")] = None,
) -> None:
    """Save a model or a learned baseline as a file, for `monitor --model` or another site.

    Example: judder models export 3f9a1c --out pump.model
    """
    from judder.records.model_file import write_model
    from judder.registry.activations import find_model

    with open_registry() as registry:
        model = find_model(registry, id).model
    out = out or Path(f"{model.id}.model")
    write_model(model, out)
    print(out)


def open_registry() -> Registry:
    """Connect to the registry that the environment's settings name."""
    from judder.registry.topic import Registry
    from judder.settings import Settings

    return Registry(Settings.from_environment())


def _parse_target(machine: str | None, type_name: str | None) -> tuple[ActivationScope, str]:
    if (machine is None) == (type_name is None):
        raise InputError(
            "the model needs exactly one target", "Give either --machine NAME or --type NAME."
        )
    return ("machine", machine) if machine is not None else ("type", type_name or "")


def _activate_model(
    registry: Registry, model: ModelFile, scope: ActivationScope, name: str, note: str | None
) -> None:
    from judder.registry import activations
    from judder.services.machine_names import get_target_warning

    is_changed = activations.publish_model(registry, model, scope, name, note)
    timing = "now" if is_changed else "already"
    print_remark(f"The {model.kind} model {model.id} is {timing} active for the {scope} {name}.")
    if warning := get_target_warning(registry, scope, name):
        print_remark(warning)
