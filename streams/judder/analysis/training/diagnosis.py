"""Trains a diagnosis model from a directory that has one subdirectory of recordings per class."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from judder.pipeline.diagnosis.trained.training import DiagnosisTrainingResult, train_diagnosis
from judder.recordings import InputOptions
from judder.recordings.classes import collect_notes, read_classes
from judder.records.chunk import Chunk


class LabelledRecordings:
    """The recordings of each class. Their samples are read only when ``train_model`` is called."""

    def __init__(self, directory: Path, options: InputOptions) -> None:
        self._directory = directory
        self._sources = read_classes(directory, options)
        self._files_by_class = {
            name: source.group_chunks_by_file() for name, source in self._sources.items()
        }

    @property
    def paths(self) -> list[Path]:
        """The files of all classes."""
        return [Path(path) for files in self._files_by_class.values() for path in files]

    @property
    def notes(self) -> list[str]:
        """Notes on the input that was skipped or assumed. Complete after ``train_model``."""
        return collect_notes(self._sources)

    def train_model(self, method: str, diagnosis_interval: int) -> DiagnosisTrainingResult:
        """Validate all methods, and train a model with ``method``. Call this only once.

        ``diagnosis_interval`` is the minimum time in ns between two diagnoses of a sensor by a
        worker. A progress bar is shown if standard error is a terminal.
        """
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            window_count = sum(source.total for source in self._sources.values())
            task = progress.add_task("Training", total=window_count)

            def advance_progress(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
                for chunk in chunks:
                    yield chunk
                    progress.advance(task)

            classes = {
                name: {path: advance_progress(chunks) for path, chunks in files.items()}
                for name, files in self._files_by_class.items()
            }
            # A directory name can contain surrogates, which the model file cannot store.
            directory_name = self._directory.resolve().name.encode(errors="replace").decode()
            return train_diagnosis(
                classes,
                method,
                diagnosis_interval,
                compare=True,
                provenance={"folder": directory_name},
            )
