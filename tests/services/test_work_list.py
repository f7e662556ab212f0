"""Tests how the lists group and count machines."""

from judder.services.work_list import count_by_group
from tests.support.alarm_builders import make_state


def test_silent_machine_with_an_alarm_is_counted_as_both():
    machine = make_state({}).get_machine_condition("pump")
    pairs = ("alarm", "silent"), ("unknown", "silent"), ("unknown", "idle"), ("ok", "learning")
    machines = [machine._replace(urgency=urgency, state=state) for urgency, state in pairs]
    assert count_by_group(machines) == {"alarm": 1, "silent": 2, "stopped": 1, "ok": 1}
