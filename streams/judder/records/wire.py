"""The wire format of the chunk topic: MessagePack, or JSON with the samples as a list of numbers.

An optional key whose value has the wrong type does not reject its record. The record is decoded
without the key, and lists it in `ignored_keys`. That excludes the keys without which a record
would mean something else: `dtype`, `scale`, `sensor`, a spectrum's `min_frequency`, and an
event's `regime`.
"""

import math
import struct
from collections.abc import Collection
from typing import Any, cast

import msgspec

from judder.errors import RecordError
from judder.records.chunk import Chunk, Event, Record
from judder.records.ignored_keys import describe_ignored_keys
from judder.records.literals import EventType
from judder.records.names import check_name
from judder.records.overall_values import DEFAULT_SENSOR, QUANTITIES, OverallValues
from judder.records.spectrum import SpectrumRecord
from judder.records.times import parse_time
from judder.records.unreadable_message import decode_unreadable
from judder.records.versioning import (
    DECODE_ERRORS,
    Codec,
    build_decode_error,
    check_size,
    check_version,
)

VERSION = 1


class _WireValues(msgspec.Struct, gc=False):
    """The map under the key `values`."""

    velocity_rms: float | None = None
    rms: float | None = None
    peak: float | None = None
    temperature: float | None = None
    battery: float | None = None
    rpm: float | None = None
    load: float | None = None
    displacement_pp: float | None = None
    envelope: float | None = None


class _WireRecord[Samples](msgspec.Struct, gc=False):
    """The keys of all kinds of record, so that one pass decodes any of them."""

    v: int
    machine: str
    time: int | str
    sensor: str | None = None
    rate: float | None = None
    unit: str | None = None
    samples: Samples | None = None
    frequency_resolution: float | None = None
    spectrum: Samples | None = None
    min_frequency: float | None = None
    dtype: str | None = None
    scale: float | None = None
    event: str | None = None
    # The optional keys.
    rpm: float | None = None
    regime: str | None = None
    temperature: float | None = None
    load: float | None = None
    pulses: tuple[float, ...] | None = None
    cut: str | None = None
    note: str | None = None
    by: str | None = None
    work_order: str | None = None
    finding: str | None = None
    until: int | str | None = None
    fault: str | None = None
    values: _WireValues | None = None


type _Fields = _WireRecord[memoryview] | _WireRecord[list[float]]

_MSGPACK_DECODER = msgspec.msgpack.Decoder(_WireRecord[memoryview])
_JSON_DECODER = msgspec.json.Decoder(_WireRecord[list[float]])

# The optional keys that each kind of record reads. To that kind, the others are unknown keys.
_PROCESS_KEYS = ("rpm", "regime", "temperature", "load")
_CHUNK_KEYS = (*_PROCESS_KEYS, "pulses", "cut")
_VALUES_KEYS = (*_PROCESS_KEYS, *(f"values.{key}" for key in QUANTITIES))
_EVENT_KEYS = ("note", "by", "work_order", "finding", "fault")
# A spectrum needs these, but a record of another kind is valid whatever they hold.
_SPECTRUM_KEYS = ("frequency_resolution", "spectrum", "min_frequency")
_OPTIONAL_KEYS = {*_CHUNK_KEYS, *_VALUES_KEYS, *_EVENT_KEYS, *_SPECTRUM_KEYS, "until", "values"}
_ARRAY_FIX = "Give a `bin` of little-endian numbers in MessagePack, and a list in JSON."

# Keyed by the path in msgspec's message, where that message alone does not say what is valid.
_FIXES_BY_PATH = {
    "`$.time`": "Give integer nanoseconds since 1970, or RFC 3339 text with a zone.",
    "`$.samples`": _ARRAY_FIX,
}


def encode_record(record: Record) -> bytes:
    """Encode a record as MessagePack. Its Kafka key must be `record.machine` in UTF-8."""
    fields = msgspec.structs.asdict(record)
    del fields["ignored_keys"]
    if isinstance(record, OverallValues):
        fields = {key: fields[key] for key in fields if key not in QUANTITIES}
        fields["values"] = record.measured
    return msgspec.msgpack.encode(
        {"v": VERSION} | {key: value for key, value in fields.items() if value is not None}
    )


def decode_record(data: bytes | None) -> Record:
    """Decode a measurement or an event. Invalid `data` raises only `RecordError`."""
    if not data:
        raise RecordError("the record is empty")
    check_size("record", data)
    is_json = data[0] in b"{ \t\r\n"
    fields: _Fields
    mistyped_keys: Collection[str] = ()
    try:
        fields = (_JSON_DECODER if is_json else _MSGPACK_DECODER).decode(data)
    except DECODE_ERRORS:
        fields, mistyped_keys = _decode_without_mistyped_keys(data, is_json)
    check_version("record", fields.v, VERSION)
    time = fields.time
    if isinstance(time, str):
        time = parse_time(time, require_zone=True)
    if fields.samples is None:
        if fields.event is not None:
            return _build_event(fields, time, mistyped_keys)
        has_spectrum = fields.spectrum is not None or "spectrum" in mistyped_keys
        if fields.values is not None and not (has_spectrum and fields.frequency_resolution):
            return _build_overall_values(fields, fields.values, time, mistyped_keys)
        if has_spectrum:
            return _build_spectrum(fields, time, mistyped_keys)
        if "values" in mistyped_keys:
            raise RecordError("`values` is malformed: it must be a map of numbers")
    return _build_chunk(fields, time, mistyped_keys)


