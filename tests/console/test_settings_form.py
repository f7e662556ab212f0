"""The conversion between a machine's table and the texts of the settings form."""

import tomllib

import pytest

from judder.console.settings_form.drafts import DraftRow, build_draft
from judder.console.settings_form.messages import describe_changes, locate_error, reword_message
from judder.console.settings_form.parsing import InvalidDraftError, parse_draft
from judder.records.display_units import METRIC_UNITS, US_UNITS
from judder.registry.view import PlantSource
from judder.services.plant_settings.changes import merge_edits
from judder.services.plant_settings.validation import InvalidSettingError, resolve_machine

DOCUMENT = tomllib.loads("""
[types.pump]
drivetrain = [{ type = "motor" }, { type = "pump", vanes = 6 }]
bands = [{ name = "vanes", order_range = [5.5, 6.5] }]

[machines.inheriting]
type = "pump"
sensors.de = { component = "pump" }

[machines.bare]
type = "pump"
bands = []

[machines.fan]
rpm_range = [600, 1480]
baseline = 150
vanes = 5
gears = [{ teeth = 23 }]
limits = { velocity_watch = 4.5, velocity_alarm = "0.4 in/s", temperature_watch = 0 }
drivetrain = [
  { type = "motor", inverter = true, bearings = [{ designation = "6309", ratio = 2 }] },
  { type = "belt", pulley_diameters = [180.123456789012345, 250] },
  { type = "fan", bearings = [{ type = "rolling" }, { bpfo = 6.4212345, sensors = ["a,b"] }] },
]
bands = [{ name = "low", frequency_range = [0, 33.3333333], quantity = "envelope", watch = 0.1 }]
sensors = { "a,b" = {}, de = { component = "fan", limits = { rms_watch = 0.5 } } }
""")
SOURCE = PlantSource(document=DOCUMENT)


def open_draft(machine="fan", units=METRIC_UNITS):
    return build_draft(machine, SOURCE, ["unlisted"], units)


def get_values(draft, *path):
    row = draft.root
    for key, index in zip(path[::2], path[1::2], strict=True):
        row = row.lists[key][index]
    return row.values


@pytest.mark.parametrize("units", [METRIC_UNITS, US_UNITS])
@pytest.mark.parametrize("machine", SOURCE.machines)
def test_untouched_form_gives_the_same_table(machine, units):
    assert parse_draft(open_draft(machine, units)) == SOURCE.machines[machine]


def test_typed_values_are_converted_from_us_units_and_change_nothing_else():
    draft, expected = open_draft(units=US_UNITS), SOURCE.machines["fan"]
    assert get_values(draft, "bands", 0)["frequency_range.1"] == "2000"
    get_values(draft).update({"limits.temperature_alarm": "212", "limits.displacement_watch": "2"})
    get_values(draft, "bands", 0)["frequency_range.0"] = "1,200"
    assert parse_draft(draft) == expected | {
        "limits": expected["limits"] | {"temperature_alarm": 100, "displacement_watch": 50.8},
        "bands": [expected["bands"][0] | {"frequency_range": [20, 33.3333333]}],
    }


def test_renamed_component_keeps_its_sensor_and_ends_the_inheritance():
    draft = open_draft("inheriting")
    get_values(draft, "drivetrain", 1)["name"] = " impeller "
    draft.root.lists["bands"].clear()
    assert parse_draft(draft) == {
        "type": "pump",
        "drivetrain": [{"type": "motor"}, {"type": "pump", "name": "impeller", "vanes": 6}],
        "sensors": {"de": {"component": "impeller"}},
        "bands": [],
    }


@pytest.mark.parametrize(
    ("path", "name", "text", "located_name", "cause"),
    [
        ((), "limits.velocity_watch", "abc", "limits.velocity_watch", "not a number"),
        ((), "limits.velocity_watch", "-1", "limits.velocity_watch", "above 0"),
        ((), "limits.velocity_watch", "99", "velocity_watch", "“Velocity alarm”."),
        ((), "rpm.0", "2000", "rpm", "upper speed"),
        ((), "rpm.0", "1.780", "rpm.0", "ambiguous"),
        ((), "limits.temperature_alarm", "-500", "limits.temperature_alarm", "least −273 °C"),
        ((), "rpm.0", "", "rpm.0", "required"),
        (("drivetrain", 0), "poles", "3", "poles", "even"),
        (("drivetrain", 0), "poles", "4.5", "poles", "whole number"),
        (("drivetrain", 1), "pulley_diameters.1", "", "pulley_diameters.1", "required"),
        (("drivetrain", 1), "length", "10", "length", "circumference"),
        (("drivetrain", 2), "name", "motor", "name", "same name"),
        (("drivetrain", 2, "bearings", 1), "rollers", "2", "rollers", "at least 3"),
        (("sensors", 1), "limits.rms_alarm", "0", "limits.rms_alarm", "above 0"),
        (("sensors", 1), "limits.rms_alarm", "0.1", "rms_watch", "“RMS alarm”"),
        (("sensors", 1), "name", "a,b", "name", "Another sensor"),
        (("bands", 0), "sensors", "de, nde", "sensors", "'nde'"),
        (("bands", 0), "frequency_range.0", "50", "frequency_range", "must ascend."),
    ],
)
def test_error_is_located_and_uses_no_key_of_the_file(path, name, text, located_name, cause):
    draft = open_draft()
    get_values(draft, *path)[name] = text
    try:
        table = parse_draft(draft)
        with pytest.raises(InvalidSettingError) as failure:
            resolve_machine(DOCUMENT, "fan", table)
        error = locate_error(failure.value, draft, table)
    except InvalidDraftError as failure:
        (error,) = failure.errors
    message = reword_message(error.message)
    assert (error.path, error.name) == (path, located_name)
    assert cause in message
    assert not any(text in message for text in ("`", "_", "Expected", "[", "plant file"))


def test_range_of_a_temperature_is_stated_in_the_shown_unit():
    draft = open_draft(units=US_UNITS)
    get_values(draft)["limits.temperature_alarm"] = "4000"
    with pytest.raises(InvalidSettingError) as failure:
        resolve_machine(DOCUMENT, "fan", table := parse_draft(draft))
    assert "at most 3,632 °F" in locate_error(failure.value, draft, table).message


def test_sensor_that_was_added_in_the_form_is_listed_without_settings():
    draft = open_draft("bare")
    draft.root.lists["sensors"].append(DraftRow({"name": "new"}))
    assert parse_draft(draft)["sensors"] == {"new": {}}


def test_merge_retains_both_edits_and_changes_are_described_in_the_shown_units():
    base = {"label": "a", "line": "1", "limits": {"velocity_watch": 2.54}}
    own = {"label": "own", "line": "1"}
    other = {"label": "other", "limits": {"velocity_watch": 2.54, "velocity_alarm": 12.7}}
    assert merge_edits(base, own, other) == {"label": "own", "limits": {"velocity_alarm": 12.7}}
    assert describe_changes(base, other, US_UNITS) == [
        ("Label", ["a"], ["other"]),
        ("Line", ["1"], []),
        ("Velocity alarm", [], ["0.5 in/s RMS"]),
    ]
