"""Line protocol, written to a real InfluxDB and queried back."""

import itertools
import math
import re
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from judder.errors import RecordError
from judder.records.alarm import AlarmChange, AlarmFinding
from judder.records.names import check_name
from judder.records.results import Annotation, MachineRow, Results, Row, Spectrum
from judder.storage.influx.line_protocol import encode_results, encode_worker_report

TIME = 1_767_225_600_123_456_789
with_shared_database = settings(
    max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
run_numbers = itertools.count()


def write_and_query(db, results, measurement="health"):
    run = f"run{next(run_numbers)}"
    assert db.write(encode_results(results, run)) == []
    return db.query(f'SELECT * FROM "{measurement}" WHERE "run" = $run', {"run": run})


def get_sample_value(hint):
    """Return a value of the type ``hint``, other than None."""
    hint = getattr(hint, "__value__", hint)  # the target of a type alias
    if get_origin(hint) is Literal:
        return get_args(hint)[0]
    if get_args(hint):
        return get_sample_value(get_args(hint)[0])
    return {float: 0.1, str: "text", int: TIME, bool: True}[hint]


def build_full_record(struct_type, **overrides):
    """Build a record with a value in every field, so that new columns are tested automatically."""

    values = {
        name: get_sample_value(hint)
        for name, hint in get_type_hints(struct_type).items()
        if name not in ("findings", "indicators", "stream")
    }
    return struct_type(**values | overrides)


def is_valid_name(name):
    try:
        check_name("machine", name)
    except RecordError:
        return False
    return True


def assert_names_round_trip(db, names):
    rows = [
        Row(TIME + index, name, name, regime=name, note=name) for index, name in enumerate(names)
    ]
    columns = ("machine", "sensor", "regime", "note")
    stored = write_and_query(db, Results(rows=rows))
    assert [[row[column] for column in columns] for row in stored] == [[n] * 4 for n in names]


@pytest.mark.parametrize(
    ("measurement", "attribute", "struct_type"),
    [
        ("health", "rows", Row),
        ("machine", "machines", MachineRow),
        ("alarms", "alarms", AlarmChange),
    ],
)
def test_every_column_round_trips(db, measurement, attribute, struct_type):
    record = build_full_record(struct_type)
    (row,) = write_and_query(db, Results(**{attribute: [record]}), measurement)
    assert msgspec.convert(row, struct_type) == record


def test_alarm_findings_are_stored_as_text(db):
    findings = (
        AlarmFinding("outer_race", "de", '3.05×, "4" harmonics'),
        AlarmFinding("a", "b", "c"),
    )
    (row,) = write_and_query(
        db, Results(alarms=[build_full_record(AlarmChange, findings=findings)]), "alarms"
    )
    assert row["findings"] == 'outer_race at de: 3.05×, "4" harmonics; a at b: c'


def test_every_short_name_of_special_characters_round_trips_or_is_rejected(db):
    names = [
        "".join(letters)
        for length in (1, 2, 3, 4)
        for letters in itertools.product("a ,=\"\\'", repeat=length)
    ]
    valid_names = [name for name in names if is_valid_name(name)]
    assert_names_round_trip(db, valid_names)
    invalid_names = set(names) - set(valid_names)
    assert all("\\" in name or not name.strip() for name in invalid_names)
    assert {r"a\a", r"\\a", r"\"", " a ", '"a"'} <= set(valid_names)


@with_shared_database
@given(st.lists(st.text(min_size=1, max_size=128).filter(is_valid_name), min_size=1, max_size=30))
def test_unicode_names_round_trip(db, names):
    assert_names_round_trip(
        db, [*names, "Pumpe Süd 7", "P-101/A", "送風機 3", "مضخة", "#1", "null"]
    )


@pytest.mark.parametrize("name", ["C:\\", "a\\ b", "a\\,b", "a\\=b", "two\nlines", "", " "])
def test_name_that_cannot_be_stored_is_rejected(name):
    with pytest.raises(RecordError, match=r"backslash|control character|not empty"):
        check_name("machine", name)


def test_line_break_in_a_note_cannot_start_a_point(db):
    note = Annotation(TIME, "pump", "ack", None, None, 'seen"\nhealth,machine=x cv=1 1\\')
    (row,) = write_and_query(db, Results(annotations=[note]), "alarms")
    assert row["text"] == note.text.replace("\n", "\\n")
    assert db.query("SELECT * FROM health") == []


@with_shared_database
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=100))
def test_floats_round_trip_exactly(db, values):
    values = [*values, 5e-324, 1.7976931348623157e308, 1e16, 0.1 + 0.2, 1e22]
    rows = [Row(TIME + index, "pump", "de", md=value) for index, value in enumerate(values)]
    assert [float(row["md"]) for row in write_and_query(db, Results(rows=rows))] == values


