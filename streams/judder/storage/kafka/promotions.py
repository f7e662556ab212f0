"""Passing a promoted run's states from a backfill to the worker of their partition."""

import hashlib

from judder.errors import RecordError
from judder.records.promotion import (
    SIGNAL_KEY,
    PromotionSignal,
    RunMachines,
    decode_run_machines,
    decode_signal,
    encode_run_machines,
    encode_signal,
)
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import PART_BYTES
from judder.storage.kafka.types import ConsumedRecord, OffsetRange, OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

_PART_KEY_PREFIX = SIGNAL_KEY + b"/"


def send_promotion(
    writer: KafkaWriter, partition: int, machines: RunMachines
) -> tuple[int, list[OutgoingRecord]]:
    """Store ``machines``, and then append their signal to the chunk topic.

    Returns the signal's offset, and the tombstones to write to the state topic once a checkpoint
    has passed it. Promoting the same run again reuses the keys, so a crash leaves nothing for good.
    """
    data, get_topic_name = encode_run_machines(machines), writer.settings.get_topic_name
    parts = [
        OutgoingRecord(
            _PART_KEY_PREFIX + f"{machines.run}/{start}".encode(),
            data[start : start + PART_BYTES],
            partition,
        )
        for start in range(0, len(data), PART_BYTES)
    ]
    receipts = writer.write(get_topic_name("state"), parts)
    digest = hashlib.sha256(data).hexdigest()
    signal = PromotionSignal(receipts[0].offset, receipts[-1].offset + 1, digest)
    record = OutgoingRecord(SIGNAL_KEY, encode_signal(signal), partition)
    [receipt] = writer.write(get_topic_name("chunks"), [record])
    return receipt.offset, [part._replace(value=None) for part in parts]


def read_promotion(reader: KafkaReader, record: ConsumedRecord) -> RunMachines:
    """Return the machines that the signal ``record`` refers to, or raise ``RecordError``."""
    signal, partition = decode_signal(record.value or b""), record.partition
    topic = reader.settings.get_topic_name("state")
    start, end = reader.get_offset_ranges(topic, [partition])[partition]
    offsets = OffsetRange(max(start, signal.start_offset), min(end, signal.end_offset))
    data = b"".join(
        part.value or b""
        for part in reader.read_ranges(topic, {partition: offsets})
        if (part.key or b"").startswith(_PART_KEY_PREFIX)
    )
    if hashlib.sha256(data).hexdigest() != signal.digest:
        raise RecordError(
            f"the states of a promoted backfill are missing from {topic}",
            "Repeat `judder backfill --promote`, unless that has been done already.",
        )
    return decode_run_machines(data)
