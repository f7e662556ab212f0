"""An optional key of the wrong type reaches the worker through `POST /api/records`."""

import time

import msgspec
import pytest


@pytest.mark.parametrize("encode", [msgspec.json.encode, msgspec.msgpack.encode])
def test_posted_record_is_scored_and_its_note_names_the_mistyped_key(console, encode):
    machine = f"mistyped-{encode.__name__}"
    record = {"v": 1, "machine": machine, "time": time.time_ns(), "values": {"rms": 0.5}}
    body = encode([record | {"rpm": "fast"}])

    response = console.request("/api/records", "gateway", "POST", data=body)

    assert response.json() == {"accepted": 1}
    query = 'SELECT "rms", "rpm", "note" FROM health WHERE "machine" = $machine'
    (row,) = console.site.wait_until(lambda: console.site.query(query, {"machine": machine}))
    assert (row["rms"], row["rpm"]) == (0.5, None)
    assert "`rpm`" in row["note"]