def test_integers_and_numpy_scalars_are_stored_as_floats(db):
    values = [0, 0.5, np.float32(0.25), np.float64(0.1), np.int64(3)]
    rows = [Row(TIME + index, "pump", "de", rpm=value) for index, value in enumerate(values)]
    assert [row["rpm"] for row in write_and_query(db, Results(rows=rows))] == values
    assert {"fieldKey": "rpm", "fieldType": "float"} in db.query("SHOW FIELD KEYS FROM health")


def test_non_finite_value_is_omitted_without_losing_its_row(db):
    row = Row(TIME, "pump", "de", md=math.nan, band_1=-math.inf, cv=0.0)
    spectrum = Spectrum(TIME, "pump", "de", 400.0, "g", [-math.inf, 1.0], [2.0, math.nan])
    (stored,) = write_and_query(db, Results(rows=[row]))
    assert (stored.get("md"), stored.get("band_1"), stored["cv"]) == (None, None, 0)
    lines = write_and_query(db, Results(spectra=[spectrum]), "spectrum")
    assert [(line["frequency"], line["level"], line["baseline"]) for line in lines] == [
        (50, None, 2),
        (150, 1, None),
    ]


def test_simultaneous_records_are_all_stored_and_rewriting_adds_none(db):
    notes = [
        Annotation(TIME, "pump", "model", "de", None, "health model a1"),
        Annotation(TIME, "pump", "model", "de", None, "diagnosis model b2"),
        Annotation(TIME, "pump", "model", "nde", None, "health model a1"),
        Annotation(TIME, "pump", "relearn", None, "low", ""),
        Annotation(TIME, "pump", "relearn", None, "high", ""),
    ]
    changes = [
        AlarmChange(f"id{count}", "pump", TIME, TIME, change, "watch", "de")
        for count, change in enumerate(["raised", "escalated", "eased", "escalated"])
    ]
    lines = encode_results(Results(alarms=changes, annotations=notes), "live")
    assert db.write(lines) == db.write(lines) == []
    assert len(db.query("SELECT * FROM alarms")) == len(notes) + len(changes)


def test_runs_and_late_rows_do_not_overwrite_each_other(db):
    for number, run in enumerate(["live", "trial"]):
        row, late = (Row(TIME, "pump", "de", md=number + part) for part in (0.25, 0.5))
        db.write(encode_results(Results(rows=[row], late_rows=[late]), run))
    assert {row["run"]: row["md"] for row in db.query("SELECT * FROM health")} == {
        "live": 0.25,
        "late": 0.5,
        "trial": 1.25,
        "trial/late": 1.5,
    }


def test_docs_name_every_column(db):
    results = Results(
        rows=[build_full_record(Row)],
        machines=[build_full_record(MachineRow)],
        alarms=[build_full_record(AlarmChange)],
        annotations=[build_full_record(Annotation)],
        spectra=[Spectrum(TIME, "pump", "de", 400.0, "g", [1.0], [1.0])],
    )
    db.write(
        [*encode_results(results, "live"), encode_worker_report(TIME, "w", "judder", {"lag": 1})]
    )
    page = (Path(__file__).parents[3] / "docs/reference/database.md").read_text()
    sections = dict(re.findall(r"## `(\w+)`(.*?)(?=\n## )", page, re.DOTALL))
    for measurement in (row["name"] for row in db.query("SHOW MEASUREMENTS")):
        columns = db.query(f'SELECT * FROM "{measurement}"')[0].keys() - {"time"}
        assert columns - set(re.findall(r"`(\w+)`", sections[measurement])) == set(), measurement


def test_each_indicator_is_a_column(db):
    indicators = {"fan_1x": 2.0, "band_süd": 1.5e-7, "floor_high": float("inf")}
    (row,) = write_and_query(db, Results(rows=[Row(TIME, "fan", "de", indicators=indicators)]))
    assert (row["fan_1x"], row["band_süd"], row.get("floor_high")) == (2.0, 1.5e-7, None)
