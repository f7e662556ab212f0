"""The decoder and the expected value for each record file that release 0.1.0 wrote."""

import struct

import numpy as np

from judder.errors import RecordError
from judder.records.alarm import AlarmChange, decode_alarm
from judder.records.backfill_journal import (
    BackfillOptions,
    BackfillPlan,
    FinishedPartition,
    MachineOutcome,
    decode_journal_entry,
)
from judder.records.chunk import Chunk, Event
from judder.records.machine_settings import Bearing, Limits, MachineSettings
from judder.records.model_file import ModelFile, decode_model
from judder.records.plant import Plant, parse_plant
from judder.records.registry_entry import (
    Activation,
    LearnedBaselineEntry,
    StoredModel,
    StoredPlant,
    decode_registry_entry,
)
from judder.records.rejection import Rejection, decode_rejection
from judder.records.wire import decode_record
from tests.support.release_fixtures import RELEASE_0_1_0

SAMPLE_DIRECTORY = RELEASE_0_1_0 / "records"
TIME = 1_772_352_000_000_000_001
PUMP = "Pumpe Süd 7"
RAMP = struct.pack("<256h", *range(-128, 128))
CHUNK = Chunk(PUMP, "P-101/A", TIME, 25_600.0, "mg", RAMP, "i2", 0.5, 1797.0, "full", 41.5)
MOTOR = MachineSettings(
    "motor", "north", rpm=1797, bearings=(Bearing(bpfo=3.05, bpfi=4.95),), limits=Limits(4.5, 7.1)
)


def decode_plant(data):
    return parse_plant(data.decode(errors="replace"))


def decode_stored_plant(data):
    entry = decode_registry_entry(data)
    if not isinstance(entry, StoredPlant):
        raise RecordError("the registry entry is not a plant file")
    return entry.decompress_text(), entry.author, entry.note


SAMPLES = {
    "chunk.msgpack": (decode_record, CHUNK),
    "chunk.json": (decode_record, CHUNK),
    "event.msgpack": (decode_record, Event(PUMP, TIME, "relearn", "P-101/A", "full", "new seal")),
    "model.msgpack": (
        decode_model,
        ModelFile.build("health", {"window": 4096}, {"mean": np.arange(3.0)}, {"files": ["a"]}),
    ),
    "plant.toml": (decode_plant, Plant(MachineSettings(site="north"), ("motor",), {PUMP: MOTOR})),
    "alarm.json": (
        decode_alarm,
        AlarmChange("9c1f", PUMP, TIME + 1, TIME, "escalated", "alarm", "de", reason="up 9 dB"),
    ),
    "rejection.json": (
        decode_rejection,
        Rejection("too short", "judder.chunks", 3, 17, TIME, PUMP, PUMP, "de", TIME),
    ),
    "registry-model.msgpack": (decode_registry_entry, StoredModel(b"a model file", "ops@host")),
    "registry-activation.msgpack": (
        decode_registry_entry,
        Activation("type", "motor", "health", "3f9a1c", "rollback", "ops@host", "too nervous"),
    ),
    "registry-plant.msgpack": (decode_stored_plant, ("[machines.a]\n", "ops@host", None)),
    "registry-learned.msgpack": (
        decode_registry_entry,
        LearnedBaselineEntry(PUMP, b"a model file", 3, 17),
    ),
    "backfill-plan.json": (
        decode_journal_entry,
        BackfillPlan(
            BackfillOptions("judder.chunks", TIME, None, (PUMP,), ("3f9a1c",)), {3: (0, 17)}, TIME
        ),
    ),
    "backfill-machine.json": (
        decode_journal_entry,
        MachineOutcome(PUMP, TIME, TIME + 9, 5, True, [(TIME, None)]),
    ),
    "backfill-finished.json": (decode_journal_entry, FinishedPartition(3, 1, 2)),
}
