"""Reading sensor statuses."""

import pytest

from judder.records.status import SensorStatus
from judder.simulation import START
from judder.storage.influx.client import InfluxUnavailableError
from judder.storage.influx.line_protocol import encode_statuses
from judder.storage.influx.statuses import query_sensor_statuses


def test_partially_written_status_is_queried_again(db, monkeypatch):
    db.write([b'sensor_status,machine=pump,sensor=de condition="ok" %d' % START])
    with pytest.raises(InfluxUnavailableError, match="incomplete point"):
        query_sensor_statuses(db, START)
    complete_status = SensorStatus(
        time=START, machine="pump", sensor="de", sampled=START, state="running", condition="ok"
    )
    query = db.query

    def query_then_complete_the_write(*arguments):
        rows = query(*arguments)
        db.write(encode_statuses([complete_status], []))
        return rows

    monkeypatch.setattr(db, "query", query_then_complete_the_write)

    assert [status.sampled for status in query_sensor_statuses(db, START)] == [START]