def decode_keyed_record(key: bytes | None, data: bytes | None) -> Record:
    """Decode the value of a Kafka record, and check that its `key` is the machine's name."""
    record = decode_record(data)
    if key != record.machine.encode():
        actual = "no key" if key is None else f"the key {key[:140].decode(errors='replace')!r}"
        raise RecordError(f"the record has {actual}; it must be the machine, {record.machine!r}")
    return record


def _decode_without_mistyped_keys(data: bytes, is_json: bool) -> tuple[_Fields, list[str]]:
    """Decode `data` without the optional keys that have the wrong type, and return those keys.

    This is the slow path, for a record that the strict decoder has rejected.
    """
    codec: Codec = msgspec.json if is_json else msgspec.msgpack
    mistyped_keys: list[str] = []
    try:
        cleaned = _remove_mistyped_keys(data, _WireRecord, codec, mistyped_keys)
        return (_JSON_DECODER if is_json else _MSGPACK_DECODER).decode(cleaned), mistyped_keys
    except DECODE_ERRORS as error:
        if message := decode_unreadable(data):
            cause = f"MQTT message on {message.topic[:200]!r}: {message.reason}"
            raise RecordError(cause) from None
        decode_error = build_decode_error("record", data, VERSION, error, codec)
        fix = _FIXES_BY_PATH.get(decode_error.cause.rpartition(" - at ")[2], decode_error.fix)
        raise RecordError(decode_error.cause, fix) from None


def _define_raw_struct(struct_type: type[msgspec.Struct]) -> type[msgspec.Struct]:
    """Return a struct with the same keys, all optional, whose values stay encoded."""
    fields = [(name, msgspec.Raw, msgspec.Raw()) for name in struct_type.__struct_fields__]
    return msgspec.defstruct(f"{struct_type.__name__}Raw", fields)


_STRUCT_TYPES: tuple[type[msgspec.Struct], ...] = (_WireRecord, _WireValues)
_RAW_STRUCTS = {struct_type: _define_raw_struct(struct_type) for struct_type in _STRUCT_TYPES}
_FIELD_TYPES: dict[type[msgspec.Struct], dict[str, Any]] = {
    struct_type: {field.name: field.type for field in msgspec.structs.fields(struct_type)}
    for struct_type in _STRUCT_TYPES
}


def _remove_mistyped_keys(
    data: bytes | msgspec.Raw,
    struct_type: type[msgspec.Struct],
    codec: Codec,
    mistyped_keys: list[str],
    prefix: str = "",
) -> bytes:
    """Encode the map `data` again, without optional keys that `struct_type` cannot decode.

    Each removed key is appended to `mistyped_keys`, after `prefix`.
    """
    raw_fields = msgspec.structs.asdict(codec.decode(data, type=_RAW_STRUCTS[struct_type]))
    retained = {}
    for key, value in raw_fields.items():
        if not value:  # the key is absent
            continue
        try:
            if key == "spectrum":
                codec.decode(value, type=list[float] if codec is msgspec.json else memoryview)
            elif prefix + key in _OPTIONAL_KEYS:
                codec.decode(value, type=_FIELD_TYPES[struct_type][key])
            retained[key] = value
        except DECODE_ERRORS:
            if key == "values" and _is_map(value, codec):
                cleaned = _remove_mistyped_keys(value, _WireValues, codec, mistyped_keys, "values.")
                retained[key] = msgspec.Raw(cleaned)
            else:
                mistyped_keys.append(prefix + key)
    return codec.encode(retained)


def _is_map(data: msgspec.Raw, codec: Codec) -> bool:
    try:
        codec.decode(data, type=_RAW_STRUCTS[_WireValues])
    except DECODE_ERRORS:
        return False
    return True


def _select_keys(keys: Collection[str], relevant_keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in relevant_keys if key in keys)


def _drop_non_finite_load(
    load: float | None, mistyped_keys: Collection[str]
) -> tuple[float | None, Collection[str]]:
    """Return the arguments, or None and the keys with `load` if it is NaN or infinite."""
    if load is None or math.isfinite(load):
        return load, mistyped_keys
    return None, [*mistyped_keys, "load"]


