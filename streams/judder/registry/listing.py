"""The registry's contents as JSON values, for the output of ``judder models``."""

from collections.abc import Mapping
from typing import Any

from judder.errors import RecordError
from judder.pipeline.baseline.files import describe_baselines
from judder.records.times import format_time
from judder.registry.topic import Registry, StoredBaseline
from judder.registry.view import RegisteredModel, RegistryView

type JsonObject = dict[str, Any]


def list_models(
    registry: Registry, machine: str | None = None, max_baselines: int | None = None
) -> tuple[list[JsonObject], int]:
    """Summarize the stored models and the latest ``max_baselines`` learned baselines, oldest first.

    ``machine`` limits the list to the models of that machine and its type. Also returns the number
    of older baselines that were omitted.
    """
    view = registry.view
    selected: dict[str, RegisteredModel | StoredBaseline] = {**view.models}
    if machine is not None:
        activated_ids = {change["model"] for change in list_changes(view, machine)}
        selected = {key: item for key, item in selected.items() if key in activated_ids}
    baselines = list(registry.read_baselines(machine))
    first_index = 0 if max_baselines is None else len(baselines) - max_baselines
    selected |= {
        baseline.model.id: baseline
        for index, baseline in enumerate(baselines)
        if index >= first_index or baseline.model.id in selected
    }
    active_targets = _get_active_targets(view)
    summaries = []
    for item in sorted(selected.values(), key=lambda item: item.time):
        try:
            summaries.append(_summarize_model(item, active_targets))
        except RecordError as error:
            view.report_skipped(f"the learned baseline {item.model.id}", error)
    return summaries, sum(baseline.model.id not in selected for baseline in baselines)


def describe_model(registry: Registry, item: RegisteredModel | StoredBaseline) -> JsonObject:
    """Return a model's summary with its settings, provenance and activation history."""
    model = item.model
    changes = list_changes(registry.view)
    return _summarize_model(item, _get_active_targets(registry.view)) | {
        "settings": {key: value for key, value in model.settings.items() if key != "baselines"},
        "provenance": model.provenance,
        "history": [change for change in changes if change["model"] == model.id],
    }


def list_changes(view: RegistryView, machine: str | None = None) -> list[JsonObject]:
    """List activations and rollbacks, oldest first; with ``machine``, only its and its type's."""
    machine_type = view.get_plant().get_settings(machine).type if machine else None
    targets = (("machine", machine), ("type", machine_type))
    return [
        {
            "time": format_time(time),
            "action": entry.action,
            entry.scope: entry.name,
            "slot": entry.slot,
            "model": entry.model,
            "author": entry.author,
            "note": entry.note,
        }
        for time, entry in view.activations
        if machine is None or (entry.scope, entry.name) in targets
    ]


def _summarize_model(
    item: RegisteredModel | StoredBaseline, active_targets: Mapping[str, list[JsonObject]]
) -> JsonObject:
    model = item.model
    baselines = [] if model.kind == "diagnosis" else describe_baselines(model)
    return {
        "id": model.id,
        "kind": model.kind,
        "stored": format_time(item.time),
        "author": item.author if isinstance(item, RegisteredModel) else None,
        "learned_by": item.machine if isinstance(item, StoredBaseline) else None,
        "active": active_targets.get(model.id, []),
        "baselines": [
            baseline | {key: format_time(baseline[key]) for key in ("first", "last")}
            for baseline in baselines
        ],
    }


def _get_active_targets(view: RegistryView) -> dict[str, list[JsonObject]]:
    """Return each active model's targets by its id, as ``{"machine": name}`` or ``{"type": …}``."""
    targets: dict[str, list[JsonObject]] = {}
    for (scope, name, _), stack in view.activation_stacks.items():
        if stack:
            targets.setdefault(stack[-1], []).append({scope: name})
    return targets
