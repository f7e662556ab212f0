"""Keeps what a promotion needs of each machine up to date, while a run scores its records."""

from collections.abc import Iterable

from judder.records.chunk import Event, LogEntry
from judder.records.model_file import encode_model
from judder.records.promotion import RunBaseline, RunMachine
from judder.records.results import Results


def track_entries(machines: dict[str, RunMachine], entries: Iterable[LogEntry]) -> None:
    """Add new machines, and note the partition to which each has sent last."""
    for entry in entries:
        if not isinstance(record := entry.record, Event):
            machine = machines.get(record.machine)
            if machine is None:
                machine = machines[record.machine] = RunMachine(record.machine)
            # A record from a file has no position, and locates only a machine with no other.
            appended = (entry.appended or 0) if entry.offset >= 0 else 0
            if appended >= machine.appended:
                machine.partition, machine.appended = entry.partition, appended


def track_results(machines: dict[str, RunMachine], results: Results) -> None:
    """Note the machines' open episodes and learned baselines."""
    for change in results.alarms:
        machine = machines.setdefault(change.machine, RunMachine(change.machine))
        machine.open_changes = [] if change.change == "cleared" else [*machine.open_changes, change]
    for learned in results.learned:
        baseline = RunBaseline(encode_model(learned.model), learned.offset)
        machines[learned.machine].baselines.append(baseline)
