"""Operators' changes to the registry: publishing and rolling back models, and applying plants."""

import getpass
import socket

from msgspec import UNSET
from msgspec.structs import replace

from judder.errors import InputError, JudderError
from judder.records.limits import MAX_NOTE_LENGTH
from judder.records.model_file import ModelFile, encode_model
from judder.records.names import check_name
from judder.records.plant import Plant, parse_plant
from judder.records.registry_entry import (
    Activation,
    ActivationScope,
    StoredModel,
    StoredPlant,
    pack_names,
)
from judder.records.times import format_time
from judder.registry.topic import Registry, StoredBaseline
from judder.registry.view import RegisteredModel, RegistryView, check_model

MIN_ID_PREFIX_LENGTH = 4


class PlantConflictError(JudderError):
    """The plant file has changed since the version on which a change is based."""


def find_model(registry: Registry, id_prefix: str) -> RegisteredModel | StoredBaseline:
    """Return the model or learned baseline whose id is ``id_prefix``, or uniquely starts so."""
    models = registry.view.models
    if id_prefix in models:
        return models[id_prefix]
    matches: dict[str, RegisteredModel | StoredBaseline] = {}
    if len(id_prefix) >= MIN_ID_PREFIX_LENGTH:
        matches |= {item.model.id: item for item in registry.read_baselines(id_prefix=id_prefix)}
        matches |= {key: item for key, item in models.items() if key.startswith(id_prefix)}
    if not matches:
        raise InputError(f"the registry has no model {id_prefix!r}", "See `judder models list`.")
    if len(matches) > 1:
        raise InputError(
            f"{len(matches)} model ids start with {id_prefix!r}", "Give more characters of the id."
        )
    return next(iter(matches.values()))


def find_source_machine(registry: Registry, model: ModelFile) -> str | None:
    """Return the machine that learned ``model``, or None if it is not a learned baseline."""
    baselines = registry.read_baselines(id_prefix=model.id) if model.kind == "baseline" else ()
    return next((baseline.machine for baseline in baselines), None)


def store_model(registry: Registry, model: ModelFile) -> None:
    """Store ``model`` without activating it. This is idempotent."""
    check_model(model)
    existing = registry.view.models.get(model.id)
    if existing is None:
        registry.append(StoredModel(encode_model(model), _get_author()))
    elif existing.model.checksum != model.checksum:
        raise InputError(f"another model in the registry has the id {model.id}", "Train it again.")


def publish_model(
    registry: Registry, model: ModelFile, scope: ActivationScope, name: str, note: str | None = None
) -> bool:
    """Store ``model``, and activate it for the machine or type ``name``.

    Returns False if it was already active there.
    """
    check_name(scope, name)
    check_note(note)
    store_model(registry, model)
    if registry.view.activation_stacks.get((scope, name, model.slot), [])[-1:] == [model.id]:
        return False
    registry.append(Activation(scope, name, model.slot, model.id, "activate", _get_author(), note))
    return True


def roll_back_model(
    registry: Registry,
    scope: ActivationScope,
    name: str,
    id_prefix: str = "",
    note: str | None = None,
) -> tuple[str, str | None]:
    """Undo the latest activation that is in effect for ``name`` and matches ``id_prefix``.

    Returns the id of the deactivated model, and the id of the model that is active again, if any.
    """
    check_note(note)
    for _, entry in reversed(registry.view.activations):
        if (entry.scope, entry.name, entry.action) != (scope, name, "activate"):
            continue
        stack = registry.view.activation_stacks[scope, name, entry.slot]
        if stack[-1:] == [entry.model] and stack[-1].startswith(id_prefix):
            removed_id, restored_id = stack[-1], stack[-2] if len(stack) > 1 else None
            registry.append(
                Activation(scope, name, entry.slot, restored_id, "rollback", _get_author(), note)
            )
            return removed_id, restored_id
    description = f"model {id_prefix!r}" if id_prefix else "model"
    raise InputError(
        f"no {description} is active for the {scope} {name!r}", "See `judder models history`."
    )


def apply_plant(
    registry: Registry,
    text: str,
    note: str | None = None,
    *,
    base_revision: str | None = None,
    author: str | None = None,
    waits: bool = True,
) -> Plant | None:
    """Make ``text`` the current plant file, and return it parsed, or None if it already is.

    This is a compare-and-set. It raises ``PlantConflictError`` and changes nothing unless the
    current file is ``base_revision``, a value of ``RegistryView.plant_revision``. The default is
    the revision that ``registry`` last read. Every reader decides this by the order of the log.

    ``author`` defaults to this process's user. With ``waits``, the file is in effect on return.
    """
    check_note(note)
    view = registry.view
    base_revision = view.plant_revision if base_revision is None else base_revision
    entry = StoredPlant.from_text(text, author or _get_author(), note)
    plant = parse_plant(text)
    registry.refresh()
    if view.plant_revision == entry.revision:
        return None
    version_count = len(view.plants)
    if view.plant_revision == base_revision:
        added = sorted(plant.machines.keys() - view.get_plant().machines.keys())
        packed_names = pack_names(added) if len(added) < len(plant.machines) else UNSET
        write = registry.append if waits else registry.write
        write(replace(entry, base_revision=base_revision, added=packed_names))
    if all(version.entry.packed != entry.packed for _, version in view.plants[version_count:]):
        raise _build_conflict_error(view)
    return plant


def _build_conflict_error(view: RegistryView) -> PlantConflictError:
    cause = "no plant file has been applied"
    if view.plants:
        applied_at, version = view.plants[-1]
        cause = (
            f"{version.entry.author} applied version {len(view.plants)} at "
            f"{format_time(applied_at)}, and this change would undo it"
        )
    return PlantConflictError(
        f"the plant file was not applied, because {cause}",
        "Merge your change into the output of `judder plant show`, and apply that.",
    )


def check_note(note: str | None) -> None:
    if note and len(note) > MAX_NOTE_LENGTH:
        raise InputError(f"the note has {len(note):,} characters; the limit is {MAX_NOTE_LENGTH:,}")


def _get_author() -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        user = "unknown"
    return f"{user}@{socket.gethostname()}"
