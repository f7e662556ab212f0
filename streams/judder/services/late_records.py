"""Tells a publisher which of its records are late, without waiting for a worker to score them."""

from contextlib import closing, suppress

from judder.errors import JudderError
from judder.records.chunk import Event, Measurement
from judder.records.limits import MAX_CLOCK_LEAD
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.results import query_newest_row_times
from judder.storage.kafka.consumer_group import read_backlog
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OffsetRange

_MAX_UNSCORED_RECORDS = 100  # that are read from the end of each partition
_QUERY_TIMEOUT_SECONDS = 5.0


class LateRecordCounter:
    """Counts the records that are older than the newest one of their sensor and kind.

    Create it before sending. It learns the newest times from the live rows and from the records
    that are not scored yet. A host that may not read one of those goes without it.
    """

    def __init__(self, settings: Settings, machines: list[str]) -> None:
        self.late_count = 0
        self._newest_times: dict[tuple[str, str, bool], int] = {}
        # In this order, a record that is scored meanwhile is still found.
        with suppress(JudderError):
            self._read_unscored_records(settings, {machine.encode() for machine in machines})
        with suppress(JudderError), closing(InfluxDatabase(settings, _QUERY_TIMEOUT_SECONDS)) as db:
            for machine in machines:
                for (sensor, is_waveform), time in query_newest_row_times(db, machine).items():
                    self._advance((machine, sensor, is_waveform), time)

    def add_record(self, record: Measurement) -> None:
        """Count ``record`` if it is late."""
        self.late_count += self._newest_times.get(_get_key(record), 0) > record.time

    def _advance(self, key: tuple[str, str, bool], time: int) -> None:
        self._newest_times[key] = max(time, self._newest_times.get(key, 0))

    def _read_unscored_records(self, settings: Settings, keys: set[bytes]) -> None:
        with closing(KafkaReader(settings)) as reader:
            ranges = {
                partition: OffsetRange(max(start, end - _MAX_UNSCORED_RECORDS), end)
                for partition, (start, end), _ in read_backlog(reader)
            }
            records = reader.read_ranges(settings.get_topic_name("chunks"), ranges)
            entries, _ = decode_records(record for record in records if record.key in keys)
        for entry in entries:
            record = entry.record
            if (
                not isinstance(record, Event)
                and record.time <= (entry.appended or 0) + MAX_CLOCK_LEAD
            ):
                self._advance(_get_key(record), record.time)


def _get_key(record: Measurement) -> tuple[str, str, bool]:
    return record.machine, record.sensor, record.rate > 0
