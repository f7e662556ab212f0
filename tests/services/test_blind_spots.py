"""Wrong clocks, `retire` and the machine limit, from the gateway to notices and dashboards."""

import json
import re
import threading
import time

import numpy as np
import pytest
from msgspec.structs import replace

from judder.records.rejection import decode_rejection
from judder.records.results import Results, Row
from judder.records.times import DAY, HOUR, MINUTE, SECOND, format_time, parse_time
from judder.registry.activations import apply_plant
from judder.registry.topic import Registry
from judder.simulation import Fault, RotatingMachine, Sampling
from judder.storage.influx.line_protocol import encode_results
from tests.support.endpoints import Webhook
from tests.support.grafana_viewer import DashboardViewer
from tests.support.servers import IsolatedSite

INTERVAL, HISTORY_DURATION = SECOND // 2, 2 * MINUTE
WORKER_WITH_LOW_MACHINE_LIMIT = (
    "-c",
    "from judder.pipeline.admission import quota; quota.MAX_MACHINES = 8; "
    "quota.MIN_MACHINES_PER_PARTITION = 1; from judder.cli.main import main; main()",
)


@pytest.fixture(scope="module")
def plant(stack, tmp_path_factory):
    """A site whose gateways send in real time. One clock is set back as its machine fails."""
    with IsolatedSite(stack, tmp_path_factory.mktemp("clocks")) as site, Webhook() as webhook:
        with Registry(site.settings) as registry:
            apply_plant(registry, "[defaults]\nbaseline = 100")
        # Judder 0.1.0 wrote rows, but no statuses.
        legacy_row = Row(time.time_ns() - DAY, "silent before", "s", interval=60.0)
        site.influx.write(encode_results(Results([legacy_row]), "live"))
        site.start_worker()
        start = time.time_ns() - HISTORY_DURATION
        sampling = Sampling(INTERVAL, window=1024, start=start)
        clock_lags = {
            "stepped": 0,
            "slow": 10 * MINUTE,
            "in 2001": start - parse_time("2001-01-01"),
        }
        worn = RotatingMachine(
            "retired", sampling=sampling, faults=(Fault("outer_race", 1, MINUTE),)
        )
        site.publish(worn.chunks(HISTORY_DURATION))
        stop = threading.Event()

        def send(since, until, gain=1):
            site.publish(
                replace(chunk, time=chunk.time - lag, scale=gain if name == "stepped" else 1)
                for name, lag in clock_lags.items()
                for chunk in RotatingMachine(name, sampling=sampling).chunks(until, since)
            )

        def send_in_real_time():
            clock_lags["stepped"], sent_until = 2 * HOUR, HISTORY_DURATION
            while not stop.wait(INTERVAL / SECOND):
                now = time.time_ns() - start
                send(sent_until, now, gain=10 ** (16 / 20))
                sent_until = now

        send(0, HISTORY_DURATION)
        gateway = threading.Thread(target=send_in_real_time)
        gateway.start()
        site.start(
            "notify", "--group", "500ms", "--no-watch", env={"JUDDER_NOTIFY_URLS": webhook.url}
        )
        site.webhook = webhook
        try:
            expected = {("alarm", "stepped"), *(("clock", name) for name in clock_lags)}
            site.wait_until(
                lambda: expected <= set(webhook.list_notices()), "the alarm and the clocks"
            )
            yield site
        finally:
            stop.set()
            gateway.join()
            webhook.shutdown()


def read_status(site, judder):
    return json.loads(judder("status", "--json", env=site.env).stdout)


def test_wrong_clocks_are_notified_once_and_not_reported_as_silent(plant, judder):
    notices = [notice for body in plant.webhook.accepted for notice in body["notices"]]
    clock_reasons = sorted(notice["reason"] for notice in notices if notice["kind"] == "clock")
    assert (
        len(clock_reasons) == 3
        and "10 min behind" in clock_reasons[0]
        and "at 2001-01-0" in clock_reasons[2]
    )
    assert re.search("(2 h|120 min) behind", clock_reasons[1])
    active_machines = {"stepped", "slow", "in 2001"}
    assert not active_machines & {
        notice["machine"] for notice in notices if notice["kind"] == "silent"
    }

    status = read_status(plant, judder)
    assert not active_machines & {item["machine"] for item in status["silent_sensors"]}
    assert (status["machines"]["ok"], status["machines"]["watch"]) == (2, 0)
    assert {
        spot["machine"] for spot in status["blind_spots"] if spot["kind"] == "clock"
    } == active_machines
    assert re.search("slow: .*10 min behind", judder("status", env=plant.env).stdout)

    fleet = DashboardViewer(plant.influx, "fleet")
    conditions = {
        row["machine"]: row["condition"] for row in fleet.get_table_rows("Machines, worst first")
    }
    assert [conditions[name] for name in ("stepped", "slow", "in 2001")] == ["alarm", "ok", "ok"]
    assert {row["machine"] for row in fleet.get_table_rows("Wrong clocks")} == active_machines
    assert not active_machines & {row["machine"] for row in fleet.get_table_rows("Silent sensors")}


