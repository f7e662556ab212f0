"""Writes the statuses and the progress report that a worker would, at any time."""

from judder.records.status import MachineStatus, SensorStatus
from judder.storage.influx.line_protocol import encode_statuses, encode_worker_report


def write_status(site, machine, sent_at, interval):
    fields = {"state": "running", "condition": "ok", "interval": interval}
    sensor = SensorStatus(sent_at, machine, "de", sent_at, **fields)
    assert not site.influx.write(
        encode_statuses([sensor], [MachineStatus(sent_at, machine, **fields)])
    )


def write_worker_report(site, reported_at):
    counters = {"lag_seconds": 0.0}
    assert not site.influx.write(
        [encode_worker_report(reported_at, "worker", site.settings.prefix, counters)]
    )
