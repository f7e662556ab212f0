"""Stage 3: learns and predicts each indicator at the present speed and load."""
