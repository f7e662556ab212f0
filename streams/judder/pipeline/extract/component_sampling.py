"""Which windows of a continuous sensor have component indicators.

Their lines change over hours, and measuring and storing them costs as much as the other features.
"""

from judder.pipeline.compilation import jitable
from judder.records.times import SECOND

_MAX_GAP = SECOND  # records that are further apart all have them
_PERIOD = 2 * SECOND  # otherwise, the first record of each period has them


@jitable
def is_between_samples(time: int, previous_time: int) -> bool:
    """Return whether the record at `time` needs no component indicators."""
    return 0 < time - previous_time < _MAX_GAP and time // _PERIOD == previous_time // _PERIOD
