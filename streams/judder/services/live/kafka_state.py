"""The part of a site's state that comes from Kafka: alarms, the plant file and unscored events."""

import time
from typing import NamedTuple

from judder.records.chunk import Event
from judder.records.plant import Plant
from judder.registry.topic import Registry
from judder.services.live.episode_log import EpisodeIndex, EpisodeLog
from judder.settings import Settings
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.result_topics import AlarmFollower
from judder.storage.kafka.types import OffsetRange

_EVENT_SEARCH_SECONDS = 2.0
_MAX_EVENT_BYTES = 30_000  # a larger record cannot be an event, so it is not decoded


class KafkaState(NamedTuple):
    """The contents of the alarms topic, and the current plant file."""

    episodes: EpisodeIndex
    plant: Plant


class KafkaStateReader:
    """Reads the state incrementally: each call reads only the records that are new.

    One thread may call ``read_plant`` while another calls the other methods.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reader = KafkaReader(settings, fetch_max_wait_ms=10)
        self._alarm_follower = AlarmFollower(self._reader)
        self.registry: Registry | None = None  # until `read_plant` has connected
        self._next_chunk_offsets: dict[int, int] = {}  # where the search for events continues
        self._episode_log = EpisodeLog()

    def read_episodes(self) -> EpisodeIndex:
        return self._episode_log.update(self._alarm_follower.read_new_changes())

    def read_plant(self) -> Plant:
        self.registry = self.registry or Registry(self._settings)
        self.registry.refresh()
        return self.registry.view.get_plant()

    def read_new_events(self, since: int) -> list[Event]:
        """Return events that were appended to the chunk topic at or after ``since`` (ns).

        The search has a time limit, and the next call continues it. An event is written to every
        partition, so only the partition with the fewest remaining records is read.
        """
        topic = self._settings.get_topic_name("chunks")
        retained = self._reader.get_offset_ranges(topic, since=since)
        remaining = {
            partition: OffsetRange(max(start, self._next_chunk_offsets.get(partition, 0)), end)
            for partition, (start, end) in retained.items()
        }
        shortest = min(remaining, key=lambda partition: remaining[partition].size)
        events: list[Event] = []
        deadline = time.monotonic() + _EVENT_SEARCH_SECONDS
        for record in self._reader.read_ranges(topic, {shortest: remaining[shortest]}):
            if len(record.value or b"") <= _MAX_EVENT_BYTES:
                entries, _ = decode_records([record])
                events += [entry.record for entry in entries if isinstance(entry.record, Event)]
            self._next_chunk_offsets[shortest] = record.offset + 1
            if time.monotonic() > deadline:
                break
        return events

    def close(self) -> None:
        self._reader.close()
        if self.registry:
            self.registry.close()
