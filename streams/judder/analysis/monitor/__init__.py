"""``judder monitor``: scores recordings with the streaming pipeline, in one process."""
