"""A client of the console's HTTP API. It loads neither numba nor a Kafka client."""

from judder.client.client import ApiError, Client

__all__ = ["ApiError", "Client"]
