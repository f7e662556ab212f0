"""Alarms that come and go while the notifier or the workers are stopped."""

import time

from judder.records.overall_values import OverallValues
from judder.records.times import HOUR, MINUTE
from tests.support.notifier_process import build_alarm_record, read_notified_keys, start_notifier

IGNORE_LAG = ("--behind", "1h")


def test_alarms_that_end_while_the_notifier_is_stopped_share_one_notice(site, open_webhook):
    def send_episode(machine, **options):
        changes = [("raised", "alarm", options), ("cleared", "ok", {})]
        site.send(
            [build_alarm_record(machine, now, *step, **extra) for *step, extra in changes], "alarms"
        )

    def stop(notifier):
        notifier.terminate()
        assert notifier.wait(60) == 0

    hook, now = open_webhook(), time.time_ns()
    send_episode("before the first start")
    site.send([build_alarm_record("known", now, "raised")], "alarms")
    notifier = start_notifier(site, hook.url, options=IGNORE_LAG)
    site.wait_until(lambda: read_notified_keys(site), "the first alarm")
    stop(notifier)
    send_episode("known")
    send_episode("fan")
    send_episode("pump", urgent=True)

    notifier = start_notifier(site, hook.url, options=IGNORE_LAG)
    site.wait_until(lambda: hook.accepted[1:], "the notice")
    stop(notifier)
    start_notifier(site, hook.url, options=IGNORE_LAG)
    site.send([build_alarm_record("last", time.time_ns(), "raised")], "alarms")
    site.wait_until(lambda: ("alarm", "last") in hook.list_notices(), "the last alarm")

    expected = [("alarm", "known"), ("missed", None), ("cleared", "known"), ("alarm", "last")]
    assert hook.list_notices() == expected
    missed = hook.accepted[1]["notices"][0]["missed"]
    assert [(item["machine"], item["urgent"]) for item in missed] == [
        ("pump", True),
        ("fan", False),
    ]
    assert "Urgent alarm of pump" in hook.accepted[1]["message"]


def test_an_urgent_alarm_in_the_backlog_of_stopped_workers_is_notified(site, open_webhook):
    hook, start = open_webhook(), time.time_ns() - 2 * HOUR
    site.apply_plant("[machines.pump]\niso_class = 'large-rigid'")
    notifier = start_notifier(site, hook.url, options=IGNORE_LAG)
    site.wait_until(lambda: "Watching" in notifier.log.read_text(), "the notifier")
    levels = [1.0] * 20 + [30.0] * 20 + [1.0] * 80
    site.publish(
        OverallValues("pump", "de", start + index * MINUTE, level + index % 3 / 100)
        for index, level in enumerate(levels)
    )
    site.start_worker()

    site.wait_until(lambda: ("missed", "pump") in hook.list_notices(), "the notice")
    [notice] = [item for body in hook.accepted for item in body["notices"] if item["alarm_id"]]
    assert notice["urgent"]
