"""The checks that all of Judder's formats share: a version under the key `v`, and a size limit."""

from collections.abc import Buffer
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from judder.errors import FormatVersionError, RecordError
from judder.records.limits import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from types import UnionType

# Every exception type that msgspec raises for arbitrary bytes.
DECODE_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError, OverflowError)


class Codec(Protocol):
    """The module `msgspec.json` or `msgspec.msgpack`."""

    def encode(self, value: Any, /) -> bytes: ...

    def decode(self, data: Buffer, /, *, type: Any) -> Any: ...


class _VersionOnly(msgspec.Struct):
    v: int


def decode_versioned[Decoded](
    format_name: str,
    data: bytes,
    struct_type: type[Decoded] | UnionType,
    version: int,
    *,
    is_json: bool = False,
) -> Decoded:
    """Decode a struct whose field `v` must equal `version`.

    Invalid `data` raises only `RecordError`, whose message contains `format_name`.
    """
    codec: Codec = msgspec.json if is_json else msgspec.msgpack
    try:
        record = codec.decode(data, type=struct_type)
    except DECODE_ERRORS as error:
        raise build_decode_error(format_name, data, version, error, codec) from None
    check_version(format_name, record.v, version)
    decoded: Decoded = record
    return decoded


def check_version(format_name: str, version: int, supported_version: int) -> None:
    """Raise `FormatVersionError` unless `version` is `supported_version`."""
    if version != supported_version:
        raise _build_version_error(format_name, version, supported_version)


def check_size(format_name: str, data: bytes) -> None:
    """Raise `RecordError` if `data` does not fit into one Kafka record."""
    if len(data) > MAX_RECORD_BYTES:
        raise RecordError(
            f"the {format_name} has {len(data):,} bytes; the limit is {MAX_RECORD_BYTES:,}"
        )


def build_decode_error(
    format_name: str, data: bytes, supported_version: int, error: Exception, codec: Codec
) -> RecordError:
    """Explain why decoding `data` raised `error`.

    An unknown version takes precedence over `error`, because another version may have any layout.
    """
    try:
        version = codec.decode(data, type=_VersionOnly).v
    except DECODE_ERRORS:
        version = supported_version
    if version != supported_version:
        return _build_version_error(format_name, version, supported_version)
    return RecordError(f"the {format_name} is malformed: {str(error)[:200]}")


def _build_version_error(format_name: str, version: int, supported_version: int) -> RecordError:
    return FormatVersionError(
        f"the {format_name} has the unknown format version {version}; "
        f"this release of Judder reads version {supported_version}",
        "Upgrade Judder." if version > supported_version else "",
    )
