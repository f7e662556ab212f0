"""Conversion, formatting and parsing of values in metric and US units."""

import random

import pytest

from judder.errors import InputError
from judder.records.display_units import METRIC_UNITS, TEMPERATURE_DIFFERENCE, US_UNITS


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (25.4, "mm/s RMS", "1 in/s RMS"),
        (50.8, "um p-p", "2 mil p-p"),
        (100, "°C", "212 °F"),
        (-40, "°C", "−40 °F"),
        (-160 / 9, "°C", "0 °F"),
        (10, TEMPERATURE_DIFFERENCE, "18 °F"),
        (29.5, "Hz", "1,770 CPM"),
        (1770, "rpm", "1,770 rpm"),
        (0.5, "g", "0.5 g"),
        (3, "", "3"),
        (None, "mm/s", "–"),
    ],
)
def test_formats_stored_value_in_us_units(value, unit, expected):
    assert US_UNITS.format_value(value, unit) == expected


@pytest.mark.parametrize(
    ("units", "text", "unit", "expected"),
    [
        (US_UNITS, "0.28", "mm/s", 7.112),
        (US_UNITS, " 0,280 ", "mm/s", 7.112),
        (US_UNITS, "7.1 mm/s", "mm/s RMS", 7.1),
        (US_UNITS, "−4", "°C", -20),
        (US_UNITS, "32", "°C", 0),
        (US_UNITS, "36", TEMPERATURE_DIFFERENCE, 20),
        (US_UNITS, "1,800", "Hz", 30),
        (US_UNITS, "1,800", "rpm", 1800),
        (US_UNITS, "2 mils p-p", "um", 50.8),
        (US_UNITS, "1 mil peak", "um", 50.8),
        (METRIC_UNITS, "7.1", "mm/s", 7.1),
        (METRIC_UNITS, "176F", "°C", 80),
        (METRIC_UNITS, "1 ips RMS", "mm/s", 25.4),
        (METRIC_UNITS, "1 in/sec pk", "mm/s", 25.4 / 2**0.5),
        (METRIC_UNITS, "50 %", "%", 50),
    ],
)
def test_parses_typed_value_to_stored_unit(units, text, unit, expected):
    assert units.parse_input(text, unit) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        *((text, "mm/s") for text in ("", "nan", "inf", "1e999", "1.2.3", ".", "1,800", "2 mil")),
        ("80 °C peak", "°C"),
        ("3 g", ""),
    ],
)
def test_rejects_invalid_input(text, unit):
    with pytest.raises(InputError):
        US_UNITS.parse_input(text, unit)


@pytest.mark.parametrize("unit", ["mm/s", "um", "°C", "Hz"])
def test_limit_does_not_drift_when_users_of_both_systems_save_it_again(unit):
    generator = random.Random(0)
    for _ in range(200):
        typed = f"{generator.uniform(0.01, 900):.4g}"
        stored = value = US_UNITS.parse_input(typed, unit)
        for units in (METRIC_UNITS, US_UNITS):
            value = units.parse_input(units.format_input(value, unit), unit, previous=value)
        assert value == stored
        assert US_UNITS.format_input(value, unit) == typed
