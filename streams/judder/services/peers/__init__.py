"""Comparing each machine with the others of its type. It reads only the sensors' statuses."""
