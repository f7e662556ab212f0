"""Scores a recorded gearbox with a health model, at loads that the model was not trained on."""

from pathlib import Path

import numpy as np

from judder.pipeline.training import train_health
from judder.recordings import InputOptions, read_chunks
from tests.support.pipeline_driver import create_pipeline, feed_records, get_column

_PATH_TEMPLATES = {"a1": "gearbox/{}/load{:02}.npy", "a2": "gearbox-a2/{}-load{:02}.npy"}


def flag_unseen_loads(
    data_directory: Path, gear_state: str, sensor: str = "a1", **pipeline_options
) -> np.ndarray:
    """Return whether each window at loads 20 and 60 is `watch` or `alarm`.

    The model is trained on the healthy gear at loads 0, 40 and 80. ``gear_state`` is ``healthy``
    or ``broken-tooth``.
    """

    def read_loads(state, *loads):
        paths = [data_directory / _PATH_TEMPLATES[sensor].format(state, load) for load in loads]
        return read_chunks(paths, InputOptions(rate=20_000, machine="gearbox"))

    models = [train_health(read_loads("healthy", 0, 40, 80))]
    rows = []
    for load in (20, 60):
        pipeline = create_pipeline(None, models, **pipeline_options)
        rows += feed_records(pipeline, read_loads(gear_state, load)).rows
    return np.isin(get_column(rows, "condition"), ["watch", "alarm"])
