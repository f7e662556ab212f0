"""A small trend table in any layout."""

from datetime import datetime, timedelta

TIMESTAMPS = [datetime(2026, 3, 13, 23) + timedelta(hours=hour) for hour in range(3)]
# The velocity in mm/s and the temperature in °C at each time.
LEVELS = [(2.125, 41.5), (2.25, 42.0), (3.5, 44.25)]


def make_table(header="time,velocity_rms,temperature", row="{t:%Y-%m-%d %H:%M:%S},{v},{c}"):
    """Format the three readings. In ``row``, t is the time, v velocity and c temperature."""
    rows = (
        row.format(t=time, v=velocity, c=celsius)
        for time, (velocity, celsius) in zip(TIMESTAMPS, LEVELS, strict=True)
    )
    return "\n".join([header, *rows, ""])
