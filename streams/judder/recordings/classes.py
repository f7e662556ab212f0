"""Reads labelled recordings: a directory with one subdirectory for each class."""

from dataclasses import replace
from pathlib import Path

from judder.errors import InputError
from judder.recordings.directories import list_entries, list_recordings
from judder.recordings.options import InputOptions
from judder.recordings.source import Source, read_chunks
from judder.records.times import parse_time


def read_classes(directory: Path, options: InputOptions) -> dict[str, Source]:
    """Open each class's files. The default window length is that of the first class."""
    entries = sorted(list_entries(directory))
    classes = [path for path in entries if path.is_dir() and not path.name.startswith((".", "__"))]
    if not classes:
        raise InputError(
            f"the directory {directory} {'has no subdirectories' if entries else 'is empty'}",
            f"Create one for each class, as in {directory / 'healthy' / 'monday.csv'}.",
        )
    # Training uses neither names nor times, so those of the files must not cause errors.
    options = replace(options, machine="training", start=parse_time("2020-01-01"))
    sources, window = {}, None
    for path in classes:
        # A file that is passed individually may have a window in each row, as `--every` allows.
        paths = list_recordings(path) if options.every else [path]
        sources[path.name] = read_chunks(paths, options, window)
        window = window or next(iter(sources[path.name])).length
    return sources


def collect_notes(sources: dict[str, Source]) -> list[str]:
    """Return the notes of `sources`, except those about missing timestamps."""
    notes = (note for source in sources.values() for note in source.notes)
    return [note for note in notes if "no timestamps" not in note]
