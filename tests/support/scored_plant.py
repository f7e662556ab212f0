"""A small plant with faults, events and configuration changes, scored by a real worker."""

from contextlib import closing

from kafka import TopicPartition
from msgspec.structs import replace

from judder.gateway import Gateway
from judder.pipeline.training import train_health
from judder.records.chunk import Chunk, Event
from judder.records.times import HOUR, MINUTE
from judder.registry import activations
from judder.registry.topic import Registry
from judder.simulation import START, Fault, RotatingMachine, Sampling, merge_by_time
from judder.storage.kafka.reader import KafkaReader

PLANT_TEXT = (
    '[defaults]\nbaseline = 40\nsite = "north"\n[types.motor]\n[machines.pump-7]\ntype = "motor"\n'
)
# These are durations since `START`.
TRUNCATION_TIME = 6 * HOUR  # tests delete the records before this time
CONFIG_CHANGE_TIME = 8 * HOUR  # a new model and a new plant file take effect
END_TIME = 16 * HOUR
SINGLE_SENSOR_SAMPLING = Sampling(every=2 * MINUTE, window=1024)
DUAL_SENSOR_SAMPLING = Sampling(every=2 * MINUTE, window=1024, sensors=("de", "nde"))
PUMP = RotatingMachine(
    "pump-7",
    sampling=DUAL_SENSOR_SAMPLING,
    faults=(Fault("outer_race", 1.0, 9 * HOUR, 2 * HOUR, 12 * HOUR),),
)
FAN = RotatingMachine(
    'fan "2", Süd', sampling=SINGLE_SENSOR_SAMPLING, faults=(Fault("inner_race", 1.0, 13 * HOUR),)
)
# It is damaged before `TRUNCATION_TIME`, so a baseline learned from there would hide the fault.
WORN = RotatingMachine(
    "worn", sampling=SINGLE_SENSOR_SAMPLING, faults=(Fault("outer_race", 1.0, 4 * HOUR),)
)


def generate_records():
    return merge_by_time(
        PUMP.chunks(END_TIME),
        FAN.chunks(END_TIME),
        WORN.chunks(END_TIME),
        RotatingMachine("relearns-at-truncation", sampling=SINGLE_SENSOR_SAMPLING).chunks(END_TIME),
        RotatingMachine("learns-at-truncation", sampling=SINGLE_SENSOR_SAMPLING).chunks(
            END_TIME, since=TRUNCATION_TIME - 30 * MINUTE
        ),
        RotatingMachine("added-later", sampling=SINGLE_SENSOR_SAMPLING).chunks(
            END_TIME, since=TRUNCATION_TIME + HOUR
        ),
        [
            Event("relearns-at-truncation", START + TRUNCATION_TIME - 21 * MINUTE, "relearn"),
            Event("pump-7", START + 11 * HOUR + 31 * MINUTE, "ack", note="bearing ordered"),
            Event("pump-7", START + 12 * HOUR + MINUTE, "relearn"),
        ],
    )


def run_live_scoring(site):
    """Score all records with a worker, and return the end offsets at ``TRUNCATION_TIME``."""
    records = list(generate_records())
    chunks = [record for record in records if isinstance(record, Chunk)]

    def publish_range(start, end):
        with Gateway(settings=site.settings, spool=False) as gateway:
            for record in records:
                if START + start <= record.time < START + end:
                    gateway.publish(record)

    worker = site.start_worker()
    with Registry(site.settings) as registry:
        activations.apply_plant(registry, PLANT_TEXT)
        publish_range(0, TRUNCATION_TIME)
        truncation_offsets = read_end_offsets(site)
        publish_range(TRUNCATION_TIME, CONFIG_CHANGE_TIME)
        last = next(
            chunk
            for chunk in reversed(chunks)
            if chunk.machine == "worn" and chunk.time < START + CONFIG_CHANGE_TIME
        )
        site.publish([last, replace(last, time=last.time - MINUTE)])  # a duplicate, a late chunk
        site.send([{"key": b"worn", "value": b"malformed"}])
        activations.publish_model(registry, train_health(FAN.chunks(3 * HOUR)), "machine", FAN.name)
        activations.apply_plant(registry, PLANT_TEXT.replace("north", "south"))
        publish_range(CONFIG_CHANGE_TIME, END_TIME)
    site.wait_for_rows(len(chunks))
    worker.terminate()
    assert worker.wait(120) == 0, site.read_logs()
    return truncation_offsets


def read_end_offsets(site, topic="chunks") -> dict[TopicPartition, int]:
    name = site.settings.get_topic_name(topic)
    with closing(KafkaReader(site.settings)) as reader:
        end_offsets = reader.get_end_offsets(name)
    return {TopicPartition(name, partition): end for partition, end in end_offsets.items()}
