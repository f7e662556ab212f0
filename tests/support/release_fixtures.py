"""Access to the files that earlier releases stored. Those files never change."""

import hashlib
import json
from pathlib import Path

import msgspec

from judder.records.chunk import LogEntry
from judder.records.wire import decode_keyed_record

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
RELEASE_0_1_0 = FIXTURE_DIRECTORY / "release_0_1_0"
RELEASE_0_2_0 = FIXTURE_DIRECTORY / "release_0_2_0"


def read_expected(group):
    """Return the `expected.json` of the directory `group` of release 0.2.0."""
    return json.loads((RELEASE_0_2_0 / group / "expected.json").read_bytes())


def read_kafka_records(relative_path):
    """Return the Kafka records in a file of release 0.2.0, each as a dict."""
    return msgspec.msgpack.decode((RELEASE_0_2_0 / relative_path).read_bytes())


def read_log_entries(relative_path):
    """Return the decoded records in a `*.records.msgpack` file of release 0.2.0."""
    return [
        LogEntry(
            decode_keyed_record(record["key"], record["value"]),
            record["appended"],
            record["partition"],
            record["offset"],
        )
        for record in read_kafka_records(relative_path)
    ]


def summarize_bytes(data):
    """Return the form in which `expected.json` gives a binary value."""
    return {"byte_count": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def to_stored_fields(value):
    """Convert a struct to plain values under its stored field names, as in `expected.json`."""

    def convert(node):
        if isinstance(node, bytes | memoryview):
            return summarize_bytes(node)
        if isinstance(node, dict):
            return {str(key): convert(item) for key, item in node.items()}
        if isinstance(node, list | tuple):
            return [convert(item) for item in node]
        return node

    return convert(msgspec.to_builtins(value, builtin_types=(bytes, memoryview)))


def select_fields(actual, expected):
    """Return `actual` without the keys that `expected` lacks, at any depth.

    A later version may add fields to a format, so a comparison must ignore those.
    """
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_fields(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_fields, actual, expected, strict=True))
    return actual


def assert_has_fields(value, expected):
    """Assert that the struct or list of structs `value` has the stored fields `expected`."""
    assert select_fields(to_stored_fields(value), expected) == expected
