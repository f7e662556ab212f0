import html

from judder.analysis.scoring import score_records
from judder.pipeline.catalog import Catalog
from judder.records.plant import Plant
from judder.reports.html import HtmlReport
from judder.simulation import MillingMachine


def render_report(tmp_path, records):
    report = HtmlReport("mill")
    for entries, results in score_records(records, Catalog.from_plant(Plant())):
        report.add(entries, results)
    report.write(tmp_path / "report.html")
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def test_tool_lives_are_overlaid_with_tool_changes_marked(tmp_path):
    mill = MillingMachine(tools=(("<T1>", 12),), sends_cut_names=True)
    source = render_report(tmp_path, mill.records(35))
    assert "<T1>" not in source
    chart = html.unescape(source).partition("Tool wear in <T1>")[2].partition("</figure>")[0]
    assert (chart.count('path class="reference"'), chart.count('path class="main"')) == (2, 1)
    assert chart.count(">×</text>") == 2
    assert "Cut 11 is at +" in chart
    assert "after cut 12 (+" in chart
    assert "Check the tool for wear" in source


def test_breakage_and_chatter_have_specific_advice(tmp_path):
    for tool_fault, advice in (("chipped", "Stop the machine"), ("chatter", "Change the spindle")):
        mill = MillingMachine(sends_cut_names=True, tool_faults=((4, tool_fault),))
        assert advice in render_report(tmp_path, mill.records(5))
