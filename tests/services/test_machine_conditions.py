"""The current condition of a machine, with current data and during outages."""

import pytest

from judder.records.machine_settings import MachineSettings
from judder.records.status import MachineStatus
from judder.records.times import DAY, HOUR
from judder.services.machine_conditions import ScoringState, build_machine_condition
from tests.support.alarm_builders import NOW, make_alarms, make_episode

HEALTHY = MachineStatus(NOW, "pump", condition="ok", state="running", interval=60.0)
OVERDUE = MachineStatus(NOW - DAY, "pump", condition="ok", state="running", interval=60.0)
HOURLY = MachineStatus(NOW - HOUR, "pump", condition="ok", state="running", interval=3600.0)
WAITING = MachineStatus(NOW - HOUR, "pump", condition="ok", state="running", interval=60.0)
RETIRED = MachineStatus(NOW - DAY, "pump", retired=True)


@pytest.mark.parametrize(
    ("status", "has_alarm", "outages", "expected"),
    [
        (HEALTHY, False, (), ("ok", "running")),
        (OVERDUE, False, (), ("unknown", "silent")),
        (OVERDUE, True, (), ("alarm", "silent")),
        (None, False, (), ("unknown", "never_sent")),
        (RETIRED, False, (), ("retired", "retired")),
        (HEALTHY, False, ("influx",), ("unknown", "unavailable")),
        (HEALTHY, True, ("kafka", "scoring"), ("unknown", "unscored")),
        (HOURLY, False, ("scoring",), ("unknown", "unscored")),
        (WAITING, False, ("scoring",), ("unknown", "unscored")),
        (WAITING, True, ("scoring",), ("alarm", "unscored")),
        (None, False, ("scoring",), ("unknown", "unscored")),
        (OVERDUE, False, ("scoring",), ("unknown", "silent")),
        (HOURLY, False, ("lag",), ("ok", "running")),
        (WAITING, False, ("lag",), ("unknown", "unscored")),
        (HEALTHY, True, ("kafka", "influx"), ("alarm", "unavailable")),
    ],
)
def test_condition_uses_the_sources_that_are_current(status, has_alarm, outages, expected):
    alarm = make_alarms(make_episode("raised alarm"))[0] if has_alarm else None
    machine = build_machine_condition(
        "pump",
        MachineSettings(),
        status,
        alarm,
        NOW,
        scoring=ScoringState("scoring" not in outages, NOW - HOUR if outages else NOW),
        is_status_current="influx" not in outages,
        is_alarm_current="kafka" not in outages,
    )
    assert (machine.urgency, machine.state) == expected
