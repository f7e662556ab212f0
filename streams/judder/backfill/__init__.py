"""Backfills, which score a chunk topic again and write the rows under their own run name."""
