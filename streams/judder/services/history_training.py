"""Trains a health model on a time range of a machine's chunks in Kafka."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from judder.analysis.training.health import HealthTrainingResult, train_health_from_chunks
from judder.errors import InputError
from judder.recordings import InputOptions
from judder.records.plant import Plant
from judder.records.times import parse_time
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.storage.kafka.history import read_history


def train_health_from_history(
    options: InputOptions,
    faulty_paths: Sequence[Path],
    plant: Plant | None,
    *,
    since: str | None,
    until: str | None,
    topic: str | None,
) -> HealthTrainingResult:
    """Train on the chunks that match the machine, sensors and regime in ``options``.

    Args:
        options: The machine, sensors and regime to select, and how to read ``faulty_paths``.
        faulty_paths: Faulty recordings, which enable feature selection.
        plant: The machine's settings. By default, those that the workers currently apply.
        since: The time of the first healthy chunk, as the user typed it.
        until: The time of the last healthy chunk, as the user typed it.
        topic: A topic to read instead of the configured chunk topic.

    Raises:
        InputError: If ``since`` is after ``until``, or no chunk matches.
    """
    start, end = (parse_time(text) if text else None for text in (since, until))
    if start and end and start > end:
        raise InputError(f"--from must not be after --to, got {since} and {until}")
    settings, machine = Settings.from_environment(), options.machine or ""
    if plant is None:
        with Registry(settings) as registry:
            plant = Plant(registry.catalog.get_config(machine, None).settings)
    sensors = {options.sensor} if options.sensor else set(options.channels)
    chunks = (
        chunk
        for chunk in read_history(settings, machine, start, end, topic)
        if (not sensors or chunk.sensor in sensors) and options.regime in (None, chunk.regime)
    )
    first_chunk = next(chunks, None)
    if first_chunk is None:
        raise InputError(
            f"no chunk of machine {machine!r} in the time range matches --sensor, --channel and "
            "--regime"
        )
    return train_health_from_chunks(
        chain([first_chunk], chunks),
        faulty_paths,
        options,
        plant,
        window_length=first_chunk.length,
        provenance={"machine": machine, "from": since, "to": until},
    )
