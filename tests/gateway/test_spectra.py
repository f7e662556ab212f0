"""Spectra through maps, the gateway and MQTT, to the work list and the archive."""

import base64
import csv
import json
import math
import time

import numpy as np
import pytest

from judder.errors import RecordError
from judder.gateway import Gateway
from judder.gateway.mapping import parse_map
from judder.records.samples import decode_amplitudes
from judder.records.times import DAY, HOUR, format_time
from judder.records.wire import encode_record
from judder.services.spectra import find_nearest_spectrum
from judder.storage.influx.archive import expire_archive
from tests.support.console import ConsoleServer
from tests.support.mqtt_brokers import start_bridge
from tests.support.spectra import HEALTHY, make_spectrum

VENDOR_MAP = """
topic = "vendor/{machine}"
machine = "{machine}"
sensor = "de"
time = "ts"
values = { temperature = "temp" }

[spectrum]
amplitudes = "fft"
unit = "in/s"
max_frequency = "fmax"
scaling = "peak"
"""


def translate(keys, payload):
    message_map = parse_map(f'topic = "a"\nmachine = "fan"\n{keys}')
    return message_map.translate("a", json.dumps(payload).encode(), time.time_ns())


@pytest.mark.parametrize(
    ("keys", "line_count", "first_line"),
    [
        ("frequency_resolution = 2.5", 400, 0),
        ('max_frequency = "fmax"', 400, 0),
        ('max_frequency = "fmax"', 401, 0),
        ('max_frequency = "fmax"\nmin_frequency = 10', 397, 4),
    ],
)
def test_map_gives_the_lines_their_frequencies(keys, line_count, first_line):
    table = f'[spectrum]\namplitudes = "a"\nunit = "mm/s"\nscaling = "peak"\n{keys}'
    (record,), *_ = translate(table, {"a": [2.0] * line_count, "fmax": "1000 Hz"})
    assert record.frequency_resolution == 2.5
    expected = [0] * first_line + [math.sqrt(2)] * line_count
    assert decode_amplitudes(record) == pytest.approx(expected)


def test_map_decodes_interleaved_unsigned_lines():
    keys = """axes = ["x", "y"]
        values = { battery = "b", rpm = "r" }
        [spectrum]
        amplitudes = "a"
        unit = "mg"
        frequency_resolution = 1
        encoding = "uint16-be"
        interleaved = true"""
    text = base64.b64encode(np.array([3, 65_000] * 100, ">u2").tobytes()).decode()
    (values, x, y), error, _ = translate(keys, {"a": text, "b": 80, "r": 1480})
    assert (values.battery, x.rpm, y.sensor, error) == (80, 1480, "y", None)
    assert (set(decode_amplitudes(x)), set(decode_amplitudes(y))) == ({3}, {65_000})


def test_map_reports_invalid_spectra():
    table = '[spectrum]\namplitudes = "a"\nunit = "g"\n'
    with pytest.raises(RecordError, match="either `frequency_resolution` or `max_frequency`"):
        translate(table, {})
    table += 'frequency_resolution = "df"'
    assert "decibels" in translate(table, {"a": [-40] * 100, "df": 1}).error_message
    assert "0 Hz apart" in translate(table, {"a": [1] * 100, "df": 0}).error_message


def encode_vendor_message(record):
    lines = decode_amplitudes(record)[:-1] * math.sqrt(2)
    return json.dumps({"ts": record.time, "fmax": 1000, "temp": 40, "fft": lines.round(4).tolist()})


def test_spectra_go_from_mqtt_to_a_named_unbalance_on_the_work_list(
    judder, site, mosquitto, tmp_path
):
    start = (time.time_ns() - 2 * DAY) // HOUR * HOUR
    records = [
        make_spectrum(HEALTHY if hour < 40 else {1: 7, 2: 0.3}, start + hour * HOUR, "in/s", 1000)
        for hour in range(48)
    ]
    (tmp_path / "map.toml").write_text(VENDOR_MAP)
    (tmp_path / "plant.toml").write_text('[defaults]\nrpm = 1480\niso_class = "medium-rigid"')
    judder("plant", "apply", "plant.toml", env=site.env)
    mosquitto.start()
    site.start_worker()
    for arguments, topic, messages in (
        (["--map", tmp_path / "map.toml"], "vendor/fan", map(encode_vendor_message, records)),
        ([], None, map(encode_record, records)),
    ):
        expected_row_count = site.count_rows() + len(records)
        bridge = start_bridge(site, mosquitto.env, *arguments)
        mosquitto.send(site, list(messages), topic=topic)
        site.wait_for_rows(expected_row_count)
        bridge.terminate()
        bridge.wait(60)

    console = ConsoleServer(site)
    for machine in ("fan", "pump"):
        console.wait_for_alarm(machine, lambda alarm: alarm["condition"] == "alarm")
        assert console.get_newest_alarm(machine)["fault"] == "unbalance"
    assert console.request("/").text.lower().count("unbalance") >= 2

    # The archive returns a record that HTTP and the gateway accept.
    stored = console.get_json("/api/spectrum", machine="pump", sensor="sensor", at=start)
    assert stored["spectrum"] == decode_amplitudes(records[0]).tolist()
    response = console.request("/api/waveform", params={"machine": "pump", "sensor": "sensor"})
    assert response.status_code == 404
    assert console.request("/api/records", "gateway", "POST", json=stored | {"machine": "a"}).ok
    with Gateway(settings=site.settings, spool=tmp_path / "spool") as gateway:
        lines = stored["spectrum"]
        gateway.send_spectrum("b", "de", lines, frequency_resolution=1, unit="in/s", time=start)
        gateway.send_spectrum(
            "b", "de", lines[:501], frequency_resolution=1, unit="in/s", time=start
        )
    site.wait_for_rows(2 * len(records) + 3)
    rows = site.query("SELECT first(velocity_rms) FROM health GROUP BY machine")
    assert [row["first"] for row in rows] == pytest.approx([rows[0]["first"]] * 4, rel=0.01)

    judder("backfill", "--run", "replay", "--machine", "fan", env=site.env)
    query = "SELECT condition, fault, velocity_rms FROM health WHERE run = $run AND machine = 'fan'"
    live = site.query(query, {"run": "live"})
    assert live == site.query(query, {"run": "replay"})

    at = format_time(records[-1].time)
    judder("export", "fan", "--at", at, "--windows", "48", "--out", "out", env=site.env)
    judder("monitor", "out/spectra", "--plant", "plant.toml", "--out", "rows.csv")
    with (tmp_path / "rows.csv").open() as file:
        assert [row["condition"] for row in csv.DictReader(file)] == [r["condition"] for r in live]
    judder("publish", "out/spectra", "--machine", "c", env=site.env)
    site.wait_for_rows(3 * len(records) + 3)

    expire_archive(site.influx, time.time_ns() + 100 * DAY)
    assert find_nearest_spectrum(site.influx, "fan", "de", records[-1].time).time < start + DAY
