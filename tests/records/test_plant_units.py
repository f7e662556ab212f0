"""Limits with units, and the display units of a site, in the plant file."""

import pytest

from judder.errors import RecordError
from judder.records.plant import parse_plant

PLANT = """
[defaults]
site = "houston"
limits = { temperature_alarm = "203 °F" }

[sites.houston]
display_units = "us"

[types.fan]
limits = { velocity_watch = "0.2 in/s", velocity_alarm = 7.1 }
bands = [
  { name = "1 in/s", frequency_range = ["600 CPM", 20], watch = "0.1 ips" },
  { name = "orbit", order_range = [0, 3], quantity = "displacement", alarm = "3 mil" },
]

[machines]
fan = { type = "fan", sensors.de.limits.displacement_alarm = "2 mils" }
pump = { site = "berlin" }
mill = { display_units = "metric" }
"""


def test_limits_with_units_are_parsed_to_metric_and_bare_numbers_are_metric():
    settings = parse_plant(PLANT).get_settings("fan")
    limits, (velocity_band, displacement_band) = settings.get_limits("de"), settings.bands
    assert (limits.velocity_watch, limits.velocity_alarm) == (5.08, 7.1)
    assert (limits.temperature_alarm, limits.displacement_alarm) == (95, 50.8)
    assert (velocity_band.name, velocity_band.frequency_range) == ("1 in/s", (10, 20))
    assert (velocity_band.watch, displacement_band.alarm) == (2.54, 76.2)


def test_display_units_follow_the_machines_site():
    plant = parse_plant(PLANT)
    systems = [plant.get_display_units(name).system for name in ("fan", "new", "pump", "mill")]
    assert systems == ["us", "us", "metric", "metric"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('machines.a.limits.velocity_alarm = "2 mil"', r"machines.a.*velocity_alarm.*in/s"),
        ('machines.a.limits.velocity_alarm = "0.28"', "velocity_alarm.*no unit"),
        ('machines.a.limits.velocity_alarm = "-1 in/s"', "velocity_alarm"),
        ('machines.a.limits.rms_alarm = "1 in/s"', "rms_alarm.*must be a number"),
        ('defaults.bands = [{ name = "b", order_range = [1, 2], watch = "1 g" }]', "watch"),
        ('defaults.display_units = "imperial"', "display_units"),
        ('sites.north.display_unit = "us"', "sites.north.*Did you mean `display_units`"),
        ("sites.north = 3", "sites.north"),
    ],
)
def test_invalid_unit_is_rejected_with_its_key(line, cause):
    with pytest.raises(RecordError, match=cause):
        parse_plant(line)
