"""Models, activations and plant files on the registry topic."""
