"""The Faust worker, which scores the chunk topic and writes the results.

``app.py`` has the consume loop, ``assignment.py`` scores a batch and takes checkpoints, and
``result_writer.py`` writes the rows and alarms. ``promotion.py`` switches to a backfill's state.

No row or alarm is lost, because the worker maintains these invariants:

1. Results are written before state. A snapshot contains a record only after Kafka and InfluxDB
   have acknowledged that record's results.
2. State is stored before offsets. An offset is committed only after the snapshots that contain
   all earlier records of its partition have been acknowledged.
3. Writes are idempotent. After a crash, another worker scores the records since the last
   checkpoint again. It overwrites the same points and sends alarm changes with the same ids.
4. State in memory never survives a rebalance, because another worker may have advanced it.
"""
