"""Runs the examples of the reference and of the operations page.

The examples of one command, such as `judder bridge mqtt`, run in the tests of that command.
"""

import hashlib
import json
import re
import struct
import subprocess
import time

import numpy as np
import pytest

from judder.gateway import Gateway
from judder.notifier.message import NotificationMessage
from judder.notifier.notice import Notice
from judder.notifier.receiver import create_receivers
from judder.records.plant import parse_plant
from judder.records.results import Results, Row
from judder.records.times import MINUTE, parse_time
from judder.records.wire import decode_record, encode_record
from judder.settings import Settings
from judder.storage.influx.line_protocol import encode_results
from tests.support.doc_pages import build_page_script, read_code_blocks, read_page, run_script
from tests.support.servers import IsolatedSite

RECORDS_PAGE = "docs/reference/records.md"
NOTIFICATIONS_PAGE = "docs/reference/notifications.md"
HEX_COLUMN_WIDTH = 31  # characters of a test vector's line that precede its comment


def read_example(page, language):
    """Return the only code block of `page` that is in `language`."""
    [example] = [text for name, text in read_code_blocks(page) if name == language]
    return example


def read_test_vector():
    """Return the bytes of the documented chunk, including the samples that the page omits."""
    lines = read_example(RECORDS_PAGE, "text").splitlines()
    digits = " ".join(line[:HEX_COLUMN_WIDTH] for line in lines)
    return bytes.fromhex(digits.replace("…", struct.pack("<252h", *range(-126, 126)).hex()))


@pytest.mark.slow
@pytest.mark.parametrize("section", ["health", "diagnosis", "analysis", "simulation"])
def test_python_example_passes_its_assertions(section):
    example = read_example(f"docs/reference/python-api.md#{section}", "python")
    assert "assert " in example
    exec(example, {})


def test_plant_file_example_is_valid():
    plant = parse_plant(read_example("docs/reference/plant-file.md", "toml"))
    settings = plant.get_settings("pump-7")
    assert (settings.site, settings.rpm, len(settings.drivetrain)) == ("north", 1480, 2)


@pytest.mark.slow
def test_trend_table_example_is_read_as_overall_values(tmp_path):
    example = read_example("docs/reference/input-files.md#trend-tables", "csv")
    (tmp_path / "trend.csv").write_text(example)
    run_script("judder monitor trend.csv --out rows.csv", tmp_path)
    assert ",2.31," in (tmp_path / "rows.csv").read_text()


def test_test_vector_matches_the_encoder():
    vector, page = read_test_vector(), read_page(RECORDS_PAGE)
    assert f"{len(vector)} bytes long" in page
    assert hashlib.sha256(vector).hexdigest() in page
    assert encode_record(decode_record(vector)) == vector
    assert list(np.frombuffer(decode_record(vector).samples, "<i2")) == list(range(-128, 128))


def test_records_of_the_gateway_examples_are_scored(site, find_program, tmp_path):
    find_program("kcat")
    site.start_worker()
    script = build_page_script("docs/reference/gateway.md") + build_page_script(RECORDS_PAGE)
    run_script(script, tmp_path, **site.env)
    site.send([{"key": b"pump-7", "value": read_test_vector()}])
    site.wait_for_rows(11)
    rows = site.query('SELECT count("state") FROM health GROUP BY machine')
    assert {row["machine"]: row["count"] for row in rows} == {"pump-7": 2, "mill-2": 8, "fan-3": 1}
    [vector_row] = site.query("SELECT rms FROM health WHERE sensor = 'de'")
    assert vector_row["rms"] == pytest.approx(0.0739, abs=5e-5)
    assert site.read("rejected") == []


def test_librdkafka_setting_selects_the_same_partitions_as_the_gateway(site, find_program):
    machines = [f"Pumpe Süd {index}" for index in range(20)]
    with Gateway(settings=site.settings) as gateway:
        for machine in machines:
            gateway.send(machine, "s", np.ones(256), rate=1000)
    [setting] = re.findall(r"`(partitioner=\w+)`", read_page(RECORDS_PAGE))
    command = [find_program("kcat"), "-P", "-K:", "-X", setting, "-b", site.settings.kafka]
    command += ["-t", site.settings.get_topic_name("chunks")]
    subprocess.run(command, input="".join(f"{name}:x\n" for name in machines).encode(), check=True)
    records = site.read("chunks")
    assert (len(records), len({(record.key, record.partition) for record in records})) == (40, 20)


def test_notification_text_and_payload_are_as_documented():
    [payload] = json.loads(read_example(NOTIFICATIONS_PAGE, "json"))["notices"]
    values = {key: value for key, value in payload.items() if not key.endswith(("link", "_id"))}
    times = {key: parse_time(payload[key]) for key in ("time", "episode")}
    message = NotificationMessage(
        [Notice(**values | times)], "https://grafana.example.com", "https://judder.example.com"
    )
    assert message.format_body(1000) == read_example(NOTIFICATIONS_PAGE, "text").rstrip()
    assert message.to_payload() == [payload]


def test_receiver_urls_select_their_services():
    urls = re.findall(r"^\|[^|`]+\| `(\w+://[^`]+)`", read_page(NOTIFICATIONS_PAGE), re.MULTILINE)
    receivers = create_receivers(Settings(notify_urls=" ".join(urls)))
    for receiver, service in zip(receivers, ("E-Mail", "Slack", "Teams", "JSON"), strict=True):
        assert service in receiver.name


def test_notifier_commands_run(site, open_webhook, tmp_path):
    webhook = open_webhook()
    (tmp_path / "receivers.txt").write_text(webhook.url)
    # The last command never exits, so the script ends once it has logged its start.
    script = build_page_script(NOTIFICATIONS_PAGE).rstrip() + " 2>log &\n"
    script += "until grep -qs Watching log; do kill -0 $!; sleep 1; done\n"
    run_script(script, tmp_path, **site.env)
    assert webhook.list_notices() == [("test", None)]


def test_newest_row_query_returns_no_stale_field(db):
    now = time.time_ns()
    rows = [Row(now - 2 * MINUTE, "pump", "de", reason="old"), Row(now - MINUTE, "pump", "de")]
    db.write(encode_results(Results(rows=rows), "live"))
    query = read_example("docs/reference/database.md", "sql")
    assert [row["reason"] for row in db.query(query)] == [None]
    assert db.query('SELECT last("state"), last("reason") AS r FROM health')[0]["r"] == "old"


def test_statement_deletes_one_run(db):
    for run in ("live", "NAME"):
        db.write(encode_results(Results(rows=[Row(time.time_ns(), "pump", "de")]), run))
    db.query(re.search("`(DROP SERIES.*?)`", read_page("docs/operations.md#backfill"))[1])
    assert [row["run"] for row in db.query("SELECT * FROM health")] == ["live"]


def test_migration_to_more_partitions_keeps_the_retention(stack, tmp_path):
    with IsolatedSite(stack, tmp_path, partitions=0) as site:
        prefix = site.settings.prefix
        script = "judder setup --retention 14d --retention-size 2TB\n" + (
            build_page_script("docs/operations.md#more-partitions")
            .replace("judder2", f"{prefix}-2")
            .replace("--from-prefix judder", f"--from-prefix {prefix}")
        )
        output = run_script(script, tmp_path, **site.env)
    assert re.search(r"-2\.chunks +64 partitions.*14 days, or up to 2,000 GB", output)
