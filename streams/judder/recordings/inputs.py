"""Waveforms, spectra and trend tables, as `judder monitor` and `judder publish` read them."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from judder.recordings.options import InputOptions
from judder.recordings.source import Source
from judder.recordings.spectra import open_signals
from judder.recordings.trends.source import read_trends
from judder.records.chunk import Chunk, Measurement
from judder.records.plant import Plant


class Inputs:
    """The records of `paths` in time order. `open_waveforms` opens those that hold waveforms."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: InputOptions,
        open_waveforms: Callable[[list[Path]], Source],
        plant: Plant | None = None,
    ) -> None:
        self._trends = trends = read_trends(paths, options)
        source, self._spectra = open_signals(trends.other_paths, options, open_waveforms, plant)
        self._sources = [source] if source else []
        machines = [machine for source in self._sources for machine in source.machines]
        machines += [record.machine for record in self._spectra.records]
        self.machines = list(dict.fromkeys(machines + [series.machine for series in trends.series]))
        self.undated = [
            path for source in self._sources for path in source.undated
        ] + trends.undated
        self.undated += self._spectra.undated
        self.total = len(self._spectra.records) + sum(source.total for source in self._sources)
        self.total += sum(len(series.times) for series in trends.series)

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed, which is complete once the records have been read."""
        notes = [note for source in self._sources for note in source.notes]
        return notes + self._spectra.notes + self._trends.notes

    def __iter__(self) -> Iterator[Measurement]:
        return heapq.merge(
            self._trends, self._spectra.records, *self._sources, key=attrgetter("time")
        )

    def build_silent_chunks(self) -> list[Chunk]:
        return [chunk for source in self._sources for chunk in source.build_silent_chunks()]
