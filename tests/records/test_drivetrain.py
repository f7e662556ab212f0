"""The errors of an impossible drivetrain, band or table of bearings."""

import pytest

from judder.errors import RecordError
from judder.records.plant import parse_plant


@pytest.mark.parametrize(
    ("component", "cause"),
    [
        ("type = 'gear_stage'", "`teeth`"),
        ("type = 'gear_stage', teeth = [23]", "teeth"),
        ("type = 'gear_stage', teeth = [23, 0]", "teeth"),
        ("type = 'gear_stage', teth = [23, 71]", "`teth`.*`teeth`"),
        ("type = 'gearbox'", "gearbox.*gear_stage"),
        ("vanes = 5", "`type`.*pump"),
        ("type = 'shaft', vanes = 5", "`vanes`"),
        ("type = 'belt', length = 2000", "`pulley_diameters`"),
        ("type = 'belt', pulley_diameters = [140, 280], length = 1.6", "`length`"),
        ("type = 'planetary', sun_teeth = 21", "two of"),
        ("type = 'planetary', sun_teeth = 99, ring_teeth = 21", "`ring_teeth`"),
        ("type = 'planetary', sun_teeth = 21, planet_teeth = 39, ring_teeth = 80", "about 99"),
        ("type = 'planetary', sun_teeth = 21, planet_teeth = 39, planet_count = 5", "not fit"),
        ("type = 'motor', poles = 3", "even"),
        ("type = 'motor'", "first"),
        ("type = 'fan', bearings = [{ name = 'DE' }]", "`designation`"),
        ("type = 'fan', bearings = [{ type = 'sleeve', bpfo = 3 }]", "sleeve"),
        ("type = 'fan', bearings = [{ name = 'DE', bpfo = 5, bpfi = 3 }]", "'DE'.*swapped"),
        ("type = 'fan', bearings = [{ bpfo = 76, ftf = 9.5 }]", "Hz"),
    ],
)
def test_impossible_component_is_named_in_the_error(component, cause):
    drivetrain = f"[{{ type = 'shaft' }}, {{ name = 'stage 2', {component} }}]"
    with pytest.raises(RecordError, match=f"machines.a.*'stage 2'.*{cause}"):
        parse_plant(f"[machines.a]\ndrivetrain = {drivetrain}")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("rpm = 2970\ndrivetrain = [{ type = 'motor', poles = 4 }]", "'motor'.*1500 or 1800"),
        ("rpm = 900\ndrivetrain = [{ type = 'motor', poles = 4, inverter = false }]", "900"),
        ("drivetrain = [{ type = 'fan', name = 'x' }, { type = 'pump', name = 'x' }]", "'x'.*same"),
        ("drivetrain = [{ type = 'fan', name = '' }]", "`name`"),
        ("drivetrain = [5]", "component 1"),
        ("drivetrain = [{ type = 'fan' }]\nsensors.de.component = 'pump'", "'de'.*'pump'.*fan"),
        ("bands = [{ name = 'x' }]", "'x'.*`order_range`"),
        ("bands = [{ name = 'x', order_range = [3, 2] }]", "'x'.*ascend"),
        ("bands = [{ name = 'x', order_range = [1, 2], watch = 5, alarm = 4 }]", "'x'.*`watch`"),
        (
            "bands = [{ name = 'x', order_range = [1, 2] }, { name = 'x', order_range = [2, 3] }]",
            "two",
        ),
        ("[bearings]\n6309 = { bpfo = 5, bpfi = 3 }", "bearings.6309.*swapped"),
        ("[bearings]\n6309 = { bpfo = 3, ratio = 2 }", "bearings.6309.*`ratio`"),
    ],
)
def test_inconsistent_description_reports_its_cause(table, cause):
    with pytest.raises(RecordError, match=cause):
        parse_plant(f"[machines.a]\n{table}")


def test_repeated_types_get_numbered_default_names():
    parse_plant("""[machines.a]
        drivetrain = [
          { type = "gear_stage", teeth = [1, 40] },
          { type = "gear_stage", teeth = [9, 9] },
        ]
        sensors.de.component = "gear stage 2"
    """)


def test_type_may_leave_its_speed_to_its_machines():
    plant = parse_plant("""
        defaults.rpm = 2970
        types.slow.drivetrain = [{ type = "motor", poles = 6 }]
        machines.a = { type = "slow", rpm = 985 }
    """)
    assert plant.get_settings("a").drivetrain[0].poles == 6
