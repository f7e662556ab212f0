"""The tool wear panels of the Machine dashboard."""

import time

import pytest
from msgspec.structs import replace

from judder.records.results import Row
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START, MillingMachine, Sampling
from judder.storage.influx.line_protocol import encode_results
from judder.storage.influx.rollups.retention import store_row_retention
from tests.support.grafana_viewer import DashboardViewer, format_with_grafana
from tests.support.pipeline_driver import run_pipeline
from tests.support.rollups import run_rollup_pass, write_leased_rows


def test_tool_lives_panel_has_one_line_per_life(db, grafana_libraries):
    start = (time.time_ns() - HOUR) // SECOND * SECOND
    sampling = Sampling(every=None, sensors=("spindle",), start=start)
    mill = MillingMachine(tools=(("T1", 10),), sampling=sampling, pause=20 * SECOND)
    assert not db.write(encode_results(run_pipeline(mill.records(26), mill.settings), "live"))
    viewer = DashboardViewer(db, "machine", span="2h", machine="mill")
    assert max(viewer.get_series("Tool wear")["wear"]) > 100
    assert [kind for kind, _ in viewer.get_annotations("Events")] == ["tool-changed"] * 2

    cuts, *lives = format_with_grafana(grafana_libraries, (viewer, "Tool lives"))[0]
    assert cuts["heading"] == viewer.panels["Tool lives"]["options"]["xField"]
    assert cuts["texts"] == [str(cut) for cut in range(1, 11)]
    assert [life["heading"] for life in lives] == ["T1 #1", "T1 #2", "T1 #3"]
    final_wear = [float(life["texts"][-1].rstrip("%")) for life in lives[:2]]
    assert final_wear == pytest.approx([128, 128], abs=20)
    assert not lives[2]["texts"][-1].endswith("%")


def test_tool_lives_panel_is_the_same_after_its_rows_are_rolled_up_or_expired(
    db, grafana_libraries
):
    def make_rows(cut_duration):
        """Return two tool lives of ten cuts. The last of a cut's three rows has its wear."""
        return [
            Row(
                START + 50 * MINUTE + (3 * index + step) * cut_duration // 3,
                "mill",
                "spindle",
                wear=index + step - 2.0,
                life=f"T1 #{index // 10 + 1}",
                life_cut=index % 10 + 1,
            )
            for index in range(20)
            for step in range(3)
        ]

    def assert_lives_are_shown(sources):
        for span in ("1d", "15d"):
            viewer = DashboardViewer(db, "machine", START + DAY, span, machine="mill")
            assert [bool(rows) for rows in viewer.query_panel("Tool lives")] == sources[span]
        _, *lives = format_with_grafana(grafana_libraries, (viewer, "Tool lives"))[0]
        wear = [float(text.rstrip("%")) for life in lives for text in life["texts"]]
        assert wear == list(range(20))

    write_leased_rows(db, [replace(row, life="T2 #1") for row in make_rows(13 * MINUTE)])
    run_rollup_pass(db)
    db.query('DELETE FROM "health"')  # a promotion replaces the rows with those of other cuts
    rows = make_rows(14 * MINUTE)
    write_leased_rows(db, rows[:50])
    run_rollup_pass(db)
    write_leased_rows(db, rows[50:])
    assert_lives_are_shown({"1d": [False, True], "15d": [True, True]})
    write_leased_rows(db, [Row(START + 2 * DAY, "mill", "spindle")])
    store_row_retention(db, DAY)
    run_rollup_pass(db)
    assert_lives_are_shown({"1d": [True, True], "15d": [True, False]})
