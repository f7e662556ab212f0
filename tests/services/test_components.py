"""Tests how a machine's faults and conditions are attributed to its parts."""

import pytest

from judder.records.alarm import AlarmFinding
from judder.records.plant import parse_plant
from judder.records.status import SensorStatus
from judder.services.components import assess_components
from judder.services.machine_conditions import CurrentSensorCondition
from tests.support.alarm_builders import NOW, make_episode, make_state

SETTINGS = parse_plant("""
[machines.pump]
rpm = 1480
bands = [{ name = "low", frequency_range = [10, 100], alarm = 5 }]
sensors = { de = { component = "pump" }, nde = { component = "motor" } }
drivetrain = [
  { type = "motor", bearings = [{ name = "M", bpfo = 3.1, bpfi = 4.9 }] },
  { type = "gear_stage", teeth = [23, 71] },
  { type = "pump", bearings = [{ name = "A", bpfo = 4.4, bpfi = 6.6 }, { name = "A 2", bpfo = 7.4, bpfi = 9.6 }] },
]
""").get_settings("pump")  # noqa: E501


def assess_parts(states=("running", "running"), values=None, evidence=None, **change_fields):
    """Return the urgency of each part that is not `ok`. `change_fields` raise an alarm at `de`."""
    if evidence:
        finding = AlarmFinding(change_fields["fault"], "de", evidence, change_fields["component"])
        change_fields["findings"] = (finding,)
    state = make_state(make_episode("raised alarm", **change_fields) if change_fields else {})
    machine = state.get_machine_condition("pump")._replace(settings=SETTINGS)
    sensors = {
        name: CurrentSensorCondition(
            "ok" if sensor_state == "running" else "unknown",
            sensor_state,
            SensorStatus(NOW, "pump", name, NOW),
        )
        for name, sensor_state in zip(("de", "nde"), states, strict=True)
    }
    return {
        part.name or component.name: part.urgency
        for component in assess_components(machine, sensors, {"de": values or {}})
        for part in component.parts.values()
        if part.urgency != "ok"
    }


@pytest.mark.parametrize(
    ("fault", "component", "evidence", "expected"),
    [
        ("outer_race", "pump", "bearing A 2 of pump: impacts", {"A 2": "alarm"}),
        (
            "roller",
            "pump",
            "bearing A of pump or bearing M of motor: x",
            {"A": "alarm", "M": "unknown"},
        ),
        (
            "gear_tooth",
            "gear stage",
            "71-tooth driven gear of gear stage: x",
            {"71-tooth driven gear": "alarm"},
        ),
        ("unbalance", "pump", "velocity by order: 1× 95%", {"pump": "alarm"}),
        ("bearing", None, "impacts", dict.fromkeys(("M", "A", "A 2"), "unknown")),
        ("cage", "renamed", "impacts", dict.fromkeys(("M", "A", "A 2"), "unknown")),
    ],
)
def test_finding_is_attributed_to_the_part_that_it_names(fault, component, evidence, expected):
    assert assess_parts(fault=fault, component=component, evidence=evidence) == expected


def test_fault_without_evidence_is_attributed_to_the_bearing_with_the_highest_indicator():
    values = {"pump_a_bpfi": 0.01, "pump_a_2_bpfi": 0.3, "pump_a_bpfo": 0.5}
    assert assess_parts(values=values, fault="inner_race", component="pump") == {"A 2": "alarm"}


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("band_low 6 mm/s, limit 5", {"low": "alarm"}),
        ("motor_m_bpfo up 21 dB", {"M": "alarm"}),
        ("temperature 99 °C, limit 95", {"pump": "alarm"}),
    ],
)
def test_level_is_attributed_to_its_indicator_or_else_to_its_sensors_component(reason, expected):
    assert assess_parts(reason=reason) == expected


def test_component_is_unknown_while_its_own_sensor_is_silent():
    assert assess_parts(("running", "silent")) == {"motor": "unknown", "M": "unknown"}
