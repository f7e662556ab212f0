"""``judder train``: trains health and diagnosis models."""
