"""The plant of `judder demo`: four days in which a bearing, a gear, a fan and a tool degrade."""

import math
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import count, dropwhile, takewhile

from judder.pipeline.catalog import Catalog
from judder.records.chunk import Chunk, Event
from judder.records.model_file import ModelFile
from judder.records.plant import parse_plant
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import gearbox
from judder.simulation.duty import Duty, OperatingPoint
from judder.simulation.faults import Fault
from judder.simulation.milling import MillingMachine
from judder.simulation.rotating import RotatingMachine
from judder.simulation.sampling import START, Sampling, create_rng, merge_by_time

HISTORY = 4 * DAY
RECORD_COUNT = 9566  # within HISTORY; the total of the progress bar
GEARBOX_NAME = "gearbox-1"
_GEARBOX_INTERVAL = 15 * MINUTE
_MILL_START = 2 * DAY


def read_plant_text() -> str:
    """Return the TOML of the demo's plant file."""
    return files(__package__).joinpath("demo_plant.toml").read_text(encoding="utf-8")


def generate_records(
    start: int = START, since: int = 0, until: float = HISTORY
) -> Iterator[Chunk | Event]:
    """Yield all machines' records in time order, from `since` to before `until` ns after `start`.

    No new fault begins after `HISTORY`, but the mill's tools keep wearing and being changed.
    """
    mill = MillingMachine(
        "mill-1",
        tools=(("O1001/T1", 52),),
        sampling=Sampling(MINUTE, ("spindle",), start=start + _MILL_START),
    )
    records = merge_by_time(
        *(machine.chunks(since=since) for machine in _build_rotating_machines(start)),
        _generate_gearbox_chunks(start, since),
        mill.records(since=max(0, since - _MILL_START) // mill.cycle_time),
    )
    records = dropwhile(lambda record: record.time - start < since, records)
    return takewhile(lambda record: record.time - start < until, records)


def build_catalog() -> Catalog:
    """Build a catalog with the plant file and the gearbox's model, for scoring without Kafka."""
    model = train_crack_model()
    catalog = Catalog.from_plant(parse_plant(read_plant_text()))
    catalog.activate(0, "machine", GEARBOX_NAME, model.slot, model)
    return catalog


def train_crack_model() -> ModelFile:
    """Train the gearbox's diagnosis model, on seeds that the demo's records do not use."""
    from judder.pipeline.diagnosis.trained.training import train_diagnosis

    recordings_by_class = {
        name: [[_build_gearbox_chunk(START, index, crack_size, seed) for index in range(16)]]
        for seed, (name, crack_size) in enumerate(gearbox.CRACK_SIZES.items(), 1)
    }
    return train_diagnosis(recordings_by_class, "spectrum").model


def _build_rotating_machines(start: int) -> list[RotatingMachine]:
    single_sensor = Sampling(sensors=("drive-end",), start=start)
    two_sensors = replace(single_sensor, sensors=("drive-end", "free-end"))
    pump = RotatingMachine(sampling=single_sensor, duty=Duty(daily_swing=6))
    fan = replace(pump, rpm=1485, sampling=replace(single_sensor, window=8192))
    loads = (OperatingPoint("loaded"), OperatingPoint("unloaded", load=0.3))
    spall = Fault("outer_race", 0.6, 60 * HOUR, 40 * HOUR, sensor="drive-end")
    return [
        replace(pump, name="pump-1", sampling=two_sensors),
        replace(pump, name="pump-2", sampling=two_sensors, faults=(spall,)),
        replace(pump, name="pump-3", duty=Duty(stops=((80 * HOUR, math.inf),))),
        replace(pump, name="pump-4", faults=(Fault("flat", begins=87 * HOUR),)),
        replace(pump, name="pump-5", faults=(Fault("misalignment", 2.8),)),
        replace(pump, name="compressor-1", duty=Duty(points=loads, labels="regime")),
        replace(pump, name="mixer-1", duty=Duty(shift=(14, 30), warm_up=HOUR)),
        replace(fan, name="fan-1", faults=(Fault("unbalance", 4.6, 54 * HOUR, 42 * HOUR),)),
        replace(fan, name="fan-2", faults=(Fault("silent", begins=90 * HOUR),)),
    ]


def _generate_gearbox_chunks(start: int, since: int) -> Iterator[Chunk]:
    """Yield a gear whose tooth cracks at hour 60. The crack turns serious from hour 82 to 88."""
    healthy_size, slight_size, serious_size = gearbox.CRACK_SIZES.values()
    for index in count(since // _GEARBOX_INTERVAL):
        hours = index * _GEARBOX_INTERVAL / HOUR
        growth = min(max((hours - 82) / 6, 0), 1)
        size = healthy_size if hours < 60 else slight_size + growth * (serious_size - slight_size)
        yield _build_gearbox_chunk(start, index, size, seed=0)


def _build_gearbox_chunk(start: int, index: int, crack_size: float, seed: int) -> Chunk:
    samples = gearbox.simulate_gear_vibration(create_rng(GEARBOX_NAME, seed, index), crack_size)
    time = start + index * _GEARBOX_INTERVAL
    return Chunk(
        GEARBOX_NAME, "casing", time, gearbox.SAMPLE_RATE, "g", samples.tobytes(), rpm=gearbox.RPM
    )
