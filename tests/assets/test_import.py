import re
import tomllib
from pathlib import Path

import pytest

from judder.assets import ImportOptions, format_plant_text, read_assets
from judder.assets.cells import parse_power
from judder.errors import InputError
from judder.records.plant import parse_plant
from tests.support.inputs.asset_lists import CLASSES, HEADER, ROWS, TITLE, write_asset_list


def import_list(path, **options):
    result = read_assets(path, ImportOptions(**options))
    return format_plant_text(result.assets), "\n".join(result.notes)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return import_list(
        write_asset_list(tmp_path_factory.mktemp("assets") / "a.csv", [HEADER, *ROWS])
    )[0]


@pytest.fixture
def import_row(tmp_path):
    """The table of one machine, from the columns beside its tag, and the notes."""

    def read(columns, **options):
        path = write_asset_list(tmp_path / "a.csv", [["Tag", *columns], ["P-1", *columns.values()]])
        text, notes = import_list(path, **options)
        parse_plant(text)
        return tomllib.loads(text)["machines"]["P-1"], notes

    return read


def test_each_row_becomes_a_machine_with_its_class(clean):
    plant = parse_plant(clean)
    assert list(plant.machines) == [str(row[0]) for row in ROWS]
    for (_, label, area, power, mounting, speed, grade, *_), result in zip(
        ROWS, plant.machines.values(), strict=True
    ):
        assert result.iso_class == f"{CLASSES[power]}-{mounting.lower()}"
        assert (result.label, result.line, result.rpm) == (label, area, speed)
        assert result.criticality == grade.lower().replace("medium", "normal")
        assert [(b.name, b.bpfo, b.bpfi) for b in result.bearings] == [("DE 6205", 3.585, 5.415)]


@pytest.mark.slow
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize("title", [[], TITLE])
@pytest.mark.parametrize("form", [",", ";", "\t", "|", "xlsx"])
def test_500_rows_give_the_same_file_however_they_are_saved(tmp_path, clean, form, title, case):
    rows = [[*row[:4], case(row[4]), row[5], case(row[6]), *row[7:]] for row in ROWS]
    rows = [*title, list(map(case, HEADER)), *rows[:9], [], HEADER, *rows[9:], [], ["Total", 500]]
    path = tmp_path / ("a.xlsx" if form == "xlsx" else "a.csv")
    text, notes = import_list(write_asset_list(path, rows, form, "utf-8-sig" if title else "utf-8"))
    assert text == clean
    assert f"columns not used: {case('Cost centre')}" in notes


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encoding_is_detected(tmp_path, encoding):
    path = write_asset_list(
        tmp_path / "a.csv", [["Tag", "Area"], ["P-1", "Kühlturm"]], ";", encoding
    )
    assert 'line = "Kühlturm"' in import_list(path)[0]


def test_other_encoding_is_read_with_the_option(tmp_path):
    path = write_asset_list(tmp_path / "a.csv", [["Tag", "Area"], ["P-1", "Цех"]], ",", "cp1251")
    assert 'line = "Цех"' in import_list(path, encoding="cp1251")[0]


@pytest.mark.parametrize(
    ("text", "horsepower"),
    [("1/2", 0.5), ("1 1/2", 1.5), ("7-1/2 hp", 7.5), ("¾", 0.75), ("2½", 2.5)],
)
def test_fractional_horsepower_is_parsed(import_row, text, horsepower):
    assert parse_power(text, "hp", None)[0] == pytest.approx(0.7457 * horsepower)
    assert import_row({"HP": text})[0] == {"iso_class": "small"}


def test_two_ratings_are_not_a_fraction(import_row):
    with pytest.raises(InputError, match="'15/22'"):
        import_row({"kW": "15/22"})


@pytest.mark.parametrize(
    "names",
    [
        "ASSETNUM,DESCRIPTION,LOCATION,MOTOR_KW,FOUNDATION,RPM,PRIORITY",
        "Equipment,Description of technical object,Plant section,Rated power [kW],Support,"
        "Nominal speed,ABC indic.",
        "Asset #,Asset Name,Department,kW,Mounting Type,Motor RPM,Criticality Rating",
        "Equipment-Nr.,Bezeichnung,Bereich,Nennleistung in kW,Aufstellung,Drehzahl 1/min,"
        "Kritikalität",
    ],
)
def test_usual_column_names_are_known(tmp_path, names):
    (tmp_path / "a.csv").write_text(f"{names}\nF1,Mixer,Kiln,75,rigid,990,A\n", "utf-8")
    text, notes = import_list(tmp_path / "a.csv")
    assert tomllib.loads(text)["machines"]["F1"] == {
        "label": "Mixer",
        "line": "Kiln",
        "criticality": "high",
        "iso_class": "medium-rigid",
        "rpm": 990,
    }
    assert not notes


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Power (hp)": 20}, {"iso_class": "small"}),
        ({"HP": 400, "Mounting": "Spring isolators"}, {"iso_class": "medium-flexible"}),
        ({"Power": "0,5 MW", "Mounting": "grouted"}, {"iso_class": "large-rigid"}),
        (
            {"Power": "75 kW (100 hp)", "Base": "concrete on springs"},
            {"iso_class": "medium-flexible"},
        ),
        ({"Power": 7500, "Power unit": "W"}, {"iso_class": "small"}),
        ({"Power": 7, "ISO class": "Large rigid"}, {"iso_class": "large-rigid"}),
        ({"Power": 0, "Speed": "n/a", "Criticality": "-"}, {}),
        ({"Speed": "1,480"}, {"rpm": 1480}),
        ({"Speed": "1.480 U/min"}, {"rpm": 1480}),
        ({"Speed": "1 480"}, {"rpm": 1480}),
        ({"Speed": "3,5"}, {"rpm": 3.5}),
        ({"Speed": "600 - 1,800 rpm"}, {"rpm": [600, 1800]}),
        ({"Speed": "1480/985"}, {"rpm": [985, 1480]}),
        ({"Speed (Hz)": 50}, {}),
        ({"Criticality": "C - Non-critical"}, {"criticality": "low"}),
        ({"Criticality": "5 (High)"}, {"criticality": "high"}),
        ({"Site": "North", "Blades": 7}, {"site": "North", "vanes": 7}),
        (
            {"Bearings": "6205 BPFO=3,58 BPFI=5,42"},
            {"bearings": [{"name": "6205", "bpfo": 3.58, "bpfi": 5.42}]},
        ),
    ],
)
def test_values_are_read_as_people_write_them(import_row, columns, expected):
    assert import_row(columns)[0] == expected


