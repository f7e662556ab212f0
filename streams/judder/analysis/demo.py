"""``judder demo``: scores the simulated demo plant in this process."""

from judder.analysis.scoring import score_records
from judder.records.plant import parse_plant
from judder.reports.html import HtmlReport
from judder.reports.terminal import TerminalSummary
from judder.simulation import START, demo


def score_demo_plant() -> tuple[TerminalSummary, HtmlReport]:
    """Score the demo plant's history, and return the results as of the end of that history."""
    summary = TerminalSummary(now=START + demo.HISTORY)
    plant = parse_plant(demo.read_plant_text())
    report = HtmlReport("Four days of a simulated plant", plant, live=True)
    records = demo.generate_records()
    for entries, results in score_records(records, demo.build_catalog(), demo.RECORD_COUNT):
        summary.add(results)
        report.add(entries, results)
    return summary, report
