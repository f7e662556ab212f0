"""Monitoring coverage: the causes that keep a machine from being evaluated."""
