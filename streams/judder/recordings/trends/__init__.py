"""Reads trend tables, as portals and historians export them, as overall values.

`columns` classifies a table's columns, `readings` converts its values, `series` assigns them to
sensors, and `source` combines files.
"""

from judder.recordings.trends.source import Trends, read_trends

__all__ = ["Trends", "read_trends"]
