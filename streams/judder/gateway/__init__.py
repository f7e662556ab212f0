"""The gateway, which sends records from the plant floor to Kafka. It loads neither numba nor Faust.

`Gateway` validates and encodes each record, and appends it to a spool. A `Forwarder` thread sends
the spool's records to Kafka in batches, through a `BatchProducer`.
"""

from judder.gateway.feed import Feed
from judder.gateway.gateway import Gateway
from judder.gateway.spool import SpoolFull

__all__ = ["Feed", "Gateway", "SpoolFull"]
