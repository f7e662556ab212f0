"""Scores runs of uneventful records in one compiled loop.

Nearly every record of a sensor is healthy, and changes only a few numbers. Once Python
has scored such a record, the sensor is *steady*, and gets a slot in an array. The loop then calls
the same stage functions on the slot, until a record needs more: a search, a transition or a
condition. It leaves that record and the state before it to Python. For a summary or a heartbeat,
the loop only pauses.

The results are identical either way, so nothing here is stored in a snapshot.
"""
