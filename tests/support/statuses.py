"""Backdates statuses. Silence is based on arrival time, but tests send days of history at once."""

from msgspec.structs import replace

from judder.storage.influx.line_protocol import encode_statuses
from judder.storage.influx.statuses import query_machine_statuses, query_sensor_statuses


def backdate_statuses(site, *machines):
    """Rewrite the statuses of ``machines`` as if each chunk had arrived when it was sampled."""
    all_sensor_statuses, all_machine_statuses = (
        query_sensor_statuses(site.influx, 0),
        query_machine_statuses(site.influx),
    )
    for machine in machines:
        sensor_statuses = [
            replace(status, time=status.sampled)
            for status in all_sensor_statuses
            if status.machine == machine
        ]
        [machine_status] = [
            replace(status, time=sensor_statuses[-1].time)
            for status in all_machine_statuses
            if status.machine == machine
        ]
        site.query("DELETE FROM /_status$/ WHERE machine = $name", {"name": machine})
        assert not site.influx.write(encode_statuses(sensor_statuses, [machine_status]))