@pytest.mark.parametrize(
    ("columns", "note", "options", "expected"),
    [
        ({"Power": 18}, "taken as kW", {"power_unit": "hp"}, {"iso_class": "small"}),
        ({"kW": 75}, "no mounting.*row 2", {"mounting": "rigid"}, {"iso_class": "medium-rigid"}),
        ({"Priority": 3}, "3 as low", {"criticality": {"3": "high"}}, {"criticality": "high"}),
        ({"Turns": 990}, "not used: Turns", {"columns": {"speed": "turns"}}, {"rpm": 990}),
    ],
)
def test_assumption_or_unused_column_is_noted_and_has_an_option(
    tmp_path, columns, note, options, expected
):
    path = write_asset_list(tmp_path / "a.csv", [["Tag", *columns], ["P-1", *columns.values()]])
    assert re.search(note, import_list(path)[1])
    assert tomllib.loads(import_list(path, **options)[0])["machines"]["P-1"] == expected


def test_designations_are_looked_up_in_the_users_catalogue(import_row, tmp_path):
    rows = [["Bearing", "BPFO", "BPFI"], ["6205", 3.585, 5.415], ["NU 216", 7.7, 10.3]]
    catalogue = write_asset_list(tmp_path / "bearings.xlsx", rows)
    machine, _ = import_row({"Bearings": "SKF 6205-2RS/C3 / nu216; 22220 E"}, bearings=catalogue)
    assert machine["bearings"] == [
        {"name": "SKF 6205-2RS/C3", "bpfo": 3.585, "bpfi": 5.415},
        {"name": "nu216", "bpfo": 7.7, "bpfi": 10.3},
        {"designation": "22220 E"},
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_every_bad_value_is_named_with_its_row(tmp_path, name):
    rows = [row.copy() for row in ROWS[:30]]
    bad = {(2, 3): "lots", (5, 4): "flange", (6, 5): -3, (9, 6): "4", (12, 8): 107, (20, 0): None}
    for (row, column), value in (bad | {(25, 0): rows[1][0]}).items():
        rows[row][column] = value
    with pytest.raises(InputError) as raised:
        import_list(write_asset_list(tmp_path / name, [*TITLE, HEADER, *rows]))
    lines = str(raised.value).splitlines()
    starts = ["row 7, Power (kW) 'lots'", "row 10, Mounting 'flange'", "row 11, Speed (rpm) '-3'"]
    starts += [
        "row 14, Criticality '4'",
        "row 17, DE bearing",
        "row 25: it has no tag",
        "row 30: the tag",
    ]
    assert [
        line.strip()[: len(start)] for line, start in zip(lines[1:], starts, strict=False)
    ] == starts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("Tag,Power\n", "no row under"),
        ("Thing,Size\na,1\n", "--column tag=NAME.*'Thing', 'Size'"),
        ('Tag,Power\na,"1,250"\n', "row 2.*decimal or thousands"),
        ("Tag,Power,Speed\na,7,5,1480\n", "row 2 has 4 cells"),
        (
            'Tag,Description,Area\na,"6 inch,x\nb,fan,y\nc,"pump",z\n',
            "quote in row 2 is not closed",
        ),
    ],
)
def test_invalid_list_is_rejected(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        import_list(tmp_path / "a.csv")


def test_users_text_stays_text(import_row):
    label = "x\"]\n[defaults] \\n # '''"
    machine, _ = import_row({"Description": label, "Bearings": 'a\x07"\nrpm = 1'})
    assert machine == {
        "label": label.replace("\n", " "),
        "bearings": [{"designation": 'a" rpm = 1'}],
    }


def test_command_prints_the_file_and_overwrites_none(judder, tmp_path, clean):
    write_asset_list(tmp_path / "a.xlsx", [HEADER, *ROWS])
    result = judder("plant", "import", "a.xlsx")
    assert result.stdout == clean
    assert "500 machines, 500 with an ISO class" in result.stderr
    judder("plant", "import", "a.xlsx", "--out", "plant.toml", "--column", "Bearings=")
    assert "bpfo" not in (tmp_path / "plant.toml").read_text("utf-8")
    assert "exists" in judder("plant", "import", "a.xlsx", "--out", "plant.toml", status=2).stderr


def test_the_manuals_example_gives_the_file_that_it_shows(tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/asset-lists.md").read_text("utf-8")
    source, shown = (re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("csv", "toml"))
    (tmp_path / "a.csv").write_text(source)
    assert import_list(tmp_path / "a.csv")[0] == shown
