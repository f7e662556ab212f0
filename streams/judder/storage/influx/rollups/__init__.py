"""Rollups of the live rows by minute and by hour, and the expiry of the rows that they cover.

Rollups are computed from the stored rows, so building them again is harmless. Each sensor has a
watermark (`progress`), before which its rollups are valid. `building` advances it, a writer of old
rows lowers it (`invalidation`), `reading` aggregates the rows after it, and `expiry` deletes rows
only before it, under a lock that such a writer waits for (`deletion_lock`).
"""
