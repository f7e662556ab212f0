import pytest

from judder.errors import InputError, RecordError
from judder.records.machine_settings import Limits
from judder.records.plant import parse_plant, read_plant

PLANT = """
[defaults]
site = "north"
limits = { rms_alarm = 4 }

[types.motor]
rpm = 1797
limits = { velocity_alarm = 7.1 }
bearings = [{ name = "fan end", bpfo = 3.05, bpfi = 4.95, sensors = ["nde"] }]

[machines."Pumpe Süd 7"]
type = "motor"
rpm = 2970
baseline = "3d"
"""


def test_machine_overrides_its_type_and_the_type_overrides_the_defaults():
    pump = parse_plant(PLANT).get_settings("Pumpe Süd 7")
    assert (pump.rpm, pump.site, pump.bearings[0].bpfo, pump.baseline) == (
        2970,
        "north",
        3.05,
        "3d",
    )
    assert (pump.limits.rms_alarm, pump.limits.velocity_alarm) == (4, 7.1)


def test_unlisted_machine_gets_the_defaults():
    other = parse_plant(PLANT).get_settings("other")
    assert (other.site, other.rpm) == ("north", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[machines.a", "not valid TOML"),
        ("v = 2", "version 2"),
        ("[machine.a]", "`machine`.*`machines`"),
        ("[machines.a]\nRPM = 5", r"machines.a.*`RPM`.*`rpm`"),
        ("[machines.a]\nrpm = 'fast'", "`rpm`"),
        ("[machines.a]\nrpm = nan", "`rpm`"),
        ("[machines.a]\nrpm = " + "9" * 400, "`rpm`"),
        ("[machines.a]\ntype = 'pump'", "`type` 'pump'"),
        ("[machines]\na = 1", "machines.a"),
        ('[machines."a\\nb"]', "control character"),
        ("[types.a]\ntype = 'a'", r"types\.a.*`type`"),
        ("[types.a]\niso_class = 'huge'", "iso_class"),
        ("[defaults]\nsite = ''", "`site`"),
        ("[defaults]\nbaseline = 5", "`baseline` of 5"),
        ("[defaults]\nbaseline = 'soon'", "`baseline`"),
        ("[defaults]\nlimits = { rms_watch = 2, rms_alarm = 1 }", "`rms_watch`.*`rms_alarm`"),
        ("[defaults]\nbearings = [{ rollers = 9 }]", "roller_diameter"),
        ("[defaults]\nbearings = [{ bpfo = 3, sensor = 'a' }]", "`sensor`.*`sensors`"),
        ("[defaults]\ngears = [{ ratio = 2 }]", "teeth"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_plant_file_reports_its_cause(text, cause):
    with pytest.raises(RecordError, match=cause):
        parse_plant(text)


def test_file_may_have_a_bom_and_crlf_but_must_be_utf_8(tmp_path):
    path = tmp_path / "plant.toml"
    path.write_bytes(PLANT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_plant(path) == parse_plant(PLANT)
    path.write_bytes(PLANT.encode("cp1252"))
    with pytest.raises(InputError, match="UTF-8"):
        read_plant(path)


def test_sensor_limits_override_those_of_its_machine_and_type():
    settings = parse_plant(
        """
        [types.fan]
        limits = { velocity_watch = 4, velocity_alarm = 7 }
        sensors.axial = { sensitivity = "low", limits = { temperature_alarm = 70 } }
        [machines.a]
        type = "fan"
        sensors.axial.limits = { velocity_alarm = 9 }
        """
    ).get_settings("a")
    assert settings.get_limits("axial") == Limits(4, 9, temperature_alarm=70)
    assert settings.get_limits("radial") == Limits(4, 7)
    assert [settings.get_sensitivity(name) for name in ("axial", "radial")] == ["low", "normal"]
    with pytest.raises(RecordError, match=r"`velocity_alarm`.*'x'"):
        parse_plant("[defaults]\nlimits.velocity_watch = 4\nsensors.x.limits.velocity_alarm = 3")


def test_speed_and_speed_range_override_each_other():
    plant = parse_plant(
        "defaults.rpm = [600, 1800]\nmachines.fixed.rpm = 1480\ntypes.motor.rpm = 990\n"
        "machines.drive = { type = 'motor', rpm = [300, 900] }"
    )
    speeds = [
        (settings.rpm, settings.rpm_range)
        for settings in map(plant.get_settings, ("other", "fixed", "drive"))
    ]
    assert speeds == [(None, (600, 1800)), (1480, None), (None, (300, 900))]


@pytest.mark.parametrize("text", ["[]", "[600]", "[1800, 600]", "[0, 600]", "['a', 'b']"])
def test_invalid_speed_range_is_rejected(text):
    with pytest.raises(RecordError, match=r"`rpm`.*range"):
        parse_plant(f"defaults.rpm = {text}")


def test_belt_shorter_than_its_pulley_circumference_is_rejected():
    with pytest.raises(RecordError, match=r"`length` is 1\.6"):
        parse_plant("defaults.belts = [{ length = 1.6, pulley_diameter = 140 }]")


def test_label_and_criticality_are_inherited_and_validated():
    plant = parse_plant('defaults.criticality = "low"\n[machines.a]\nlabel = "Kiln fan"')
    assert (plant.get_settings("a").label, plant.get_settings("a").criticality) == (
        "Kiln fan",
        "low",
    )
    for line in ('criticality = "A"', 'label = "two\\nlines"', 'label = ""'):
        with pytest.raises(RecordError, match=line.split()[0]):
            parse_plant(f"[machines.a]\n{line}")
