"""The spool that a gateway uses unless it is given a directory."""

import signal
from contextlib import closing
from dataclasses import replace

import pytest

from judder.errors import JudderError
from judder.gateway import Gateway
from judder.gateway.spool import SharedSpool, SpooledRecord, shared
from judder.records.times import SECOND
from judder.settings import Settings
from tests.support.chunk_topic import read_records

START = 1_700_000_000 * SECOND
BURST_THEN_SIGTERM = """
import signal, sys
from judder.gateway import Gateway

gateway = Gateway()
for number in range(500):
    gateway.send(sys.argv[1], "s", [number] * 256, rate=1000, time=1_700_000_000 * 10**9 + number)
signal.raise_signal(signal.SIGTERM)
"""


def append_values(spool, *values):
    spool.append([SpooledRecord(b"m", 0, False, value) for value in values])


def list_values(spool):
    return [record.value for _, record in spool.iter_pending()]


def leave_backlogs(directory, *values):
    """End one gateway for each of ``values``, which ran at the same time and delivered nothing."""
    spools = [SharedSpool(directory) for _ in values]
    for spool, value in zip(spools, values, strict=True):
        append_values(spool, value)
    for spool in spools:
        spool.close()


def test_bursts_of_several_terminated_gateways_are_delivered_in_order(site):
    senders = [site.start(name, program=("-c", BURST_THEN_SIGTERM)) for name in "abc"]
    assert [sender.wait(120) for sender in senders] == [-signal.SIGTERM] * 3, site.read_logs()

    with Gateway(settings=site.settings) as first, Gateway(settings=site.settings) as second:
        second.send("a", "s", [0] * 256, rate=1000, time=START + 500)
        first.flush()
        second.flush()

    chunks = read_records(site)
    for name, count in {"a": 501, "b": 500, "c": 500}.items():
        numbers = dict.fromkeys(chunk.time - START for chunk in chunks if chunk.machine == name)
        assert list(numbers) == list(range(count))
    assert list(site.directory.glob("default-spool/*/*/")) == []


def test_a_gateway_waits_while_another_delivers_inherited_records(tmp_path, monkeypatch):
    leave_backlogs(tmp_path, b"old a", b"old b")
    with closing(SharedSpool(tmp_path)) as first, closing(SharedSpool(tmp_path)) as second:
        append_values(first, b"new a")
        append_values(second, b"new b")
        assert (list_values(first), list_values(second)) == ([b"old a", b"old b", b"new a"], [])
        monkeypatch.setattr(shared, "_STALL_SECONDS", -1)
        with pytest.raises(JudderError, match="another gateway"):
            list_values(second)
        first.remove(dict(list(first.iter_pending())[:2]))
        assert list_values(second) == [b"new b"]


def test_a_waiting_gateway_takes_over_the_records_of_one_that_ends(tmp_path):
    leave_backlogs(tmp_path, b"old")
    first = SharedSpool(tmp_path)
    with closing(SharedSpool(tmp_path)) as second:
        append_values(second, b"new")
        first.close()
        assert list_values(second) == [b"old", b"new"]


def test_a_damaged_slot_is_kept_and_does_not_disable_the_spool(tmp_path, caplog):
    leave_backlogs(tmp_path, b"a", b"b")
    (tmp_path / "1" / "spool.sqlite").write_bytes(b"damaged" * 100)
    with closing(SharedSpool(tmp_path)) as spool:
        assert list_values(spool) == [b"b"]
    assert "not sent" in caplog.text and list(tmp_path.glob("1/*.segment"))


def test_records_are_not_inherited_by_a_gateway_of_another_prefix(tmp_path, dead_address):
    settings = Settings(kafka=dead_address, spool_dir=str(tmp_path))
    with Gateway(settings=settings, timeout=0.01) as gateway:
        gateway.values("m", rms=1)
    for prefix, expected_count in {"other": 0, "judder": 1}.items():
        with Gateway(settings=replace(settings, prefix=prefix), timeout=0.01) as gateway:
            assert gateway.pending == expected_count


def test_a_gateway_without_a_writable_directory_warns_and_delivers(site, tmp_path, caplog):
    (tmp_path / "file").touch()
    with Gateway(settings=replace(site.settings, spool_dir=str(tmp_path / "file"))) as gateway:
        gateway.values("m", rms=1)
    assert "JUDDER_SPOOL_DIR" in caplog.text
    assert len(read_records(site)) == 1


def test_records_for_other_brokers_are_reported_and_not_sent(site, dead_address, caplog):
    with Gateway(dead_address, settings=site.settings, timeout=0.01) as gateway:
        gateway.values("m", rms=1)
    Gateway(settings=site.settings).close()
    [slot] = [record.args[0] for record in caplog.records if "other brokers" in record.msg]
    assert read_records(site) == []
    Gateway(settings=site.settings, spool=slot).close()
    assert len(read_records(site)) == 1
