"""The use cases that run in one process on recordings, without Kafka or InfluxDB.

- ``analyzer``: ``judder analyze``, a diagnosis from one measurement without a baseline.
- ``comparison``: ``judder compare``, the differences between two recordings.
- ``monitor``: ``judder monitor``, the streaming pipeline applied to recordings.
- ``training``: ``judder train``, health and diagnosis models from recordings.
- ``demo``: ``judder demo``, the streaming pipeline applied to a simulated plant.
"""

from judder.analysis.analyzer.machine import MachineAnalysis, analyze

__all__ = ["MachineAnalysis", "analyze"]
