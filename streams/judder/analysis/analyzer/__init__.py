"""``judder analyze``: diagnoses a machine from one measurement, without a baseline."""