def _build_chunk(fields: _Fields, time: int, mistyped_keys: Collection[str]) -> Chunk:
    sensor, rate, unit, samples = fields.sensor, fields.rate, fields.unit, fields.samples
    if sensor is None or rate is None or unit is None or samples is None:
        raise _build_missing_keys_error("chunk", fields, "sensor", "rate", "unit", "samples")
    dtype, cut = fields.dtype or "f4", fields.cut or None
    # Every release has accepted a chunk with such a `load` or `cut`, so they count as mistyped.
    load, mistyped_keys = _drop_non_finite_load(fields.load, mistyped_keys)
    if cut is not None and not _is_valid_name(cut):
        cut, mistyped_keys = None, [*mistyped_keys, "cut"]
    return Chunk(
        fields.machine,
        sensor,
        time,
        rate,
        unit,
        _pack_list("samples", samples, dtype) if isinstance(samples, list) else samples,
        dtype,
        1.0 if fields.scale is None else fields.scale,
        fields.rpm,
        fields.regime or None,
        fields.temperature,
        load,
        fields.pulses or None,
        cut,
        _select_keys(mistyped_keys, _CHUNK_KEYS) if mistyped_keys else (),
    )


def _build_spectrum(fields: _Fields, time: int, mistyped_keys: Collection[str]) -> SpectrumRecord:
    lines, resolution = fields.spectrum, fields.frequency_resolution
    if lines is None:
        raise RecordError("`spectrum` is malformed", _ARRAY_FIX)
    if malformed_keys := _select_keys(mistyped_keys, _SPECTRUM_KEYS):
        raise RecordError(f"`{malformed_keys[0]}` is malformed: it must be a number of Hz")
    if fields.sensor is None or resolution is None or fields.unit is None:
        raise _build_missing_keys_error(
            "spectrum", fields, "sensor", "frequency_resolution", "unit"
        )
    dtype = fields.dtype or "f4"
    load, mistyped_keys = _drop_non_finite_load(fields.load, mistyped_keys)
    return SpectrumRecord(
        fields.machine,
        fields.sensor,
        time,
        resolution,
        fields.unit,
        _pack_list("spectrum", lines, dtype) if isinstance(lines, list) else lines,
        dtype,
        1.0 if fields.scale is None else fields.scale,
        fields.rpm,
        fields.regime or None,
        fields.temperature,
        load,
        fields.min_frequency,
        _select_keys(mistyped_keys, _PROCESS_KEYS),
    )


def _build_missing_keys_error(kind: str, fields: _Fields, *required_keys: str) -> RecordError:
    missing_keys = [key for key in required_keys if getattr(fields, key) is None]
    return RecordError(f"the {kind} has no `{'`, `'.join(missing_keys)}`")


def _build_overall_values(
    fields: _Fields, values: _WireValues, time: int, mistyped_keys: Collection[str]
) -> OverallValues:
    ignored_keys = _select_keys(mistyped_keys, _VALUES_KEYS) if mistyped_keys else ()
    try:
        # `temperature`, `rpm` and `load` may also be at the top level, as in a chunk.
        return OverallValues(
            fields.machine,
            fields.sensor or DEFAULT_SENSOR,
            time,
            values.velocity_rms,
            values.rms,
            values.peak,
            fields.temperature if values.temperature is None else values.temperature,
            values.battery,
            fields.rpm if values.rpm is None else values.rpm,
            fields.load if values.load is None else values.load,
            fields.regime or None,
            values.displacement_pp,
            values.envelope,
            ignored_keys,
        )
    except RecordError as error:
        if not ignored_keys:
            raise
        # The ignored keys may be the reason why no value is left.
        cause = f"{error.cause}; {describe_ignored_keys(ignored_keys)}"
        raise RecordError(cause, error.fix) from None


def _build_event(fields: _Fields, time: int, mistyped_keys: Collection[str]) -> Event:
    if "regime" in mistyped_keys:  # without it, the event would apply to every regime
        raise RecordError("`regime` is malformed: in an event it must be text")
    until = fields.until if fields.event == "snooze" else None
    fault = fields.fault or None
    # Earlier releases accepted an event with any `fault`, so an unusable one counts as mistyped.
    if fault is not None and not (fields.event == "repaired" and _is_valid_name(fault)):
        fault, mistyped_keys = None, [*mistyped_keys, "fault"]
    return Event(
        fields.machine,
        time,
        cast(EventType, fields.event),  # the constructor checks it
        fields.sensor,
        fields.regime or None,
        fields.note,
        fields.by,
        fields.work_order,
        fields.finding,
        parse_time(until, require_zone=True) if isinstance(until, str) else until,
        fault,
        _select_keys(mistyped_keys, _EVENT_KEYS),
    )


def _is_valid_name(name: str) -> bool:
    try:
        check_name("cut", name)
    except RecordError:
        return False
    return True


def _pack_list(key: str, samples: list[float], dtype: str) -> bytes:
    """Convert the list under `key` of a JSON record to little-endian bytes, without numpy."""
    try:
        if dtype != "i2":
            return struct.pack(f"<{len(samples)}f", *samples)
        if not all(value.is_integer() for value in samples):
            raise RecordError(f"`{key}` contains a fraction, but `dtype` i2 requires integers")
        return struct.pack(f"<{len(samples)}h", *map(int, samples))
    except OverflowError, struct.error:
        raise RecordError(
            f"`{key}` contains a number that is too large for `dtype` {dtype[:20]}"
        ) from None
