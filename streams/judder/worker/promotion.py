"""Switches machines to the state of a promoted backfill, at the offset of its signal."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import call

from judder.backfill.continuation import continue_run
from judder.errors import RecordError
from judder.pipeline.episode.promotion import promote_state
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.snapshot import decode_snapshot, encode_snapshot
from judder.pipeline.state import MachineState
from judder.records.chunk import LogEntry
from judder.records.model_file import decode_model
from judder.records.overall_values import DEFAULT_SENSOR, OverallValues
from judder.records.promotion import SIGNAL_KEY, RunMachine, RunMachines
from judder.records.rejection import Rejection
from judder.records.results import LearnedBaseline, Results
from judder.records.times import MILLISECOND
from judder.storage.influx.line_protocol import encode_results
from judder.storage.kafka.promotions import read_promotion
from judder.storage.kafka.types import ConsumedRecord, OffsetRange
from judder.worker.admission import MachineAdmission
from judder.worker.connections import WorkerConnections
from judder.worker.partition_state import PartitionState
from judder.worker.result_writer import write_results

log = logging.getLogger("judder")

type RecordsByPartition = Mapping[int, Sequence[ConsumedRecord]]


def split_at_signals(
    batch: RecordsByPartition,
) -> Iterator[tuple[RecordsByPartition, list[ConsumedRecord]]]:
    """Yield consecutive parts of ``batch``, each with the signals with which its partitions end."""
    while batch:
        part, signals, remainder = dict(batch), [], {}
        for partition, records in batch.items():
            keys = [record.key for record in records]
            if SIGNAL_KEY in keys:
                end = keys.index(SIGNAL_KEY) + 1
                part[partition] = records[:end]
                signals.append(records[end - 1])
                if end < len(records):
                    remainder[partition] = records[end:]
        yield part, signals
        batch = remainder


class PromotionHandler:
    """Applies promotions to the machines in ``pipeline``. Applying one again changes nothing."""

    def __init__(
        self,
        connections: WorkerConnections,
        pipeline: Pipeline,
        admission: MachineAdmission,
        stop_event: threading.Event,
    ) -> None:
        self._connections = connections
        self._pipeline = pipeline
        self._admission = admission
        self._stop_event = stop_event

    def apply_signal(self, signal: ConsumedRecord, state: PartitionState) -> None:
        """Switch the machines of ``signal``. All earlier records must have been scored.

        1. Read the run's states, and continue them with the records up to the signal.
        2. Load each machine's live state, as for a measurement at the signal's offset.
        3. Replace that state, and write the new statuses, alarm changes and baselines.
        """
        if not state.skip_checkpointed([signal]):
            return
        connections, append_time = self._connections, signal.timestamp * MILLISECOND
        try:
            promotion = self._retry(partial(self._read_and_continue, signal))
        except RecordError as error:
            origin = signal.topic, signal.partition, signal.offset
            reports = [Rejection(str(error), *origin, append_time)]
            write_results(connections, [], Results(), reports, self._stop_event)
            return

        machines = {machine.name: machine for machine in promotion.machines}
        # Admission follows a machine to a partition only for a measurement. These are not scored.
        placeholders = [
            LogEntry(
                OverallValues(name, DEFAULT_SENSOR, append_time, load=0.0),
                append_time,
                signal.partition,
                signal.offset,
            )
            for name in machines
        ]
        for entries, reports, _ in self._admission.split_into_rounds([placeholders]):
            results = Results()
            for entry in entries:
                state.mark_recovered(entry.record.machine)
                self._replace_state(machines[entry.record.machine], entry, results)
            write_results(connections, [], results, reports, self._stop_event)
        log.info("Promoted the run %r for %d machines.", promotion.run, len(machines))

    def _read_and_continue(self, signal: ConsumedRecord) -> RunMachines:
        connections, partition = self._connections, signal.partition
        promotion = read_promotion(connections.reader, signal)
        start_offset = connections.get_offset_ranges([partition])[partition].start

        def write_run_rows(results: Results) -> None:
            connections.write_points(encode_results(results, promotion.run))
            connections.activity.record_activity()

        ranges = {partition: OffsetRange(max(promotion.next_offset, start_offset), signal.offset)}
        catalog = connections.registry.catalog
        continue_run(
            connections.settings, catalog, promotion.machines, ranges, write_run_rows, call
        )
        return promotion

    def _replace_state(self, machine: RunMachine, entry: LogEntry, results: Results) -> None:
        name, partition, append_time = machine.name, entry.partition, entry.appended or 0
        live = self._pipeline.snapshot(partition, name)
        promoted = decode_snapshot(machine.state)
        changes = promote_state(
            decode_snapshot(live) if live else MachineState(name),
            promoted,
            machine.open_changes,
            self._connections.registry.catalog.get_config(name, append_time).settings,
            append_time,
            is_truncated=machine.is_truncated,
        )
        self._pipeline.restore(partition, name, encode_snapshot(promoted))
        results.alarms += changes.alarms
        results.sensor_statuses += changes.sensor_statuses
        results.machine_statuses += changes.machine_statuses
        results.learned += [
            LearnedBaseline(name, decode_model(baseline.model), partition, baseline.offset)
            for baseline in machine.baselines
        ]

    def _retry[Result](self, operation: Callable[[], Result]) -> Result:
        return self._connections.retry(operation, self._stop_event)
