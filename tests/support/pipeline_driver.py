"""Runs records through the pipeline, for tests and benchmarks."""

from itertools import groupby, islice

import numpy as np

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Chunk, LogEntry
from judder.records.plant import Plant
from judder.records.results import Results
from judder.records.times import SECOND
from judder.simulation import START


def create_pipeline(settings=None, models=(), **options):
    return Pipeline(Catalog.from_plant(Plant(settings) if settings else None, models), **options)


def feed_records(pipeline, records, batch_size=256):
    """Process ``records`` in batches, and return the concatenated ``Results``."""
    merged, remaining = Results(), iter(records)
    while entries := [LogEntry(record) for record in islice(remaining, batch_size)]:
        results = pipeline.process(entries)
        for name in Results.__struct_fields__:
            total = getattr(merged, name)
            total += getattr(results, name)
            setattr(merged, name, total)
    return merged


def run_pipeline(records, settings=None, models=()):
    """Process ``records`` with a new pipeline, in which all machines have ``settings``."""
    return feed_records(create_pipeline(settings, models), records)


class StatusTracker:
    """A pipeline that retains the newest status of each sensor and machine, as InfluxDB does.

    Statuses are produced only for entries that have append times.
    """

    def __init__(self, settings=None):
        self.settings, self.sensors, self.machines = settings, {}, {}
        self.pipeline = create_pipeline(settings)

    def process(self, entries):
        results = self.pipeline.process(entries)
        for status in results.sensor_statuses:
            self._store_status(self.sensors, (status.machine, status.sensor), status)
        for status in results.machine_statuses:
            self._store_status(self.machines, status.machine, status)
        return results

    def restart(self, machine):
        """Replace the pipeline by a new one that is restored from the machine's snapshot."""
        state, self.pipeline = self.pipeline.snapshot(0, machine), create_pipeline(self.settings)
        self.pipeline.restore(0, machine, state)

    @staticmethod
    def _store_status(statuses, key, status):
        assert key not in statuses or status.time > statuses[key].time
        statuses[key] = status


def make_chunks(windows, rate=10_000, interval=10 * SECOND, start=START, **fields):
    """Return a chunk for each row of ``windows``. ``interval=None`` makes them contiguous."""
    fields = {"machine": "pump", "sensor": "sensor", "unit": "g"} | fields
    step = interval or round(len(windows[0]) / rate * SECOND)
    return [
        Chunk(
            time=start + index * step,
            rate=rate,
            samples=np.asarray(window, "<f4").tobytes(),
            **fields,
        )
        for index, window in enumerate(windows)
    ]


def get_column(rows, name):
    return np.array([getattr(row, name) for row in rows])


def list_transitions(rows, name="condition"):
    """Return the values of a column, with consecutive duplicates removed."""
    return [value for value, _ in groupby(getattr(row, name) for row in rows)]
