"""The drivetrains and ISO classes that an asset list gives, and their review by `plant check`."""

import tomllib

import pytest

from judder.assets import ImportOptions, format_plant_text, read_assets
from judder.errors import InputError
from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.limits.iso import classify_zone, get_iso_class
from judder.records.plant import parse_plant
from tests.support.inputs.asset_lists import write_asset_list


@pytest.fixture
def import_row(tmp_path):
    """A function that imports one machine, and returns its table, its settings and the notes."""

    def import_columns(columns):
        rows = [["Tag", *columns], ["P-1", *columns.values()]]
        asset_list = read_assets(write_asset_list(tmp_path / "a.csv", rows), ImportOptions())
        text = format_plant_text(asset_list.assets)
        table = tomllib.loads(text)["machines"]["P-1"]
        return table, parse_plant(text).get_settings("P-1"), "\n".join(asset_list.notes)

    return import_columns


def test_healthy_75_kw_pump_is_in_zone_b(import_row):
    columns = {"Description": "Stock pump", "kW": 75, "Mounting": "rigid", "Speed": 1480}
    assert classify_zone(4.8, get_iso_class(import_row(columns)[1], "de")) == "B"


@pytest.mark.parametrize(
    ("description", "kilowatts", "rpm", "expected"),
    [
        ("Fan pump", 900, 990, "pump-large"),
        ("Kühlwasserpumpe 2", 30, 2950, "pump"),
        ("Pump, centrifugal", "", 1480, "pump"),
        ("Sample pump", 0.55, 1400, "small"),
        ("Chemical dosing pump", 0.25, 1400, "small"),
        ("Diaphragm dosing pump", 0.25, 1400, "none"),
        ("Submersible drain pump", 2.2, 2900, "small"),
        ("Sump pump", 45, 1480, "pump"),
        ("Hood exhaust fan", 55, 990, "fan-rigid"),
        ("Pump house fan", 5.5, 990, "fan-rigid"),
        ("ID fan", 630, 740, "large-rigid"),
        ("Stock pump motor", 75, 1480, "medium-rigid"),
        ("Agitator for pump chest", 75, 1480, "medium-rigid"),
        ("Vacuum pump 3", 250, 300, "medium-rigid"),
        ("Reciprocating compressor", 110, 740, "none"),
        ("Vibrating chip screen", 22, 980, "none"),
        ("Dryer cylinder", 110, 95, None),
    ],
)
def test_class_follows_from_the_description(import_row, description, kilowatts, rpm, expected):
    columns = {"Description": description, "kW": kilowatts, "Mounting": "rigid", "Speed": rpm}
    assert get_iso_class(import_row(columns)[1], "de") == expected


def test_description_overrides_a_type_that_is_too_general(import_row):
    columns = {"Type": "Pump", "Description": "Vacuum pump", "kW": 75, "Mounting": "rigid"}
    assert get_iso_class(import_row(columns)[1], "de") == "medium-rigid"


def test_bearing_columns_are_assigned_to_their_components(import_row):
    table, _, notes = import_row(
        {
            "Equipment type": "Centrifugal pump",
            "Motor rpm": 1480,
            "No. of poles": "4P",
            "VFD": "yes",
            "Gear teeth": "23/71, 19/83",
            "Impeller vanes": 5,
            "DE bearing": "6316 C3",
            "Gearbox input bearing": "NU 212",
            "Gearbox output bearing": "22218",
            "Pump outboard bearing": "Sleeve",
        }
    )
    assert table["drivetrain"] == [
        {
            "type": "motor",
            "poles": 4,
            "inverter": True,
            "bearings": [{"name": "DE", "designation": "6316 C3"}],
        },
        {"type": "shaft", "name": "gearbox input", "bearings": [{"designation": "NU 212"}]},
        {"type": "gear_stage", "name": "stage 1", "teeth": [23, 71]},
        {
            "type": "gear_stage",
            "name": "stage 2",
            "teeth": [19, 83],
            "bearings": [{"designation": "22218"}],
        },
        {"type": "pump", "vanes": 5, "bearings": [{"name": "outboard", "type": "sleeve"}]},
    ]
    assert "not used" not in notes


