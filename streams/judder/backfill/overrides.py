"""Puts the plant file and the models of a promoted run into effect for new records."""

from collections.abc import Sequence

from judder.backfill.replayer import BackfillJob
from judder.records.backfill_journal import MachineOutcome
from judder.records.plant import Plant
from judder.registry.activations import apply_plant, publish_model
from judder.registry.topic import Registry
from judder.storage.kafka.snapshots import list_stored_machines


def apply_overrides(
    registry: Registry, job: BackfillJob, outcomes: Sequence[MachineOutcome]
) -> list[str]:
    """Apply them for the machines of ``outcomes``, and return a sentence on each step."""
    note, notes = f"promoted with the backfill {job.run}", []
    if job.plant and job.plant_text is not None:
        machines = {outcome.machine for outcome in outcomes}
        if _list_changed_machines(registry, job.plant, machines):
            if obstacle := _find_plant_obstacle(registry, job, job.plant, machines):
                notes.append(
                    f"The run's plant file was not applied, because {obstacle}. Its settings apply "
                    "to new records only after `judder plant apply`."
                )
            else:
                apply_plant(registry, job.plant_text, note)
                notes.append("The run's plant file is now the current one.")
    # What an operator has activated or rolled back since the run began is the newer decision.
    changed_slots = {
        (entry.name, entry.slot)
        for applied_at, entry in registry.view.activations
        if entry.scope == "machine" and applied_at > job.plan.started
    }
    for model in job.models:
        activated = [
            outcome.machine
            for outcome in outcomes
            if model.id in outcome.model_ids
            and (outcome.machine, model.slot) not in changed_slots
            and publish_model(registry, model, "machine", outcome.machine, note)
        ]
        if activated:
            notes.append(f"The model {model.id} is now active for {', '.join(sorted(activated))}.")
    return notes


def _find_plant_obstacle(
    registry: Registry, job: BackfillJob, plant: Plant, machines: set[str]
) -> str | None:
    """Return why applying ``plant`` would change more than the run has shown, if it would."""
    if any(applied_at > job.plan.started for applied_at, _ in registry.view.plants):
        return "another one has been applied since the run began"
    others = list_stored_machines(job.settings) | registry.view.get_plant().machines.keys()
    if changed := _list_changed_machines(registry, plant, others - machines):
        return f"it would also change machines outside the run, such as {changed[0]}"
    return None


def _list_changed_machines(registry: Registry, plant: Plant, machines: set[str]) -> list[str]:
    current = registry.view.get_plant()
    return sorted(
        name for name in machines if plant.get_settings(name) != current.get_settings(name)
    )
