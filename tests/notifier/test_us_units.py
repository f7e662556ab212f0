"""Notices in the units of each machine's site."""

import time

from judder.notifier.message import NotificationMessage
from judder.notifier.notice import EndedAlarm, Notice
from judder.records.alarm import AlarmChange, AlarmFinding, encode_alarm
from judder.records.plant import parse_plant
from judder.records.times import HOUR
from judder.registry.activations import apply_plant
from judder.registry.topic import Registry
from tests.support.notifier_process import start_notifier

PLANT = """
sites.houston.display_units = "us"
machines."fan 60 Hz" = { site = "houston" }
"""
REASON = "velocity 12.7 mm/s, limit 7.112"


def test_body_is_in_each_sites_units_and_names_and_payload_are_unchanged():
    finding = AlarmFinding("outer_race", "80 °C", "50 Hz motor: impacts at 3.58× (105.5 Hz, BPFO)")
    ended = EndedAlarm("d", "fan 60 Hz", 1, 2, False, "de", "temperature 100 °C, limit 95")
    notices = [
        Notice("a", "alarm", 1, 1, REASON, "fan 60 Hz", findings=(finding,)),
        Notice("b", "alarm", 1, 1, REASON, "pump"),
        Notice("c", "missed", 1, 0, missed=(ended,)),
        Notice("e", "rejected", 1, 1, "Its rate is 0.5 Hz", "fan 60 Hz"),
    ]
    message = NotificationMessage(notices, "off", plant=parse_plant(PLANT))
    body = message.format_body(10_000)
    assert "Alarm: fan 60 Hz\nvelocity 0.5 in/s RMS, limit 0.28\n" in body
    assert "at 80 °C: 50 Hz motor: impacts at 3.58× (6,330 CPM, BPFO)" in body
    assert f"Alarm: pump\n{REASON}\n" in body
    assert "temperature 212 °F, limit 203" in body
    assert "Its rate is 0.5 Hz" in body
    assert [item["reason"] for item in message.to_payload()[:2]] == [REASON, REASON]


def test_notifier_reads_the_units_from_the_applied_plant_file(site, open_webhook):
    with Registry(site.settings) as registry:
        apply_plant(registry, PLANT)
    hook, start = open_webhook(), time.time_ns() - HOUR
    change = AlarmChange("a", "fan 60 Hz", start, start, "raised", "alarm", "de", reason=REASON)
    site.send([{"key": change.machine.encode(), "value": encode_alarm(change)}], "alarms")
    start_notifier(site, hook.url)
    site.wait_until(lambda: hook.accepted, "a notice")
    assert "velocity 0.5 in/s RMS, limit 0.28" in hook.accepted[0]["message"]
