"""Turns records into rows and alarm changes, with no I/O and no wall clock."""