@pytest.mark.parametrize(
    ("columns", "stage_types", "fan_rpm"),
    [
        ({"Pulleys": "200/400"}, ["belt"], 750),
        (
            {"Motor sheave (in)": 8, "Fan sheave (mm)": 406.4, "Belt length": "2.24 m"},
            ["belt"],
            750,
        ),
        ({"Pulleys": "200/400", "Ratio": 2}, ["belt"], 750),
        ({"Pulleys": "200/400", "Gear ratio": "5:1"}, ["belt", "gear_stage"], 150),
        ({"Ratio": "1:12,5"}, ["gear_stage"], 120),
        ({"Ratio": 2, "Drive type": "V-belt"}, ["belt"], 750),
        ({"Ratio": 2, "Fan speed": 3000}, ["gear_stage"], 3000),
        ({"Fan rpm": 600, "Drive": "Belt"}, ["belt"], 600),
        ({"Fan rpm": 1490, "Drive": "Direct", "Poles": 4}, [], 1500),
        ({"Ratio": 1, "Poles": 4}, [], 1500),
    ],
)
def test_driven_speed_follows_from_any_usual_columns(import_row, columns, stage_types, fan_rpm):
    _, settings, _ = import_row({"Type": "Fan", "Speed": 1500} | columns)
    assert [part.type for part in settings.drivetrain] == ["motor", *stage_types, "fan"]
    kinematics = get_kinematics(settings, "de")
    assert 1500 * kinematics.get_output_shaft("fan").ratio == pytest.approx(fan_rpm)
    assert kinematics.select_frequencies("mesh") == []  # a ratio gives no tooth count


def test_belt_drive_without_a_ratio_gets_no_wrong_frequencies(import_row):
    columns = {"Type": "Fan", "Speed": 1480, "Drive": "V-belt", "Blades": 9, "Fan bearing": 6312}
    _, settings, notes = import_row(columns)
    assert [row.kind for row in get_kinematics(settings, "de").frequencies] == ["shaft"]
    assert "no ratio" in notes


@pytest.mark.parametrize(
    "diameters",
    [
        {"Roller diameter (in)": 0.3126, "Pitch diameter (mm)": 39.04},
        {"Roller diameter in": 0.3126, "Pitch diameter (cm)": 3.904},
        {"Ball diameter": "5/16 in", "Pitch diameter": "39.04 mm"},
    ],
)
def test_bearing_diameters_are_converted_to_one_unit(import_row, diameters):
    (bearing,) = import_row({"Rollers": 9} | diameters)[1].bearings
    assert (bearing.roller_diameter, bearing.pitch_diameter) == pytest.approx((7.94, 39.04), 1e-3)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"Speed": 2970, "Poles": 4}, "'motor'.*1500"),
        ({"Poles": 3}, "'motor'.*even"),
        ({"Teeth": "23"}, "Teeth '23'.*pairs"),
        ({"Teeth": "23/0"}, "'gearbox'"),
        ({"Ratio": "1:0"}, "not a ratio"),
        ({"Pulleys": "200/400", "Belt length": 2.2}, "'belt'.*`length`"),
        ({"Rollers": 9, "Roller diameter (in)": 0.3, "Pitch diameter": 39}, "unit"),
        ({"Rollers": 9, "Roller diameter": 0.3, "Pitch diameter": 39}, "unit"),
    ],
)
def test_impossible_drivetrain_is_refused_with_its_row(import_row, columns, cause):
    with pytest.raises(InputError, match=f"row 2.*{cause}"):
        import_row(columns)


def test_import_and_check_list_the_machines_without_a_zone(judder, tmp_path):
    rows = [
        ["Tag", "Description", "kW", "Mounting", "Speed", "Bearings"],
        ["P-1", "Stock pump", 75, "rigid", 1480, "6309"],
        ["K-1", "Piston compressor", 90, "rigid", 740, ""],
        ["D-1", "Dryer cylinder", 110, "rigid", 95, "23136"],
    ]
    write_asset_list(tmp_path / "a.csv", rows)
    imported = judder("plant", "import", "a.csv", "--out", "plant.toml").stderr
    for output in (imported, judder("plant", "check", "plant.toml").stdout):
        lines = output.splitlines()
        assert {line[-4:-1] for line in lines if line.startswith("No ISO zone")} == {"K-1", "D-1"}
        assert any("Estimated" in line and "P-1" in line for line in lines)
        assert any("23136" in line and "D-1" in line for line in lines)
    assert "K-1" in judder("plant", "check", "plant.toml", "--machine", "K", status=2).stderr
