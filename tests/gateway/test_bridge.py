"""`judder bridge mqtt` between a real Mosquitto and a real Kafka."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from judder.gateway.mapping import parse_map
from judder.records.chunk import Chunk, Event
from judder.records.wire import decode_record, encode_record
from judder.storage.kafka.decoding import decode_records
from tests.support.chunk_topic import read_records
from tests.support.mqtt_brokers import MqttProxy, start_bridge

ROOT = Path(__file__).parents[2]
START = 1_700_000_000 * 10**9


def encode_chunk(number):
    return encode_record(Chunk("Pumpe Süd/7", "s", START + number, 1000, "g", bytes(4096)))


def wait_for_chunk_numbers(site, count):
    site.wait_until(lambda: len(site.read("chunks")) >= count, f"{count} records")
    return [record.time - START for record in read_records(site)]


def test_chunks_events_and_invalid_messages_all_reach_kafka(site, mosquitto):
    mosquitto.start()
    bridge = start_bridge(site, mosquitto.env)
    fields = {"machine": "fan", "sensor": "s", "time": START, "rate": 1000, "unit": "g"}
    json_chunk = json.dumps({"v": 1, **fields, "rpm": "fast", "samples": [0.5] * 256}).encode()
    event = encode_record(Event("fan", START, "ack"))
    mosquitto.send(
        site,
        [encode_chunk(0), b'{"v": 7}', json_chunk, b"", bytes(1_200_000), event, encode_chunk(1)],
    )
    site.wait_until(lambda: mosquitto.count_acknowledgements() == 7, "acknowledgements")
    site.wait_until(lambda: len(site.read("chunks")) >= 10, "the spooled records")
    entries, rejections = decode_records(site.read("chunks"))
    assert sorted((type(entry.record).__name__, entry.record.machine) for entry in entries) == [
        *[("Chunk", "Pumpe Süd/7")] * 2,
        ("Chunk", "fan"),
        *[("Event", "fan")] * 4,
    ]
    assert [entry.record.ignored_keys for entry in entries if entry.record.ignored_keys] == [
        ("rpm",)
    ]
    assert len(rejections) == 3
    assert any("version 7" in rejection.reason for rejection in rejections)
    assert any("1,200,000 bytes" in rejection.reason for rejection in rejections)
    bridge.terminate()
    assert bridge.wait(60) == 0
    assert "1,200,000 bytes" in bridge.log.read_text()


def test_without_a_spool_messages_are_not_acknowledged_while_kafka_rejects_them(
    site, mosquitto, limit_record_size, tmp_path
):
    mosquitto.start()
    limit_record_size(1_001)
    (tmp_path / "file").touch()
    bridge = start_bridge(site, mosquitto.env | {"JUDDER_SPOOL_DIR": str(tmp_path / "file")})
    mosquitto.send(site, map(encode_chunk, range(200)))
    site.wait_until(lambda: "wait at the MQTT broker" in bridge.log.read_text(), "the warning")
    bridge.kill()
    bridge.wait()
    assert mosquitto.count_acknowledgements() == 0
    limit_record_size(1_000_001)
    site.start("bridge", "mqtt", env=mosquitto.env)
    assert wait_for_chunk_numbers(site, 200) == list(range(200))


def test_the_default_spool_accepts_messages_that_kafka_does_not_and_survives_a_kill(
    site, mosquitto, limit_record_size
):
    mosquitto.start()
    limit_record_size(1_001)
    bridge = start_bridge(site, mosquitto.env)
    mosquitto.send(site, map(encode_chunk, range(200)))
    site.wait_until(lambda: mosquitto.count_acknowledgements() == 200, "acknowledgements")
    bridge.kill()
    bridge.wait()
    limit_record_size(1_000_001)
    site.start("bridge", "mqtt", env=mosquitto.env)
    assert wait_for_chunk_numbers(site, 200) == list(range(200))


def test_spool_accepts_messages_during_an_outage_and_survives_a_kill(
    site, mosquitto, dead_address, tmp_path
):
    mosquitto.start()
    spool = ("--spool", tmp_path / "spool")
    bridge = start_bridge(site, mosquitto.env | {"JUDDER_KAFKA": dead_address}, *spool)
    mosquitto.send(site, map(encode_chunk, range(200)))
    site.wait_until(lambda: mosquitto.count_acknowledgements() == 200, "acknowledgements")
    bridge.kill()
    bridge.wait()
    mosquitto.send(site, map(encode_chunk, range(200, 210)))
    site.start("bridge", "mqtt", *spool, env=mosquitto.env)
    assert wait_for_chunk_numbers(site, 210) == list(range(210))


def test_bridge_reconnects_after_a_broker_restart_and_forwards_a_retained_message_once(
    site, mosquitto
):
    mosquitto.start()
    mosquitto.send(site, [encode_chunk(0)], retain=True)
    bridge = start_bridge(site, mosquitto.env)
    site.wait_until(lambda: mosquitto.count_acknowledgements() == 1)
    mosquitto.stop()
    mosquitto.start()
    site.wait_until(lambda: bridge.log.read_text().count("Subscribed") == 2, "reconnection")
    mosquitto.send(site, [encode_chunk(1)])
    assert wait_for_chunk_numbers(site, 2) == [0, 1]


def test_tls_and_password_are_verified_and_the_password_is_never_printed(
    judder, site, mosquitto, certificate, tmp_path
):
    passwords = tmp_path / "passwords"
    passwords.write_text("bridge:right-s3cret\n")
    tool = shutil.which("mosquitto_passwd") or Path(mosquitto.path).with_name("mosquitto_passwd")
    subprocess.run([tool, "-U", passwords], check=True)
    mosquitto.start(
        f"listener {mosquitto.second_port} 127.0.0.1\npassword_file {passwords}\n"
        f"certfile {certificate}\nkeyfile {certificate}\n"
    )
    env = {
        "JUDDER_MQTT_URL": f"mqtts://127.0.0.1:{mosquitto.second_port}",
        "JUDDER_MQTT_CA": str(certificate),
        "JUDDER_MQTT_USER": "bridge",
        "JUDDER_MQTT_PASSWORD": "right-s3cret",
    }
    for name, value, status in [
        ("JUDDER_MQTT_CA", "", 1),
        ("JUDDER_MQTT_PASSWORD", "wrong-s3cret", 1),
        ("JUDDER_MQTT_URL", "mqtt://bridge:s3cret@127.0.0.1", 2),
    ]:
        result = judder("bridge", "mqtt", env=site.env | env | {name: value}, status=status)
        assert name in result.stderr
        assert "s3cret" not in result.stderr
    start_bridge(site, env)
    mosquitto.send(site, [encode_chunk(0)])
    assert wait_for_chunk_numbers(site, 1) == [0]


def test_unreachable_broker_and_invalid_filter_are_reported(judder, site, dead_address):
    env = site.env | {"JUDDER_MQTT_URL": f"mqtt://{dead_address}"}
    assert dead_address in judder("bridge", "mqtt", env=env, status=1).stderr
    for topic in ("a/#/b", "a/b+", "a#", ""):
        result = judder("bridge", "mqtt", "--topic", topic, env=env, status=2)
        assert "topic filter" in result.stderr


@pytest.mark.parametrize("response", [b"\x20\x02\x00\x01", b"\x20\x02\x00\x02", b""])
def test_mqtt_3_broker_keeps_messages_while_the_bridge_is_stopped(site, mosquitto, response):
    """To an MQTT 5 client, such brokers reject the version or the client id, or disconnect."""
    mosquitto.start()
    mosquitto.send(site, [encode_chunk(0)], retain=True)
    with MqttProxy(mosquitto, mqtt5_response=response) as proxy:
        bridge = start_bridge(site, proxy.env)
        site.wait_until(lambda: mosquitto.count_acknowledgements() == 1)
        bridge.kill()
        assert "with MQTT 3.1.1" in bridge.log.read_text()
        assert "WARNING" not in bridge.log.read_text()
        mosquitto.send(site, map(encode_chunk, range(1, 50)))
        start_bridge(site, proxy.env)
        mosquitto.send(site, [encode_chunk(50)])
        assert wait_for_chunk_numbers(site, 51) == list(range(51))


def test_limited_session_expiry_and_qos_0_are_logged(site, mosquitto):
    mosquitto.start("max_qos 0\n")
    with MqttProxy(mosquitto, session_expiry=86_400) as proxy:
        bridge = start_bridge(site, proxy.env)
        assert "24 h" in bridge.log.read_text()
        assert "only QoS 0" in bridge.log.read_text()
        mosquitto.send(site, [encode_chunk(0)], qos=0)
        assert wait_for_chunk_numbers(site, 1) == [0]


def test_closed_connection_is_not_reported_as_a_login_failure(judder, site, mosquitto):
    with MqttProxy(mosquitto, mqtt5_response=b"") as proxy:  # Mosquitto is not started
        result = judder("bridge", "mqtt", env=site.env | proxy.env, status=1)
    assert "closed the connection" in result.stderr
    assert "JUDDER_MQTT_URL" in result.stderr
    assert "PASSWORD" not in result.stderr


def test_old_retained_message_without_a_time_is_skipped(site, mosquitto, tmp_path):
    (tmp_path / "plc.toml").write_text('topic = "{m}/t"\nmachine = "{m}"\nvalues.temperature = "@"')
    mosquitto.start()
    mosquitto.send(site, [b"99"], retain=True, topic="fan/t")
    start_bridge(site, mosquitto.env, "--map", tmp_path / "plc.toml")
    mosquitto.send(site, [b"40", b"41"], retain=True, topic="fan/t")
    site.wait_until(lambda: mosquitto.count_acknowledgements() == 3)
    site.wait_until(lambda: len(site.read("chunks")) >= 2, "the spooled records")
    first, second = (decode_record(record.value) for record in site.read("chunks"))
    assert (first.temperature, second.temperature) == (40, 41)
    assert first.time < second.time


def test_documented_commands_run(judder, site, mosquitto, tmp_path, monkeypatch):
    page = (ROOT / "docs/reference/mqtt.md").read_text()
    unmapped_command, try_command, mapped_command = re.findall(
        r"^judder (bridge mqtt .*)", page, re.MULTILINE
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for line in judder(*shlex.split(try_command)).stdout.splitlines():
        assert line.rstrip() in page
    for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        parse_map(text)
    mosquitto.start()
    for line in (unmapped_command, mapped_command):
        start_bridge(site, mosquitto.env, *shlex.split(line)[2:])
    mosquitto.send(site, [encode_chunk(0)], topic="plant/north/vibration")
    message = (ROOT / "examples/maps/ncd.json").read_bytes()
    mosquitto.send(site, [message.replace(b"z_rms", b"z_max_rms")], topic="ncd/a")
    site.wait_until(lambda: len(site.read("chunks")) == 4)
    *values, unreadable = (record for record in site.read("chunks") if record.key == b"pump-7")
    assert [decode_record(record.value).sensor for record in values] == ["de-x", "de-y"]
    [rejection] = decode_records([unreadable])[1]
    assert "'ncd/a'" in rejection.reason and "`sensor_data.z_rms_ACC_G`" in rejection.reason


def test_rejected_message_is_resent_with_a_corrected_map(judder, site, mosquitto, tmp_path):
    text = 'topic = "a/{m}"\nmachine = "{m}"\ntime = "t"\nvalues.rms = "%s"'
    (tmp_path / "wrong.toml").write_text(text % "rsm")
    (tmp_path / "corrected.toml").write_text(text % "rms")
    mosquitto.start()
    start_bridge(site, mosquitto.env, "--map", tmp_path / "wrong.toml")
    site.start_worker()
    mosquitto.send(site, [json.dumps({"t": START, "rms": 0.25})], topic="a/fan")
    site.wait_until(lambda: site.read("rejected"), "the rejection")
    assert "`rsm`" in judder("rejected", "--machine", "fan", env=site.env).stdout
    resend = ("rejected", "--resend", "--map")
    assert "Sent 0 records" in judder(*resend, "wrong.toml", env=site.env).stdout
    assert "Sent 1 record" in judder(*resend, "corrected.toml", env=site.env).stdout
    assert decode_record(site.read("chunks")[-1].value).rms == 0.25
