"""``judder notify`` on real Kafka and InfluxDB, with receivers on loopback."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from msgspec.structs import replace

from judder.notifier import heartbeat, loop
from judder.notifier.receiver import create_receivers
from judder.records.alarm import compute_alarm_id
from judder.records.rejection import Rejection, encode_rejection
from judder.records.status import SensorStatus
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.registry.activations import apply_plant
from judder.registry.topic import Registry
from judder.services.coverage.scanner import BlindSpotScanner, find_blind_spots
from judder.settings import Settings
from judder.simulation import Duty, Fault, RotatingMachine, Sampling
from judder.storage.influx.line_protocol import encode_statuses, encode_worker_report
from judder.storage.kafka.types import OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter
from tests.support.notifier_process import build_alarm_record, read_notified_keys, start_notifier
from tests.support.servers import IsolatedSite


def test_open_alarms_are_notified_once_despite_backlog_duplicates_and_a_kill(site, open_webhook):
    def send_and_wait(*changes, expected_notice):
        site.send(changes, "alarms")
        site.wait_until(lambda: expected_notice in hook.list_notices(), str(expected_notice))

    hook, now = open_webhook(), time.time_ns()
    history = [
        build_alarm_record("gone", now - DAY, "raised"),
        build_alarm_record("gone", now - DAY, "cleared", "ok"),
    ]
    history += [build_alarm_record(f"m{index}", now - HOUR, "raised") for index in range(40)]
    site.send([*history, {"value": b"not an alarm"}], "alarms")
    notifier = start_notifier(site, hook.url)
    site.wait_until(lambda: len(read_notified_keys(site)) == 40, "the notifier's state")
    assert [body["title"] for body in hook.accepted] == ["Judder: 40 machines in alarm"]
    notifier.kill()
    site.send([*history, build_alarm_record("m0", now - HOUR, "cleared", "ok")], "alarms")
    notifier = start_notifier(site, hook.url)
    send_and_wait(expected_notice=("cleared", "m0"))
    send_and_wait(
        *history,
        build_alarm_record("last", time.time_ns(), "raised", "watch"),
        expected_notice=("watch", "last"),
    )
    assert hook.list_notices()[40:] == [("cleared", "m0"), ("watch", "last")]
    notifier.terminate()
    assert notifier.wait(60) == 0


def test_failing_receivers_are_retried_and_do_not_delay_others(
    site, open_webhook, mailbox, dead_address
):
    good, failing, hanging = open_webhook(), open_webhook(), open_webhook()
    failing.status, hanging.status, mailbox.failure_count = 500, None, 2
    urls = (hanging.url, f"json://{dead_address}/s3cret", failing.url, mailbox.url, good.url)
    notifier = start_notifier(site, *urls, options=["--no-watch"])
    now = time.time_ns()
    site.send(
        [
            build_alarm_record("pump", now, "raised"),
            build_alarm_record("fan", now, "raised", "watch"),
        ],
        "alarms",
    )
    site.wait_until(
        lambda: good.accepted and hanging.rejected and len(failing.rejected) >= 2, "attempts"
    )
    failing.status = 200
    site.wait_until(lambda: failing.accepted and mailbox.accepted, "the retries")
    ids = [body["id"] for body in good.accepted + failing.rejected + failing.accepted]
    assert {*ids, mailbox.accepted[0]["X-Judder-Id"]} == {
        compute_alarm_id("pump", now, "raised", 0)
    }
    assert good.list_notices() == failing.list_notices() == [("alarm", "pump")]
    log = notifier.log.read_text()
    assert any("receiver 3 (JSON)" in line and "HTTP 500" in line for line in log.splitlines())
    assert "s3cret" not in log + str(site.read("state"))


def test_worker_lag_gives_one_notice_and_alarms_cleared_meanwhile_give_one(site, open_webhook):
    def report_lag_and_list_notices(lag):
        counters = {"lag_seconds": float(lag)}
        site.influx.write(
            [encode_worker_report(time.time_ns(), "w", site.settings.prefix, counters)]
        )
        return hook.list_notices()

    def write_row(machine, row_time):
        site.influx.write(
            encode_statuses([SensorStatus(row_time, machine, "s", row_time, interval=600.0)], [])
        )

    hook, start_time = open_webhook(), time.time_ns() - 2 * HOUR
    for machine in ("brief", "worn", "quiet"):
        write_row(machine, start_time)
    report_lag_and_list_notices(7200)
    site.send(
        [
            build_alarm_record("brief", start_time, "raised"),
            build_alarm_record("worn", start_time, "raised"),
        ],
        "alarms",
    )
    start_notifier(site, hook.url)
    site.wait_until(lambda: report_lag_and_list_notices(7200), "the notice")
    site.send([build_alarm_record("brief", start_time, "cleared", "ok")], "alarms")
    for machine in ("brief", "worn"):
        write_row(machine, time.time_ns())
    site.wait_until(lambda: len(report_lag_and_list_notices(0)) >= 5, "catching up")
    write_row("quiet", time.time_ns())
    site.wait_until(
        lambda: ("heard", "quiet") in report_lag_and_list_notices(0), "the sensor's return"
    )
    assert hook.list_notices()[0] == ("behind", None)
    assert sorted(hook.list_notices()[1:], key=str) == [
        ("alarm", "worn"),
        ("caught-up", None),
        ("heard", "quiet"),
        ("missed", "brief"),
        ("silent", "quiet"),
    ]


def test_a_kafka_outage_is_notified_by_a_running_and_by_a_starting_notifier(
    dedicated_stack, open_webhook, tmp_path
):
    early, late, monitor = open_webhook(), open_webhook(), open_webhook()
    with IsolatedSite(dedicated_stack.env, tmp_path) as site:
        site.send([build_alarm_record("fan", time.time_ns(), "raised")], "alarms")
        first = start_notifier(site, early.url, late.url)
        site.wait_until(lambda: len(read_notified_keys(site)) == 2, "both receivers to be notified")
        first.kill()
        running = start_notifier(site, early.url, options=["--behind", "30s"])
        site.wait_until(lambda: "Watching" in running.log.read_text(), "the notifier to start")
        dedicated_stack.run("kill", "kafka")
        env = {"JUDDER_NOTIFY_URLS": late.url}
        env["JUDDER_NOTIFY_HEARTBEAT_URL"] = f"http://{monitor.address}/ping"
        site.start("notify", "--group", "500ms", env=env)
        site.wait_until(lambda: early.accepted[1:] and late.accepted[1:], "the notices")
        assert monitor.pings
        dedicated_stack.run("start", "kafka")
        site.send([build_alarm_record("pump", time.time_ns(), "raised")], "alarms")
        site.wait_until(lambda: early.accepted[2:] and late.accepted[2:], "the alarm")
    for hook in (early, late):
        assert hook.list_notices() == [("alarm", "fan"), ("behind", None), ("alarm", "pump")]
        assert hook.accepted[1]["title"] == "Judder: Monitoring is down"
        assert "Kafka" in hook.accepted[1]["message"]


def test_the_heartbeat_stops_while_every_receiver_fails(site, open_webhook, monkeypatch):
    def count_pings(seconds):
        before = len(monitor.pings)
        time.sleep(seconds)
        return len(monitor.pings) - before

    monkeypatch.setattr(heartbeat, "PING_INTERVAL_SECONDS", 0.1)
    monkeypatch.setattr(loop, "DELIVERY_FAILURE_TIMEOUT_SECONDS", 0.5)
    hook, monitor, stop = open_webhook(), open_webhook(), threading.Event()
    [receiver] = create_receivers(Settings(notify_urls=hook.url))
    destinations = [loop.Destination(receiver.derive_key, receiver.name, receiver.send)]
    destinations += [loop.Destination(str, "the log", repr, is_remote=False)]
    monitor_heartbeat = heartbeat.Heartbeat(f"http://{monitor.address}/ping/s3cret")
    options = loop.NotifierOptions(SECOND // 5, HOUR, includes_watch=True)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            loop.run_notifier, site.settings, destinations, options, monitor_heartbeat, stop
        )
        try:
            site.wait_until(lambda: len(monitor.pings) >= 3, "pings")
            hook.status = 500
            site.send([build_alarm_record("pump", time.time_ns(), "raised")], "alarms")
            site.wait_until(lambda: len(hook.rejected) >= 2 and not count_pings(1), "no more pings")
            hook.status = 200
            site.wait_until(lambda: hook.accepted and count_pings(1), "pings again")
        finally:
            stop.set()
        running.result()
    assert set(monitor.pings) == {"/ping/s3cret"}


def test_rejects_losses_and_machines_that_never_sent_are_notified_once_across_a_restart(
    site, open_webhook
):
    def report_and_list_notices():
        site.influx.write([encode_worker_report(time.time_ns(), "w", prefix, {"lag_seconds": 0.0})])
        return hook.list_notices()

    hook, now, prefix = open_webhook(), time.time_ns(), site.settings.prefix
    with Registry(site.settings) as registry:
        apply_plant(
            registry, "[machines.healthy]\n[machines.absent]\nsite = 'north'\n[machines.bad]"
        )
    site.influx.write(encode_statuses([SensorStatus(now, "healthy", "s", now, interval=600.0)], []))
    rejections = [Rejection("`rate` is 0", "t", 0, index, now, "bad") for index in range(3)]
    rejections += [Rejection("`rate` is 0", "t", 1, 7, now, "healthy")] * 3
    rejections += [
        Rejection("retention deleted 40 records of t", "t", index, 0, now) for index in (2, 3)
    ]
    site.send(
        [
            {"value": b"malformed"},
            *({"value": encode_rejection(rejection)} for rejection in rejections),
        ],
        "rejected",
    )
    first = start_notifier(site, hook.url)
    site.wait_until(
        lambda: report_and_list_notices() and len(read_notified_keys(site)) == 2, "both notices"
    )
    first.kill()
    start_notifier(site, hook.url)
    site.send([build_alarm_record("healthy", time.time_ns(), "raised")], "alarms")
    site.wait_until(lambda: ("alarm", "healthy") in report_and_list_notices(), "the alarm")
    assert hook.list_notices() == [("lost", None), ("rejected", "bad"), ("alarm", "healthy")]
    assert (
        "80 records" in hook.accepted[0]["message"] and "`rate` is 0" in hook.accepted[0]["message"]
    )

    assert {spot.kind for spot in find_blind_spots(site.settings)} == {"lost", "rejected"}
    with closing(BlindSpotScanner(site.settings, site.influx)) as scanner:
        later = scanner.scan(time.time_ns() + 31 * MINUTE).get_persistent_blind_spots()
    assert [(spot.machine, spot.site) for spot in later if spot.kind == "never-sent"] == [
        ("absent", "north")
    ]


def test_a_failing_bearing_and_blind_spots_reach_a_planner_through_a_worker(site, open_webhook):
    def generate_chunks(name, *faults):
        return RotatingMachine(name, sampling=sampling, faults=faults).chunks(7 * DAY)

    hook = open_webhook()
    sampling = Sampling(every=30 * MINUTE, start=time.time_ns() - 7 * DAY)
    site.publish(generate_chunks("pump", Fault("outer_race", begins=6 * DAY, grows=6 * HOUR)))
    site.publish(generate_chunks("dead", Fault("flat", begins=6 * DAY)))
    stops = Duty(stops=((2 * DAY, 30 * DAY),))
    site.publish(RotatingMachine("stopped", sampling=sampling, duty=stops).chunks(7 * DAY))
    # A gateway that names a new regime every few hours never lets a baseline finish.
    fast = Sampling(every=2 * MINUTE, window=1024, start=time.time_ns() - 26 * HOUR)
    chunks = RotatingMachine("never-learns", sampling=fast).chunks(26 * HOUR)
    site.publish(
        replace(chunk, regime=f"batch {index // 20}") for index, chunk in enumerate(chunks)
    )
    site.start_worker()
    start_notifier(site, hook.url, options=["--no-watch"])
    expected = {
        ("alarm", "pump"),
        ("faulty", "dead"),
        ("idle", "stopped"),
        ("learning", "never-learns"),
    }
    site.wait_until(lambda: expected <= set(hook.list_notices()), "the notices")
    assert set(hook.list_notices()) == expected
    alarm = next(
        notice for body in hook.accepted for notice in body["notices"] if notice["kind"] == "alarm"
    )
    assert alarm["reason"]
    assert "var-machine=pump" in alarm["link"]


def test_the_test_option_names_the_failed_receiver_and_needs_no_kafka(
    judder, mailbox, dead_address, tmp_path
):
    (tmp_path / "receivers.txt").write_text(f"{mailbox.url}\njson://{dead_address}/s3cret\n")
    env = {"JUDDER_NOTIFY_URLS_FILE": "receivers.txt", "JUDDER_KAFKA": dead_address}
    env["JUDDER_NOTIFY_HEARTBEAT_URL"] = f"http://{dead_address}/s3cret"
    result = judder("notify", "--test", env=env, status=1)
    assert "receiver 1" in result.stdout
    assert "receiver 2 (JSON)" in result.stderr and "heartbeat" in result.stderr
    assert "s3cret" not in result.stderr
    assert mailbox.accepted[0]["Subject"] == "Judder: Test message"


def test_a_valid_receiver_is_required_unless_messages_are_logged(judder, site):
    assert "JUDDER_NOTIFY_URLS" in judder("notify", env=site.env, status=2).stderr
    http_url_env = site.env | {"JUDDER_NOTIFY_URLS": "http://127.0.0.1:9/hook"}
    assert "json://" in judder("notify", env=http_url_env, status=2).stderr
    notifier = start_notifier(site, options=["--log"])
    site.send([build_alarm_record("pump", time.time_ns(), "raised")], "alarms")
    site.wait_until(lambda: "RMS up 9 dB" in notifier.log.read_text(), "the message")


def test_no_notice_is_repeated_after_a_move_to_another_prefix(site, open_webhook, judder):
    hook = open_webhook()
    site.send([build_alarm_record("pump", time.time_ns(), "raised")], "alarms")
    first = start_notifier(site, hook.url)
    site.wait_until(lambda: read_notified_keys(site), "the notifier's state")
    first.kill()
    old_prefix = site.settings.prefix
    site.env["JUDDER_PREFIX"] = f"{old_prefix}-2"
    judder("setup", "--partitions", 4, "--from-prefix", old_prefix, env=site.env)
    start_notifier(site, hook.url)
    with closing(KafkaWriter(site.settings)) as writer:
        fan = build_alarm_record("fan", time.time_ns(), "raised")
        writer.write(f"{old_prefix}-2.alarms", [OutgoingRecord(**fan)])
    site.wait_until(lambda: ("alarm", "fan") in hook.list_notices(), "the new alarm")
    assert hook.list_notices() == [("alarm", "pump"), ("alarm", "fan")]


def test_an_urgent_alarm_is_notified_again_and_listed_first(site, open_webhook, judder):
    hook, now = open_webhook(), time.time_ns()
    site.send(
        [build_alarm_record("fan", now - 1, "raised"), build_alarm_record("pump", now, "raised")],
        "alarms",
    )
    site.send([build_alarm_record("pump", now, "acknowledged")], "alarms")
    start_notifier(site, hook.url)
    site.wait_until(lambda: hook.accepted, "both alarms")
    site.send([build_alarm_record("pump", now, "escalated", urgent=True)], "alarms")
    site.wait_until(lambda: hook.accepted[1:], "the urgent alarm")
    [notice] = hook.accepted[1]["notices"]
    assert hook.accepted[1]["title"] == "Judder: Urgent alarm: pump"
    assert (notice["kind"], notice["urgent"], notice["acknowledged"]) == ("alarm", True, False)
    first = judder("alarms", "--open", env=site.env).stdout.splitlines()[1]
    assert "pump" in first and "urgent alarm" in first
    output_lines = judder("status", env=site.env).stdout.splitlines()
    assert any("URGENT" in line and line.endswith("pump") for line in output_lines)


def test_a_redirect_is_retried_and_neither_a_delay_nor_a_dead_address_repeats_a_message(
    site, open_webhook, mailbox
):
    redirecting, slow = open_webhook(), open_webhook()
    redirecting.is_redirecting, slow.delay = True, 5
    mail_url = (
        f"{mailbox.url},dead@example.com,fitter@example.com&cc=dead2@example.com,cc@example.com"
    )
    notifier = start_notifier(site, redirecting.url, slow.url, mail_url)
    site.send([build_alarm_record("pump", time.time_ns(), "raised")], "alarms")
    site.wait_until(lambda: redirecting.rejected[1:] and mailbox.refused_count >= 6, "retries")
    assert "redirect" in notifier.log.read_text()
    redirecting.is_redirecting = False
    site.wait_until(lambda: len(read_notified_keys(site)) == 5, "five deliveries")

    assert redirecting.list_notices() == slow.list_notices() == [("alarm", "pump")]
    recipients = sorted(mail["To"].partition("@")[0] for mail in mailbox.accepted)
    assert recipients == ["cc", "fitter", "planner"]


def test_a_per_alarm_webhook_gets_one_message_each_with_the_id_of_its_episode(site, open_webhook):
    hook, now = open_webhook(), time.time_ns()
    site.send([build_alarm_record(name, now, "raised") for name in ("fan", "pump")], "alarms")
    start_notifier(site, f"{hook.url}?per_alarm=yes")
    site.wait_until(lambda: hook.accepted[1:], "both alarms")
    changes = [(now, "cleared", "ok"), (now + 1, "raised", "alarm")]
    for count, change in enumerate(changes, 2):
        site.send([build_alarm_record("pump", *change)], "alarms")
        site.wait_until(lambda count=count: hook.accepted[count:], "the next change")

    assert [len(body["notices"]) for body in hook.accepted] == [1] * 4
    fan, raised, cleared, raised_again = (body["alarm_id"] for body in hook.accepted)
    assert raised == cleared and len({fan, raised, raised_again}) == 3
