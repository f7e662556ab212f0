"""Counts false alarms on simulated healthy machines with shifts, warm-up, loads and weather."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import batched

from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import START, TRIAXIAL, Duty, OperatingPoint, RotatingMachine, Sampling
from judder.simulation.wireless import WirelessSensor
from tests.support.pipeline_driver import create_pipeline, feed_records

ISO_CLASS = "medium-rigid"  # zone C begins at 2.8 mm/s
_SHIFTS = (None, (6, 22), (8, 17), (0, 16), (22, 24))
_LOAD_POINTS = (OperatingPoint("full"), OperatingPoint("part", load=0.55))
_LOAD_AND_SPEED_POINTS = (*_LOAD_POINTS, OperatingPoint("slow", speed=0.75, load=0.6))


def make_healthy_machine(seed: int, sampling: Sampling) -> RotatingMachine:
    """Create a machine that reports its regime, its speed or neither, depending on ``seed``."""
    labels = ("regime", "rpm", "none")[seed % 3]
    duty = Duty(
        shift=_SHIFTS[seed % len(_SHIFTS)],
        warm_up=(30 + 30 * (seed % 4)) * MINUTE,
        points=_LOAD_POINTS if labels == "none" and seed % 2 else _LOAD_AND_SPEED_POINTS,
        change_every=(3 + seed % 7) * HOUR + 7 * MINUTE,
        labels=labels,
        daily_swing=4 + seed % 9,
    )
    rpm = (2970, 1480, 1775, 985)[seed % 4]
    return RotatingMachine(f"machine-{seed}", seed, rpm, sampling, duty)


def make_healthy_sensor(seed: int, start: int = START, interval: int = HOUR) -> WirelessSensor:
    """Create a sensor of overall values, with the duty of ``make_healthy_machine``."""
    machine = make_healthy_machine(seed, Sampling())
    return replace(
        WirelessSensor(machine.name, "de", seed, interval, start, machine.duty, machine.rpm),
        velocity=0.8 + 0.1 * (seed % 11),
        rms=0.1 + 0.07 * (seed % 13),
        temperature_rise=15 + 2 * (seed % 10),
    )


def simulate_hourly_machines(seeds: Iterable[int]):
    """Yield the chunks of each machine: one triaxial window per hour for 30 days."""
    for seed in seeds:
        yield make_healthy_machine(seed, Sampling(every=HOUR, sensors=TRIAXIAL)).chunks(30 * DAY)


def simulate_continuous_machines(seeds: Iterable[int], duration: int = 2 * DAY):
    """Yield the chunks of each machine: windows without gaps for ``duration``."""
    for seed in seeds:
        yield make_healthy_machine(seed, Sampling(every=None)).chunks(duration)


def count_conditions(chunks_by_machine) -> Counter:
    """Score each machine separately, and count rows and machines.

    The keys are each condition (rows), ``machines CONDITION`` (machines that ever had it) and
    ``machines`` (all machines).
    """
    counts = Counter()
    for chunks in chunks_by_machine:
        pipeline, row_counts = create_pipeline(), Counter()
        for batch in batched(chunks, 4096, strict=False):  # bounds the rows in memory
            row_counts.update(row.condition for row in feed_records(pipeline, batch).rows)
        counts += row_counts + Counter(f"machines {condition}" for condition in row_counts)
        counts["machines"] += 1
    return counts


def count_sensor_episodes(seeds: Iterable[int], interval: int = HOUR) -> Counter:
    """Count the episodes of each healthy sensor of overall values in 30 days, by machine."""
    counts = Counter()
    for seed in seeds:
        pipeline = create_pipeline(MachineSettings(iso_class=ISO_CLASS))
        sensor = make_healthy_sensor(seed, interval=interval)
        changes = feed_records(pipeline, sensor.generate_values(30 * DAY)).alarms
        counts.update(change.machine for change in changes if change.change == "raised")
    return counts
