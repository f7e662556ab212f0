"""Machine labels and criticality in notices."""

import time
from contextlib import closing

from judder.notifier.blind_spot_notices import BlindSpotNotices
from judder.notifier.message import NotificationMessage
from judder.notifier.notice import Notice
from judder.records.status import SensorStatus
from judder.records.times import DAY
from judder.services.coverage.scanner import BlindSpotScanner

PLANT = 'machines.fan-3 = { label = "Kiln *fan*", criticality = "high" }'


def test_critical_machine_is_listed_first_and_its_label_is_escaped():
    severe = Notice("a", "alarm", 1, 1, machine="pump", severity=9)
    critical = Notice("b", "alarm", 1, 1, machine="fan", label="*Kiln*", criticality="high")
    message = NotificationMessage([severe, critical], "http://grafana")
    assert message.format_body(1000).startswith("Alarm: fan “*Kiln*” (high criticality)\n")
    assert "\\*Kiln\\*" in message.format_body(1000, markdown=True)


def test_blind_spot_and_its_end_have_the_machines_label(site):
    (site.directory / "plant.toml").write_text(PLANT)
    assert site.start("plant", "apply", site.directory / "plant.toml").wait() == 0, site.read_logs()
    blind_spot_notices, now = BlindSpotNotices(), time.time_ns() + DAY
    with closing(BlindSpotScanner(site.settings, site.influx)) as scanner:
        scan = scanner.scan(now)

    def update_and_get_title(*arguments):
        blind_spot_notices.update(*arguments, (), now)
        blind_spot_notices.add_labels(scan.plant)
        return NotificationMessage(blind_spot_notices.notices, "http://grafana").title

    machine_text = "fan-3 “Kiln *fan*” (high criticality)"
    assert update_and_get_title(scan.blind_spots, [], []) == f"Judder: Never sent: {machine_text}"
    statuses = [SensorStatus(now, "fan-3", "de", now, interval=60.0)]
    assert (
        update_and_get_title([], statuses, [blind_spot_notices.notices[0].subject])
        == f"Judder: Sending now: {machine_text}"
    )
