"""Reads recordings and trend tables as records.

A reader in `formats` lists a file's columns, using `table` for text and workbooks. `classifier`
gives each column a role, `layouts` and `selection` make channels of them, `recording` adds rates
and units, `timeline` positions the files in time, and `source` splits them into chunks.
"""

from judder.recordings.options import InputOptions
from judder.recordings.signals import Signal, read_signals
from judder.recordings.source import Source, read_chunks

__all__ = ["InputOptions", "Signal", "Source", "read_chunks", "read_signals"]
