"""Reading a machine's past chunks from the chunk topic."""

import time

import pytest
from msgspec.structs import replace

from judder.errors import InputError
from judder.recordings import InputOptions, read_chunks
from judder.records.chunk import Event
from judder.records.times import DAY, HOUR, MINUTE, SECOND, format_time
from judder.records.wire import encode_record
from judder.simulation import START, TRIAXIAL, RotatingMachine, Sampling, merge_by_time
from judder.storage.kafka.history import read_history, read_nearest_chunks

MACHINE = "P-101/Süd"
SAMPLING = Sampling(every=HOUR, sensors=TRIAXIAL, window=1000, start=START + 123_456_789)
CHUNKS = list(RotatingMachine(MACHINE, sampling=SAMPLING).chunks(DAY))


def test_history_has_one_machines_chunks_in_order_with_any_partitioner(site):
    other_chunks = RotatingMachine("other", sampling=SAMPLING).chunks(DAY)
    stream = list(merge_by_time(CHUNKS, other_chunks))
    late, future = replace(CHUNKS[9], time=START + 3 * HOUR + 1), replace(CHUNKS[0], time=2**62)
    stream[40:40] = [Event(MACHINE, START, "ack"), CHUNKS[12], late, future]
    site.send(
        {"key": record.machine.encode(), "value": encode_record(record), "partition": 2}
        for record in stream
    )
    site.send(
        [
            {"key": MACHINE.encode(), "value": b"junk", "partition": partition}
            for partition in range(4)
        ]
    )
    assert list(read_history(site.settings, MACHINE, None, None)) == CHUNKS
    start, end = CHUNKS[6].time, CHUNKS[30].time
    assert list(read_history(site.settings, MACHINE, start, end)) == CHUNKS[6:33]
    with pytest.raises(InputError, match="'P-101'"):
        list(read_history(site.settings, "P-101", None, None))
    with pytest.raises(InputError, match="time range"):
        list(read_history(site.settings, MACHINE, time.time_ns() + DAY, None))


def test_history_includes_a_chunk_timed_ahead_of_its_append_time(site):
    ahead = replace(CHUNKS[0], time=time.time_ns() + 8 * MINUTE)
    site.publish([ahead])
    assert list(read_history(site.settings, MACHINE, ahead.time, None)) == [ahead]


def test_nearest_chunks_end_at_the_requested_time(site):
    site.publish(CHUNKS)
    for at in (START + 5 * HOUR, START + 5 * HOUR + 20 * MINUTE):
        assert read_nearest_chunks(site.settings, MACHINE, at) == {
            chunk.sensor: [chunk] for chunk in CHUNKS[15:18]
        }
    assert read_nearest_chunks(site.settings, MACHINE, START + 5 * HOUR, 3, "y") == {
        "y": CHUNKS[10:17:3]
    }
    assert read_nearest_chunks(site.settings, MACHINE, START, 3, "y") == {"y": [CHUNKS[1]]}
    # A later chunk is no substitute for one that retention has deleted.
    with pytest.raises(InputError, match="at or before"):
        read_nearest_chunks(site.settings, MACHINE, START - 10 * SECOND)


def test_exported_files_read_back_as_the_original_chunks(site, judder, tmp_path):
    slow = replace(CHUNKS[15], sensor="../case", time=START + 5 * HOUR - SECOND, rate=2000.0)
    site.publish([*CHUNKS, slow])
    at = format_time(START + 5 * HOUR)
    result = judder("export", MACHINE, "--at", at, "--windows", 4, "--out", "w", env=site.env)
    assert "5 files" in result.stdout
    assert sorted(path.name for path in (tmp_path / "w").iterdir()) == ["1-x", "2-_case"]
    read_back = list(read_chunks([tmp_path / "w" / "1-x"], InputOptions(machine=MACHINE)))
    assert read_back == [replace(chunk, temperature=None) for chunk in CHUNKS[6:18]]


def test_export_can_be_repeated_but_not_mixed_with_another(site, judder, tmp_path):
    site.publish(CHUNKS)
    arguments = ("export", MACHINE, "--out", "w", "--at")
    judder(*arguments, format_time(START + 5 * HOUR), env=site.env)
    judder(*arguments, format_time(START + 5 * HOUR), "--windows", 2, env=site.env)
    result = judder(*arguments, format_time(START + 9 * HOUR), env=site.env, status=2)
    assert "other waveforms" in result.stderr
    assert len(list((tmp_path / "w").iterdir())) == 2
