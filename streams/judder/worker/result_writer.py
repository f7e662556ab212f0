"""Writes a scored batch: rows to InfluxDB, and alarm changes and rejections to Kafka."""

import logging
import threading
from collections.abc import Sequence

from judder.records.alarm import encode_alarm
from judder.records.chunk import Event, LogEntry
from judder.records.rejection import Rejection, encode_rejection
from judder.records.results import Results
from judder.storage.influx.archive import encode_waveforms
from judder.storage.influx.client import RejectedLine
from judder.storage.influx.line_protocol import LIVE_RUN, encode_results
from judder.storage.kafka.decoding import build_rejection
from judder.storage.kafka.types import OutgoingRecord
from judder.worker.connections import WorkerConnections

log = logging.getLogger("judder")


def write_results(
    connections: WorkerConnections,
    entries: Sequence[LogEntry],
    results: Results,
    earlier_rejections: Sequence[Rejection],
    stop_event: threading.Event,
) -> int:
    """Write the ``results`` of scoring ``entries``, and return the number of rejections written.

    1. Write the alarm changes to the alarms topic. They go first, so that a reader who has seen a
       row in InfluxDB also finds its alarm change.
    2. Write the rows, statuses and archived waveforms to InfluxDB. Old rows invalidate rollups.
    3. Write the learned baselines to the registry.
    4. Write to the rejected topic: ``earlier_rejections``, the entries that the pipeline rejected,
       and those whose rows InfluxDB rejected in step 2.

    Each step is retried until it is acknowledged, and is safe to repeat. Raises
    ``RetryInterruptedError`` if a step fails after ``stop_event`` is set.
    """
    alarm_records = [
        OutgoingRecord(change.machine.encode(), encode_alarm(change)) for change in results.alarms
    ]
    connections.retry(lambda: connections.write_records("alarms", alarm_records), stop_event)

    lines = encode_results(results, LIVE_RUN) + encode_waveforms(results.waveforms)

    def write_lines() -> list[RejectedLine]:
        with connections.rollup_invalidator.hold_row_lease(results.rows):
            return connections.write_points(lines)

    line_errors = connections.retry(write_lines, stop_event)

    connections.retry(lambda: connections.registry.store_baselines(results.learned), stop_event)

    topic = connections.chunk_topic.name
    rejections = [
        *earlier_rejections,
        *(
            build_rejection(topic, rejected.entry, rejected.reason)
            for rejected in results.rejected_entries
        ),
        *(_build_row_rejections(topic, entries, results, line_errors) if line_errors else ()),
    ]
    rejection_records = [
        OutgoingRecord(rejection.origin.encode(), encode_rejection(rejection))
        for rejection in rejections
    ]
    connections.retry(lambda: connections.write_records("rejected", rejection_records), stop_event)
    return len(rejections)


def _build_row_rejections(
    topic: str,
    entries: Sequence[LogEntry],
    results: Results,
    line_errors: Sequence[tuple[int, str]],
) -> list[Rejection]:
    """Return a rejection of the source entry of each row that InfluxDB rejected.

    ``line_errors`` has the index and cause of each rejected line. The rows are the first lines.
    """
    rows = [*results.rows, *results.late_rows]
    first_entry_by_row_key = {
        (record.machine, record.sensor, record.time): entry
        for entry in reversed(entries)
        if not isinstance(record := entry.record, Event)
    }
    # After a gateway's clock is set back, a row's time differs from its chunk's time. Such a row
    # is attributed to its sensor's last entry.
    last_entry_by_sensor = {(entry.record.machine, entry.record.sensor): entry for entry in entries}
    if other_causes := [cause for index, cause in line_errors if index >= len(rows)]:
        log.warning(
            "InfluxDB rejected %d points that are not rows: %s", len(other_causes), other_causes[0]
        )
    rejections = []
    for index, cause in line_errors:
        if index < len(rows):
            row = rows[index]
            entry = first_entry_by_row_key.get(
                (row.machine, row.sensor, row.time), last_entry_by_sensor[row.machine, row.sensor]
            )
            rejections.append(build_rejection(topic, entry, f"InfluxDB rejected its row: {cause}"))
    return rejections
