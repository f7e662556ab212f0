"""Stage 4: compares indicators with their absolute limits and with the baseline."""
