"""Fleets of like machines, and the statuses that the pipeline derives from their records."""

import zlib

import numpy as np
from msgspec.structs import replace

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.overall_values import OverallValues
from judder.records.plant import parse_plant
from judder.records.status import SensorStatus
from judder.records.times import HOUR
from judder.records.typical_levels import TypicalLevel, encode_typical_levels
from judder.services.peers.comparison import compare_machine, find_outliers
from judder.services.peers.index import PeerIndex
from judder.simulation import START

SISTER_LEVELS = {"p1": 0.8, "p2": 0.9, "p3": 1.0, "p4": 1.1, "p5": 1.25}  # mm/s; the median is 1
_SINGLE_TYPE_PLANT = parse_plant("[types.pump]\n[defaults]\ntype = 'pump'")


def build_plant_text(machines, type_keys=""):
    tables = "".join(f"[machines.'{name}']\ntype = 'pump'\n" for name in machines)
    return f"[types.pump]\n{type_keys}\n{tables}"


def build_readings(machine, velocity, count=6, interval=HOUR, start=START, sensor="de", **values):
    """Return overall values that scatter by 2% about ``velocity``."""
    rng = np.random.default_rng([zlib.crc32(machine.encode()), start])
    return [
        OverallValues(machine, sensor, start + index * interval, velocity * float(gain), **values)
        for index, gain in enumerate(rng.normal(1, 0.02, count))
    ]


def scale_chunks(chunks, gain):
    return [
        replace(chunk, samples=(np.frombuffer(chunk.samples, "<f4") * np.float32(gain)).tobytes())
        for chunk in chunks
    ]


def build_peer_index(levels):
    """Index one velocity for each machine, without the pipeline."""
    statuses = [
        SensorStatus(
            START, f"m{number}", "de", START, state="running", interval=60.0,
            levels=encode_typical_levels([TypicalLevel("velocity", float(level), START)]),
        )
        for number, level in enumerate(levels)
    ]  # fmt: skip
    return PeerIndex(statuses, _SINGLE_TYPE_PLANT, START)


class ScoredFleet:
    """Scores records as if each arrived when it was sampled, and retains the newest statuses."""

    def __init__(self, plant_text):
        self.plant = parse_plant(plant_text)
        self.pipeline = Pipeline(Catalog.from_plant(self.plant))
        self.statuses, self.now = {}, 0

    def score(self, *series):
        records = sorted((item for items in series for item in items), key=lambda item: item.time)
        results = self.pipeline.process([LogEntry(record, record.time) for record in records])
        assert not results.rejected_entries
        self.statuses |= {(item.machine, item.sensor): item for item in results.sensor_statuses}
        self.now = max(self.now, records[-1].time)
        return results

    def score_levels(self, levels, **options):
        self.score(*(build_readings(name, level, **options) for name, level in levels.items()))

    def send_event(self, machine, kind):
        self.score([Event(machine, self.now + 1, kind)])

    def build_index(self, delay=0):
        return PeerIndex(self.statuses.values(), self.plant, self.now + delay)

    def find_outliers(self, retained=(), delay=0):
        return find_outliers(self.build_index(delay), retained)

    def compare(self, machine):
        return compare_machine(self.build_index(), machine)