def test_export_finds_the_window_of_a_row_after_its_clock_was_set_back(plant, judder, tmp_path):
    [row] = plant.query(
        "SELECT last(rms) AS rms FROM health WHERE machine = 'stepped' AND run = 'live'"
    )
    judder("export", "stepped", "--at", format_time(row["time"]), "--out", "out", env=plant.env)
    [file] = (tmp_path / "out").iterdir()
    assert np.load(file)["sensor"].std() == pytest.approx(row["rms"], rel=1e-4)


def test_sensor_that_was_silent_before_the_upgrade_stays_listed(plant):
    silent = DashboardViewer(plant.influx, "fleet").get_table_rows("Silent sensors")
    assert "silent before" in {row["machine"] for row in silent}
    plant.wait_until(
        lambda: ("silent", "silent before") in plant.webhook.list_notices(), "its notice"
    )


def test_retire_clears_the_alarm_unlists_the_machine_and_keeps_its_history(plant, judder):
    count_query = "SELECT count(state) FROM health WHERE machine = 'retired'"
    plant.wait_until(lambda: ("alarm", "retired") in plant.webhook.list_notices(), "its alarm")
    row_count = plant.query(count_query)
    judder("event", "retired", "retire", env=plant.env)
    plant.wait_until(
        lambda: ("cleared", "retired") in plant.webhook.list_notices(), "the alarm's end"
    )
    plant.wait_until(lambda: plant.query("SELECT * FROM machine_status WHERE retired = true"))
    assert "retired" not in json.dumps(read_status(plant, judder))
    fleet = DashboardViewer(plant.influx, "fleet")
    for title in ("Machines, worst first", "Open alarms", "Silent sensors"):
        assert "retired" not in {row["machine"] for row in fleet.get_table_rows(title)}
    machine = DashboardViewer(plant.influx, "machine", machine="retired")
    assert plant.query(count_query) == row_count and machine.get_series("Severity")
    assert machine.get_annotations("Events") == [("retire", "retired")]
    assert ("heard", "retired") not in plant.webhook.list_notices()


def test_machines_over_the_limit_are_rejected_also_after_a_restart(site, open_webhook):
    def publish_numbered_machines(numbers):
        site.publish(replace(chunks[0], machine=f"pump-{number}") for number in numbers)

    webhook = open_webhook()
    chunks = list(RotatingMachine("real", sampling=Sampling(window=1024)).chunks(HOUR))
    site.publish(chunks[:1])
    publish_numbered_machines(range(100))
    worker = site.start("worker", program=WORKER_WITH_LOW_MACHINE_LIMIT)
    site.wait_until(lambda: len(site.read("rejected")) == 93, "the rejections")
    worker.terminate()
    assert worker.wait(60) == 0
    site.start("worker", program=WORKER_WITH_LOW_MACHINE_LIMIT)
    publish_numbered_machines(range(100, 200))
    site.publish(chunks[1:])
    site.wait_until(lambda: len(site.read("rejected")) == 193, "more rejections")
    site.wait_for_rows(7 + len(chunks))
    assert site.count_rows() == 7 + len(chunks)
    assert "too many machines" in decode_rejection(site.read("rejected")[-1].value).reason
    site.start("notify", "--group", "500ms", env={"JUDDER_NOTIFY_URLS": webhook.url})
    site.wait_until(webhook.list_notices, "the notice")
    assert (
        webhook.list_notices() == [("rejected", None)]
        and "counter" in webhook.accepted[0]["message"]
    )


def test_removed_machine_can_be_retired_after_a_move_to_more_partitions(site, judder):
    sampling = Sampling(MINUTE, window=1024)
    worn = RotatingMachine("gone", sampling=sampling, faults=(Fault("outer_race", 1, 3 * HOUR),))
    site.publish(worn.chunks(4 * HOUR))
    worker = site.start_worker()
    site.wait_for_rows(240)
    worker.terminate()
    assert worker.wait(60) == 0
    old_prefix = site.settings.prefix
    site.env["JUDDER_PREFIX"] = f"{old_prefix}-2"
    judder("setup", "--partitions", 8, "--from-prefix", old_prefix, env=site.env)
    site.start_worker()
    judder("event", "gone", "retire", env=site.env)
    site.wait_until(lambda: site.query("SELECT * FROM alarms WHERE kind = 'cleared'"), "its end")
