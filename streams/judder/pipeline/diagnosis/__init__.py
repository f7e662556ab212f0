"""Stage 6: names faults, from speed and geometry or with a trained model."""
