"""Supervised diagnosis models: training them, and classifying windows with them."""
