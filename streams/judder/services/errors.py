"""The errors of services for which the HTTP API has a dedicated status code."""

from judder.errors import JudderError


class NotFoundError(JudderError):
    """The requested machine, sensor, alarm or window does not exist."""


class AlarmConflictError(JudderError):
    """An alarm has changed since the operator saw it, so the operator's action was not sent."""
