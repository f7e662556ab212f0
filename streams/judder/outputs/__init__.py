"""Definitions of the dashboards that external tools display."""
