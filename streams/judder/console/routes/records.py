"""``POST /api/records``: measurements from a gateway that can use only HTTP."""

from functools import cache
from typing import NamedTuple

import anyio
import msgspec
from fastapi import APIRouter, Request, Response

from judder.console.openapi import describe_route
from judder.console.routes.responses import build_json_response
from judder.console.schemas import Accepted, JsonChunk, JsonValues
from judder.console.security.authentication import Caller
from judder.console.security.authorization import REQUIRE_GATEWAY
from judder.console.security.middleware import RECORDS_PATH
from judder.console.security.sensor_owners import SensorOwners
from judder.console.security.users import UsersFile
from judder.errors import InputError, RecordError
from judder.records.chunk import Event
from judder.records.validation import validate_record
from judder.records.versioning import DECODE_ERRORS, Codec
from judder.records.wire import decode_record, encode_record
from judder.settings import Settings
from judder.storage.kafka.types import OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

MAX_RECORDS_PER_REQUEST = 10_000
# Gateways have a separate thread limit, so that their requests cannot block pages during an outage.
_MAX_FORWARDING_THREADS = 16
_MESSAGEPACK_ARRAY_MARKERS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
router = APIRouter(dependencies=[REQUIRE_GATEWAY])


class _Measurement(NamedTuple):
    sensor_key: tuple[str, str]  # machine and sensor
    record: OutgoingRecord


class RecordForwarder:
    """Forwards request bodies to the chunk topic. It does not retry, because the gateway does."""

    def __init__(self, settings: Settings, users: UsersFile) -> None:
        self._owners = SensorOwners(users, settings.prefix)
        self._thread_limiter = anyio.CapacityLimiter(_MAX_FORWARDING_THREADS)
        self._topic = settings.get_topic_name("chunks")
        self._writer = KafkaWriter(settings, batch_size=500_000)

    async def forward(self, body: bytes, caller: Caller) -> int:
        """Validate and write the records in ``body``, and return their number."""
        return await anyio.to_thread.run_sync(
            self._write, body, caller, limiter=self._thread_limiter
        )

    def _write(self, body: bytes, caller: Caller) -> int:
        measurements = _parse_records(body)
        self._owners.claim(caller, dict.fromkeys(item.sensor_key for item in measurements))
        self._writer.write(self._topic, [item.record for item in measurements])
        return len(measurements)


@router.post(
    RECORDS_PATH, **describe_route("send_records", Accepted, request=list[JsonChunk] | JsonValues)
)
async def send_records(request: Request) -> Response:
    """Send a chunk, a `JsonSpectrum` or overall values, or a list, as JSON or MessagePack.

    The response is sent once Kafka has acknowledged all of them. If one is invalid, or its
    sensor belongs to another token, none is sent.
    """
    forwarder: RecordForwarder = request.app.state.record_forwarder
    record_count = await forwarder.forward(await request.body(), request.state.caller)
    return build_json_response(Accepted(record_count))


@cache
def _define_bounded_list() -> type[msgspec.Struct]:
    """Return a type that decodes one item more than the limit from a list, and skips the rest.

    A `list` would first allocate an object for each item, which takes 50 times the body's size.
    """
    names = (f"item_{index}" for index in range(MAX_RECORDS_PER_REQUEST + 1))
    fields = [(name, msgspec.Raw, None) for name in names]
    return msgspec.defstruct("BoundedList", fields, array_like=True, gc=False)


def _parse_records(body: bytes) -> list[_Measurement]:
    is_json_list = body[:1024].lstrip().startswith(b"[")
    if not (is_json_list or (body and body[0] in _MESSAGEPACK_ARRAY_MARKERS)):
        return [_parse_measurement(body)]
    try:
        codec: Codec = msgspec.json if is_json_list else msgspec.msgpack
        slots = msgspec.structs.astuple(codec.decode(body, type=_define_bounded_list()))
    except DECODE_ERRORS as error:
        raise InputError(f"the list is malformed: {str(error)[:200]}") from None
    items = [item for item in slots if item is not None]
    if len(items) > MAX_RECORDS_PER_REQUEST:
        raise InputError(f"the list exceeds the limit of {MAX_RECORDS_PER_REQUEST:,} records")
    records = []
    for number, item in enumerate(items, 1):
        try:
            records.append(_parse_measurement(bytes(item)))
        except RecordError as error:
            raise InputError(f"record {number} of {len(items)}: {error.cause}", error.fix) from None
    return records


def _parse_measurement(data: bytes) -> _Measurement:
    record = decode_record(data)
    if isinstance(record, Event):
        raise RecordError(
            "expected a chunk, a spectrum or overall values, got an event",
            "Send events to /api/events, with a planner's token.",
        )
    validate_record(record)
    # Encoding it again would remove the ignored keys, which the worker names in the row's note.
    value = data if record.ignored_keys else encode_record(record)
    outgoing = OutgoingRecord(record.machine.encode(), value)
    return _Measurement((record.machine, record.sensor), outgoing)
