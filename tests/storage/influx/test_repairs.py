"""The selection and the retention of the archived windows around a repair."""

import pytest

from judder.records.chunk import LogEntry
from judder.records.results import Annotation, Results, Row, SelectedWaveform
from judder.records.times import DAY, HOUR
from judder.simulation import START, RotatingMachine
from judder.storage.influx.archive import (
    encode_waveforms,
    list_archived_windows,
    read_archived_window,
)
from judder.storage.influx.archive_retention import apply_archive_retention
from judder.storage.influx.line_protocol import encode_results
from judder.storage.influx.repairs import query_repairs
from judder.storage.influx.rollups.retention import store_row_retention
from tests.support.pipeline_driver import make_chunks
from tests.support.rollups import run_rollup_pass, write_unleased_rows

CONDITIONS = {"o": "ok", "w": "watch", "a": "alarm", "i": "alarm"}
EVENTS = {"R": "repaired", "X": "repaired", "F": "false-alarm", "U": "reopen"}


def write_history(db, history):
    """Write one point an hour: an `ok`, `watch`, `alarm` or idle window, or one of the `EVENTS`."""
    chunks = make_chunks(RotatingMachine().windows(len(history))[:, :256], interval=HOUR)
    waveforms, events = [], []
    for code, chunk in zip(history, chunks, strict=True):
        if code in EVENTS:
            events.append(Annotation(chunk.time, "pump", EVENTS[code], None, None, "closed"))
            if code == "X":  # it closes a second episode
                events[-1].episode = START + 4 * HOUR
        else:
            state, entry = "idle" if code == "i" else "running", LogEntry(chunk, chunk.time)
            waveforms.append(SelectedWaveform(chunk, entry, "daily", CONDITIONS[code], None, state))
    db.write(encode_waveforms(waveforms) + encode_results(Results(annotations=events), "live"))


def format_selection(db, length):
    """Mark each hour whose window is selected as faulty with `f`, and as healthy with `h`."""
    marks = ["."] * length
    for _, faulty, healthy in query_repairs(db):
        for mark, windows in (("f", faulty), ("h", healthy)):
            for window in windows:
                marks[(window.time - START) // HOUR] = mark
    return "".join(marks)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param("oowaaRooo", "..fff.hhh", id="prompt repair"),
        pytest.param("oaaiiRaoo", ".ff....hh", id="stopped, and slow to clear"),
        pytest.param("waawwRooo", "fff...hhh", id="closed late"),
        pytest.param("aaoooRooo", "ff....hhh", id="cleared by itself"),
        pytest.param("aaRooaaXo", "ff...ff.h", id="first repair failed"),
        pytest.param("aRooooooa", "f.hhh....", id="next fault"),
        pytest.param("aaRUaaaoo", ".........", id="reopened"),
        pytest.param("aaRRooooo", "ff..hhhhh", id="closed twice"),
        pytest.param("wwFooaXoo", ".....f.hh", id="earlier false alarm"),
    ],
)
def test_windows_are_selected_by_condition_around_the_repair(db, history, expected):
    write_history(db, history)
    assert format_selection(db, len(history)) == expected


def test_row_retention_leaves_the_windows_of_a_repair(db):
    write_history(db, "oowaaRooo")
    write_unleased_rows(db, [Row(START + hour * HOUR, "pump", "de") for hour in range(48)])
    store_row_retention(db, DAY)
    run_rollup_pass(db)
    assert len(db.query('SELECT "state" FROM "health"')) == 26
    assert format_selection(db, 9) == "..fff.hhh"


def test_windows_of_a_repair_outlive_the_retention(db):
    write_history(db, "oowaRoo")
    [repair] = query_repairs(db)
    expected = read_archived_window(db, "pump", repair.faulty_windows[0])
    assert apply_archive_retention(db, START + 100 * DAY)
    assert list_archived_windows(db, "pump") == repair.faulty_windows + repair.healthy_windows
    assert list(query_repairs(db)) == [repair]
    assert read_archived_window(db, "pump", repair.faulty_windows[0]) == expected
