"""Assigns each record a time, a sensor and a track, within the limits of its machine."""
