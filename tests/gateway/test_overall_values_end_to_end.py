"""Sensors that send only overall values, from a vendor's JSON through real servers to notices."""

import csv
import time
from dataclasses import replace

from judder.gateway import Gateway
from judder.records.times import DAY, HOUR, format_time
from judder.simulation import Duty, merge_by_time
from judder.simulation.wireless import Ramp, WirelessSensor
from tests.support.accuracy.healthy_plants import ISO_CLASS, make_healthy_sensor
from tests.support.grafana_viewer import DashboardViewer
from tests.support.inputs.example_maps import EXAMPLE_MAP_DIRECTORY, encode_ncd_message
from tests.support.mqtt_brokers import start_bridge


def run_plant(judder, site, mosquitto, webhook, healthy_count, day_count):
    start = time.time_ns() - day_count * DAY
    typical_sensor = WirelessSensor(start=start, duty=Duty(daily_swing=5))
    ramp = Ramp((day_count - 3) * DAY, (day_count - 1) * DAY, 1)
    sensors = [
        *(make_healthy_sensor(seed, start) for seed in range(200, 200 + healthy_count)),
        replace(typical_sensor, machine="overheating", temperature_ramp=replace(ramp, size=50)),
        replace(typical_sensor, machine="high-vibration", velocity_ramp=replace(ramp, size=4)),
        replace(typical_sensor, machine="low-battery", battery=40, battery_drain=30 / day_count),
    ]
    messages = list(
        map(
            encode_ncd_message,
            merge_by_time(*(sensor.generate_values(day_count * DAY) for sensor in sensors)),
        )
    )
    (site.directory / "plant.toml").write_text(f'[defaults]\niso_class = "{ISO_CLASS}"')
    judder("plant", "apply", site.directory / "plant.toml", env=site.env)
    mosquitto.start("max_queued_messages 0\n")
    start_bridge(site, mosquitto.env, "--map", EXAMPLE_MAP_DIRECTORY / "ncd.toml")
    site.start_worker()
    for start_index in range(0, len(messages), 1000):
        mosquitto.send(site, messages[start_index : start_index + 1000], topic="ncd/plant")
    site.wait_for_rows(3 * len(messages), timeout=1800)
    site.start("notify", "--group", "500ms", env={"JUDDER_NOTIFY_URLS": webhook.url})
    expected = {("alarm", "overheating"), ("alarm", "high-vibration"), ("battery", "low-battery")}
    site.wait_until(lambda: expected <= set(webhook.list_notices()), "the notices")
    assert site.read("rejected") == []
    raised = site.query("SELECT count(text) FROM alarms WHERE kind = 'raised' GROUP BY machine")
    assert {row["machine"] for row in raised} == {"overheating", "high-vibration"}
    assert sorted(webhook.list_notices()) == sorted(expected)
    viewer = DashboardViewer(site.influx, "machine", machine="low-battery", sensor="x")
    panels = viewer.load_dashboard()
    assert all(panels[title] for title in ("RMS and peak", "Temperature", "Battery", "Severity"))
    assert not any(panels[title] for title in ("Shaft orders", "Band levels"))
    assert [
        row["sensor"] for row in viewer.get_table_rows("Sensors now") if row.get("battery")
    ] == ["x"]


def test_notifies_only_overheating_high_vibration_and_low_battery(
    judder, site, mosquitto, open_webhook
):
    run_plant(judder, site, mosquitto, open_webhook(), healthy_count=6, day_count=12)


def test_overall_values_support_backfill_export_and_events(judder, site, tmp_path):
    start = time.time_ns() - 10 * DAY
    sent = list(
        WirelessSensor("fan", start=start, velocity_ramp=Ramp(8 * DAY, 9 * DAY, 6)).generate_values(
            10 * DAY
        )
    )
    with Gateway(settings=site.settings) as gateway:
        for values in sent:
            gateway.values("fan", "de", time=values.time, **values.measured)
    judder("event", "fan", "ack", "--sensor", "de", env=site.env)
    site.start_worker()
    site.wait_for_rows(len(sent))
    judder("backfill", "--run", "replay", "--machine", "fan", env=site.env)
    query = "SELECT condition, severity, velocity_rms, battery FROM health WHERE run = $run"
    live = site.query(query, {"run": "live"})
    assert live == site.query(query, {"run": "replay"})
    assert (live[-1]["condition"], live[-1]["battery"]) == ("alarm", sent[-1].battery)
    assert (
        "overall values"
        in judder(
            "models", "show", site.query("SELECT last(model) FROM health")[0]["last"], env=site.env
        ).stdout
    )

    export_time = format_time(sent[-1].time + HOUR)
    command = (
        judder("export", "fan", "--at", export_time, env=site.env).stdout.splitlines()[-1].split()
    )
    judder(*command[1:], "--out", "rows.csv")
    with (tmp_path / "rows.csv").open() as file:
        assert [row["condition"] for row in csv.DictReader(file)] == [
            row["condition"] for row in live
        ]
    page = (tmp_path / "fan.html").read_text()
    assert [word for word in ("Velocity", "Temperature", "Battery") if word not in page] == []
    assert [word for word in ("Kurtosis", "Envelope", "Spectrum", "None") if word in page] == []
