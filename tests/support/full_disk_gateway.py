"""Runs a gateway whose disk fills during a Kafka outage, and prints the accepted windows as JSON.

Usage: python -m tests.support.full_disk_gateway DIRECTORY SCENARIO DEAD_ADDRESS

The scenarios are:

- `spool`: the spool itself fills the disk.
- `other files`: other files take the remaining space and inodes.
- `size limit`: the process reaches its file size limit.
- `restart`: gateways restart on the full disk, and one of them delivers only a part.
- `upgrade`: the full disk has a spool of Judder 0.1.0.
"""

import itertools
import json
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

from judder.gateway import Gateway, SpoolFull
from judder.gateway.gateway import to_spooled_record
from judder.gateway.producer import BatchProducer
from judder.records.chunk import Chunk
from judder.simulation import START
from judder.storage.kafka.connection import connect_client
from tests.support.legacy_spool import write_legacy_spool

directory, scenario, dead_address = Path(sys.argv[1]), *sys.argv[2:]
spool = directory / "spool"
numbers, accepted_numbers = itertools.count(), []


def send_window(gateway):
    number = next(numbers)
    gateway.send("pump", "s", [number] * 4096, rate=1000, time=START + number)
    accepted_numbers.append(number)


def fill_spool(gateway):
    with suppress(SpoolFull):
        while True:
            send_window(gateway)


def fill_disk(inode_count=100):
    with suppress(OSError), (directory / "other").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    with suppress(OSError):
        for index in range(inode_count):
            (directory / f"other-{index}").touch()


def connect_to_dead_address(client_type, settings, options):
    overrides = {"bootstrap_servers": dead_address, "bootstrap_timeout_ms": 100}
    return connect_client(client_type, settings, options | overrides)


def deliver_partially(batch_count):
    """Run a gateway whose batches fail after the first `batch_count`."""
    send_batch, attempts = BatchProducer.send_batch, itertools.count()

    def send_or_fail(producer, records):
        if next(attempts) >= batch_count:
            raise RuntimeError("injected failure")
        send_batch(producer, records)

    with mock.patch.object(BatchProducer, "send_batch", send_or_fail):
        gateway = Gateway(spool=spool)
        gateway.close()
    assert 0 < gateway.pending < len(accepted_numbers)


if scenario == "size limit":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3_500_000, 3_500_000))

if scenario == "upgrade":
    accepted_numbers += itertools.islice(numbers, 200)
    chunks = (
        Chunk("pump", "s", START + number, 1000, "g", bytes(16_384)) for number in accepted_numbers
    )
    write_legacy_spool(spool, map(to_spooled_record, chunks))
    fill_disk(inode_count=0)

with mock.patch("judder.gateway.producer.connect_client", connect_to_dead_address):
    gateway = Gateway(spool=spool)
    if scenario == "other files":
        for _ in range(200):
            send_window(gateway)
        fill_disk()
    fill_spool(gateway)
    if scenario == "restart":
        fill_disk()
        gateway.close()
        fill_disk()

if scenario == "restart":
    deliver_partially(batch_count=5)
    gateway = Gateway(spool=spool)
outage_count = len(accepted_numbers)
gateway.flush()
for _ in range(50):
    send_window(gateway)
gateway.close()
print(json.dumps({"outage_count": outage_count, "accepted_numbers": accepted_numbers}))
