"""Publishing the demo's simulated plant to Kafka. A later run resumes where the last stopped."""

import math
import re
import threading
import time
from contextlib import closing

from judder.errors import InputError
from judder.gateway import Gateway
from judder.records.chunk import Chunk
from judder.records.plant import parse_plant
from judder.records.times import MINUTE, SECOND, format_time, parse_time
from judder.registry.activations import apply_plant, publish_model
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.simulation import demo, weeks
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OffsetRange

# The first line of the stored plant file records the simulation's start time after this text.
# Later runs parse the line, so the text must not change.
_HEADER_TEMPLATE = "# The simulated plant of `judder demo --stream{}`, begun at "
_TAIL_RECORD_COUNT = 50  # the records of each partition that are searched for the last chunk


class DemoStream:
    """The demo's records, from the first one that has not been published yet.

    The constructor stores the plant file and the gearbox's model, unless the registry has them. It
    raises ``InputError`` if another plant uses the prefix.
    """

    def __init__(self, settings: Settings, is_weeks_demo: bool = False) -> None:
        if is_weeks_demo:
            history, plant_text = weeks.HISTORY, weeks.read_plant_text()
        else:
            history, plant_text = demo.HISTORY, demo.read_plant_text()
        header = _HEADER_TEMPLATE.format(" --weeks" if is_weeks_demo else "")
        last_chunk_time = _find_last_chunk_time(settings, plant_text)
        history_start = time.time_ns() // MINUTE * MINUTE - history
        with Registry(settings) as registry:
            start = _read_start_time(registry, header)
            if start is None and (registry.view.plants or last_chunk_time):
                raise InputError(
                    f"a plant already uses the prefix {settings.prefix!r}, and the demo would "
                    "replace its plant file or mix with its machines",
                    "Give the demo its own JUDDER_PREFIX and JUDDER_INFLUX_DB, and run "
                    "`judder setup` and `judder worker` with them.",
                )
            if start is None:
                start = history_start
                apply_plant(registry, f"{header}{format_time(start)}\n\n{plant_text}")
            if not is_weeks_demo:
                _ensure_gearbox_model(registry)
        # Workers drop a duplicate of a sensor's newest chunk, but would store an older one as late.
        elapsed = max(last_chunk_time or 0, history_start, start) - start
        self._records = (
            weeks.generate_records(start, elapsed)
            if is_weeks_demo
            else demo.generate_records(start, elapsed, math.inf)
        )
        self._next_record = next(self._records)

    def publish_due_records(self, gateway: Gateway, stop: threading.Event) -> int:
        """Publish every record whose time has passed, and return their number.

        They wait in the gateway's spool while Kafka is down.
        """
        record_count = 0
        while self._next_record.time <= time.time_ns() and not stop.is_set():
            gateway.publish(self._next_record)
            self._next_record = next(self._records)
            record_count += 1
        return record_count

    def publish_in_real_time(self, gateway: Gateway, stop: threading.Event) -> None:
        """Publish each record at its time, until ``stop`` is set."""
        while not stop.wait(max(0, self._next_record.time - time.time_ns()) / SECOND):
            self.publish_due_records(gateway, stop)


def _ensure_gearbox_model(registry: Registry) -> None:
    if not registry.catalog.get_config(demo.GEARBOX_NAME, None).diagnosis_model:
        publish_model(registry, demo.train_crack_model(), "machine", demo.GEARBOX_NAME)


def _read_start_time(registry: Registry, header: str) -> int | None:
    """Return the start time in the current plant file, or None if it does not have ``header``."""
    if not (plants := registry.view.plants):
        return None
    match = re.match(re.escape(header) + r"(\S+)", plants[-1].item.entry.decompress_text())
    return parse_time(match[1]) if match else None


def _find_last_chunk_time(settings: Settings, plant_text: str) -> int | None:
    """Return the time of the last chunk from any machine that ``plant_text`` names."""
    machines = parse_plant(plant_text).machines
    topic = settings.get_topic_name("chunks")
    with closing(KafkaReader(settings)) as reader:
        tails = {
            partition: OffsetRange(max(start, end - _TAIL_RECORD_COUNT), end)
            for partition, (start, end) in reader.get_offset_ranges(topic).items()
        }
        entries, _ = decode_records(reader.read_ranges(topic, tails))
    chunks = (entry.record for entry in entries if isinstance(entry.record, Chunk))
    return max((chunk.time for chunk in chunks if chunk.machine in machines), default=None)
