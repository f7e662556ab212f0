"""Stage 1: computes the indicators of each record. There is one extractor for each kind."""
