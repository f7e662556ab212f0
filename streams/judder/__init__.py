"""Judder: open vibration monitoring for whole plants."""

__version__ = "0.2.0"
