"""The record type of the spools, and the error that they raise when they are full."""

from typing import NamedTuple

from judder.errors import JudderError


class SpoolFull(JudderError):
    """A record was not accepted for lack of space. The records accepted before it are kept."""


class SpooledRecord(NamedTuple):
    """A Kafka record, with the fields that the forwarder needs without decoding its value."""

    key: bytes | None
    time: int  # the record's time in ns since 1970, or 0 if it is unknown
    is_event: bool
    value: bytes
