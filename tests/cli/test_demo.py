"""`judder demo`, in one process and through Kafka."""

import re
import signal

import pytest

from judder.records.chunk import Chunk
from judder.storage.kafka.decoding import decode_records


@pytest.mark.slow
def test_demo_prints_the_fleet_and_writes_the_report(judder, tmp_path):
    output = judder("demo").stdout
    for pattern in (
        r"pump-2 +alarm .*outer_race",
        r"gearbox-1 +alarm .*gear_tooth",
        r"pump-3 +unknown .*stopped",
        r"pump-4 +unknown .*flat",
        r"fan-2 +unknown .*silent",
        r"pump-1 +ok",
    ):
        assert re.search(pattern, output), output
    assert "judder-demo.html" in output
    page = (tmp_path / "judder-demo.html").read_text()
    assert "7 of 11 machines need attention" in page
    assert not re.search(r'(src|href)="https?:', page)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--history-only"], "--stream"),
        (["--stream", "--report", "a.html"], "--report"),
        (["--report", "absent/a.html"], "absent"),
    ],
)
def test_invalid_options_are_reported_with_their_cause(judder, arguments, cause):
    assert cause in judder("demo", *arguments, status=2).stderr


def test_stream_is_scored_and_a_second_run_resumes_after_the_first(judder, site):
    site.start_worker()
    judder("demo", "--stream", "--history-only", env=site.env)
    second_run = site.start("demo", "--stream")
    site.wait_until(lambda: "real time" in second_run.log.read_text(), "the demo to catch up")
    assert int(re.search(r"Sent (\S+) ", second_run.log.read_text())[1]) < 50
    second_run.send_signal(signal.SIGTERM)
    assert second_run.wait(60) == 0

    records = (entry.record for entry in decode_records(site.read("chunks"))[0])
    site.wait_for_rows(
        len(
            {
                (record.machine, record.sensor, record.time)
                for record in records
                if isinstance(record, Chunk)
            }
        )
    )
    assert site.count_rows("late") == 0
    assert site.read("rejected") == []
    query = "SELECT last(state), condition, fault, diagnosis FROM health GROUP BY machine"
    last_rows = {row["machine"]: row for row in site.query(query)}
    assert (last_rows["pump-2"]["condition"], last_rows["pump-2"]["fault"]) == (
        "alarm",
        "outer_race",
    )
    assert last_rows["gearbox-1"]["diagnosis"] == "serious-crack"
    assert last_rows["pump-1"]["condition"] == "ok"
    assert "version 2" in judder("plant", "show", "--version", 2, env=site.env, status=2).stderr


def test_stream_does_not_overwrite_an_existing_plant_file(judder, site, tmp_path):
    (tmp_path / "plant.toml").write_text("[machines.kiln]\nrpm = 3\n")
    judder("plant", "apply", "plant.toml", env=site.env)
    assert "JUDDER_PREFIX" in judder("demo", "--stream", env=site.env, status=2).stderr
    assert "kiln" in judder("plant", "show", env=site.env).stdout
    assert site.read("chunks") == []
