"""Stores the notes on a machine that no partition has a state for, because it has never sent."""

from collections.abc import Iterable

from judder.pipeline.catalog import Catalog
from judder.pipeline.episode.events import build_annotation
from judder.records.chunk import Event, LogEntry
from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.results import Annotation


def build_note_annotations(entries: Iterable[LogEntry], catalog: Catalog) -> list[Annotation]:
    """Return an annotation for each note on a machine of the plant file.

    A partition cannot know whether another one has the machine's state, so each writes its copy of
    the note. InfluxDB merges them, and the one that the pipeline may write, into one point.
    """
    return [
        build_annotation(event)
        for entry in entries
        if isinstance(event := entry.record, Event)
        and event.event == "note"
        and event.time <= (entry.appended or 0) + MAX_CLOCK_LEAD
        and catalog.is_listed(event.machine, entry.appended)
    ]
