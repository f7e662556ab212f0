"""Generates the chunks of a large fleet cheaply."""

from collections.abc import Iterator

from judder.records.chunk import Chunk
from judder.records.times import MINUTE
from judder.simulation import START, RotatingMachine


def generate_fleet_chunks(
    machine_count: int, window_count: int, sensors: int = 1
) -> Iterator[Chunk]:
    """Cycle through simulated windows. Odd-numbered machines get louder, and end in alarm."""
    pool = [window.tobytes() for window in RotatingMachine("pump").windows(997)]
    for step in range(window_count):
        for machine in range(machine_count):
            gain = 1 + machine % 2 * max(0, 10 * step / window_count - 8)
            for sensor in range(sensors):
                samples = pool[(step * (machine + 1) + sensor) % len(pool)]
                names, time = (f"pump-{machine}", f"axis {sensor}"), START + step * MINUTE
                yield Chunk(*names, time, 10_000, "g", samples, scale=gain, rpm=2970)
