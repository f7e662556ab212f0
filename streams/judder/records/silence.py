"""The rule for when a sensor counts as silent.

A silent sensor produces no rows, so readers derive silence from the time of its newest row.
"""

from judder.records.times import DAY, MINUTE, SECOND

MAX_MISSED_INTERVALS = 3
# A sensor stays listed until it is retired. After this long, queries look for it separately, and a
# machine that has reached its limit of sensors or baselines may free its state.
SILENCE_LOOKBACK = 30 * DAY


def compute_silence_deadline(time: int, interval: float | None) -> int:
    """Compute when a sensor becomes silent, from the `time` and `interval` of its newest row.

    `interval` is in seconds. The deadline is at least a minute after `time`, which is longer than
    a worker's restart. After the first record the interval is unknown, and the deadline is a day.
    """
    if interval is None:
        return time + DAY
    return time + max(round(MAX_MISSED_INTERVALS * interval * SECOND), MINUTE)
