"""A batch of entries as the columns that the compiled loop reads."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from judder.pipeline.extract.feature_batch import FeatureBatch
from judder.pipeline.steady.loop import NO_ARRIVAL, RECORD, SCORE_COUNT
from judder.records.chunk import Chunk, LogEntry


class RecordBatch:
    """The entries of one batch, grouped into series.

    A series is the chunks of one sensor that differ only in their samples, times, speed, load and
    temperature. Entries that are not chunks form the series 0.
    """

    def __init__(self, entries: Sequence[LogEntry], features: FeatureBatch) -> None:
        self.entries, self.features = entries, features
        self.series_by_key: dict[Hashable, int] = {None: 0}
        series_by_key, records, row = self.series_by_key, [], 0
        notes, speeds, extended = features.notes, features.speeds, features.unextended_velocities_db
        skipped = features.skipped
        for entry in entries:
            chunk = entry.record
            if not isinstance(chunk, Chunk):
                records.append((0, 0, 0, 0, 0.0, 0.0, False))
                continue
            key = (
                entry.partition, chunk.machine, chunk.sensor, chunk.regime, chunk.cut, chunk.unit,
                chunk.rate, features.sample_counts[row], chunk.rpm is None, not chunk.pulses,
                chunk.ignored_keys, notes[row], extended[row] is None,
            )  # fmt: skip
            series = series_by_key.setdefault(key, len(series_by_key))
            arrival_time = NO_ARRIVAL if entry.appended is None else entry.appended
            load = math.nan if chunk.load is None else chunk.load
            records.append(
                (series, row, chunk.time, arrival_time, speeds[row] or 0.0, load, row in skipped)
            )
            row += 1
        self.keys = list(series_by_key)  # by series
        self.records = np.array(records, RECORD)
        # By entry.
        self.series: list[int] = self.records["series"].tolist()
        self.feature_rows: list[int] = self.records["row"].tolist()
        self.scores = np.empty((len(entries), SCORE_COUNT))
