"""Reads back what a sender has written to the chunk topic."""

import numpy as np

from judder.records.wire import decode_keyed_record


def read_records(site):
    """Return the decoded records of the chunk topic, in order within each partition."""
    return [decode_keyed_record(record.key, record.value) for record in site.read("chunks")]


def get_scaled_samples(chunk):
    """Return the samples of `chunk` in its unit."""
    return np.frombuffer(chunk.samples, f"<{chunk.dtype}") * chunk.scale
