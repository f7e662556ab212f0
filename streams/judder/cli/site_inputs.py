"""Opens files as the records of a running site, for `judder publish` and `judder backfill`."""

from pathlib import Path
from typing import TYPE_CHECKING

from judder.errors import InputError

if TYPE_CHECKING:
    from judder.recordings import InputOptions
    from judder.recordings.inputs import Inputs
    from judder.recordings.source import Source
    from judder.settings import Settings


def open_site_inputs(paths: list[Path], options: InputOptions, settings: Settings) -> Inputs:
    from judder.recordings.inputs import Inputs

    return Inputs(paths, options, lambda files: _open_waveforms(files, options, settings))


def _open_waveforms(paths: list[Path], options: InputOptions, settings: Settings) -> Source:
    """Open recordings, with a default window length from the workers' models and plant file."""
    from judder.recordings import read_chunks
    from judder.recordings.machines import group_paths_by_machine
    from judder.records.plant import Plant
    from judder.registry.topic import Registry

    # A missing path is reported without first waiting for Kafka.
    if options.window is not None or not all(path.exists() for path in paths):
        return read_chunks(paths, options)
    with Registry(settings) as registry:
        machines = group_paths_by_machine(paths, options.machine)
        configs = {machine: registry.catalog.get_config(machine, None) for machine in machines}
    window_lengths: set[int | None] = set()
    for config in configs.values():
        models = (*config.health_models, config.diagnosis_model)
        window_lengths.add(next((model.window for model in models if model and model.window), None))
    if len(window_lengths) > 1 and options.every is None:
        raise InputError(
            "the models of these machines were trained on windows of different lengths",
            "Pass one machine at a time, or give --window.",
        )
    plant = Plant(machines={machine: config.settings for machine, config in configs.items()})
    window_length = window_lengths.pop() if len(window_lengths) == 1 else None
    return read_chunks(paths, options, window_length, plant)
