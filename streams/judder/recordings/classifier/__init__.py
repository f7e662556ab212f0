"""The classifier, which gives each column a role, a quantity, a statistic, a sensor and a unit.

`headings` parses a heading, `roles` checks it against the column's values, `row_keys` handles
quality flags and sensor ids, and `exclusions` finds signals that are not vibration.
"""
