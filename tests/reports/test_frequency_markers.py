"""The names under which charts mark each component's lines."""

import numpy as np
import pytest

from judder.pipeline.kinematics import get_kinematics
from judder.records.plant import parse_plant
from judder.reports.frequency_markers import list_frequency_markers
from judder.simulation import Fault, RotatingMachine

PLANT = """
[[machines.roll.drivetrain]]
type = "motor"
bearings = [{ name = "DE", designation = "6309" }, { name = "NDE", designation = "6309" }]

[[machines.roll.drivetrain]]
type = "gear_stage"
name = "stage 1"
teeth = [23, 69]

[[machines.roll.drivetrain]]
type = "planetary"
name = "reducer"
sun_teeth = 20
ring_teeth = 100
planet_count = 3

[[machines.roll.drivetrain]]
type = "fan"
vanes = 9
bearings = [{ type = "sleeve" }]

[machines.roll]
rpm = 1470
"""


def test_each_line_is_named_after_its_component_and_part():
    kinematics = get_kinematics(parse_plant(PLANT).get_settings("roll"), "de")
    orders = {marker.label: marker.order for marker in list_frequency_markers(kinematics, 1470)}
    expected = {
        "motor 1×": 1,
        "stage 1 output 1×": 1 / 3,
        "fan 1×": 1 / 18,
        "motor 2×line": 100 / 24.5,
        "stage 1 mesh": 23,
        "reducer mesh": 100 / 18,
        "reducer sun gear": 15 / 18,
        "reducer planet gear": 2.5 / 18,
        "reducer ring gear": 3 / 18,
        "fan vane pass": 0.5,
        "fan oil whirl": 0.445 / 18,
    }
    estimates = {f"motor DE/NDE ≈{name}" for name in ("BPFO", "BPFI", "2×BSF", "FTF")}
    assert orders.keys() == expected.keys() | estimates
    assert {label: orders[label] for label in expected} == pytest.approx(expected)


@pytest.mark.slow
def test_analysis_report_highlights_the_damaged_bearing_by_its_escaped_name(judder, tmp_path):
    np.save(tmp_path / "pump.npy", RotatingMachine(faults=(Fault("outer_race"),)).windows(1)[0])
    (tmp_path / "plant.toml").write_text("""[defaults]
        rpm = 2970
        drivetrain = [
          { type = "motor", bearings = [{ name = "DE", bpfo = 4.4, bpfi = 6.6 }] },
          { type = "pump", name = "<i>", vanes = 7, bearings = [{ name = "IB", bpfo = 3.585 }] },
        ]
    """)
    options = "--rate", 10_000, "--unit", "g", "--plant", "plant.toml", "--report", "pump.html"
    judder("analyze", "pump.npy", *options)
    groups = (tmp_path / "pump.html").read_text().splitlines()
    highlighted = "".join(group for group in groups if 'class="rule strong' in group)
    assert "&lt;i&gt; IB BPFO" in highlighted
    assert "motor DE BPFO" not in highlighted
    assert all(any(label in group for group in groups) for label in ("motor DE BPFO", "vane pass"))
