"""Formatting of results as terminal tables, CSV files, waveform files and HTML pages."""
