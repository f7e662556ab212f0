"""Trains a health model from recordings, or from chunks that were read from Kafka."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from judder.analysis.progress import track_progress
from judder.pipeline.training import train_health
from judder.recordings import InputOptions, read_chunks
from judder.recordings.machines import group_paths_by_machine
from judder.records.chunk import Chunk
from judder.records.model_file import ModelFile
from judder.records.plant import Plant

_MAX_PROVENANCE_FILES = 100


class HealthTrainingResult(NamedTuple):
    """A trained health model, and notes on the input that was skipped or assumed."""

    model: ModelFile
    notes: list[str]


def train_health_from_recordings(
    paths: Sequence[Path], faulty_paths: Sequence[Path], options: InputOptions, plant: Plant | None
) -> HealthTrainingResult:
    """Train on the healthy recordings in ``paths``. ``faulty_paths`` enable feature selection."""
    # All paths are read as one machine's, so that they are split into windows of the same length.
    options = replace(
        options, machine=options.machine or next(iter(group_paths_by_machine(paths[:1], None)))
    )
    source = read_chunks(paths, options, plant=plant)
    # A file name can contain surrogates, which the model file cannot store.
    names = [path.name.encode(errors="replace").decode() for path in paths[:_MAX_PROVENANCE_FILES]]
    model, notes = train_health_from_chunks(
        source,
        faulty_paths,
        options,
        plant,
        window_length=source.build_silent_chunks()[0].length,
        provenance={"recordings": names},
        chunk_count=source.total,
    )
    return HealthTrainingResult(model, source.notes + notes)


def train_health_from_chunks(
    chunks: Iterable[Chunk],
    faulty_paths: Sequence[Path],
    options: InputOptions,
    plant: Plant | None,
    *,
    window_length: int,
    provenance: dict[str, object],
    chunk_count: int | None = None,
) -> HealthTrainingResult:
    """Train on the healthy ``chunks`` of one machine.

    Args:
        chunks: The healthy windows.
        faulty_paths: Faulty recordings, which enable feature selection.
        options: How to read ``faulty_paths``.
        plant: The source of the machine's kind and speed.
        window_length: The sample count of each chunk. ``faulty_paths`` are split to match it.
        provenance: The description of the training data that is stored in the model.
        chunk_count: The number of ``chunks`` if it is known, for the progress bar.
    """
    faulty = read_chunks(faulty_paths, options, window_length, plant) if faulty_paths else None
    healthy = track_progress(chunks, "Training", chunk_count)
    model = train_health(healthy, faulty or (), plant, provenance)
    skipped = [f"too few windows for {track}" for track in model.provenance.get("left_out", ())]
    return HealthTrainingResult(model, (faulty.notes if faulty else []) + skipped)
