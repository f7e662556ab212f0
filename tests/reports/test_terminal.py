import re

from msgspec.structs import replace

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry
from judder.records.plant import Plant, parse_plant
from judder.records.results import Results, Row
from judder.records.times import DAY, HOUR
from judder.reports.terminal import TerminalSummary
from judder.simulation import RotatingMachine


def render_summary(capsys, chunks, **options):
    summary = TerminalSummary(**options)
    pipeline = Pipeline(Catalog.from_plant(Plant().replace_baseline("30")))
    summary.add(pipeline.process([LogEntry(chunk) for chunk in chunks]))
    summary.print()
    return capsys.readouterr().out


def test_reports_late_duplicate_and_rejected_windows(capsys):
    chunks = list(RotatingMachine("pump").chunks(HOUR))
    broken = replace(chunks[-1], time=chunks[-1].time + 1, samples=b"\xff" * 4096)
    output = render_summary(capsys, [*chunks, chunks[-1], chunks[0], chunks[1], broken])
    assert re.search("2 windows .*late", output)
    assert re.search("1 window .*duplicate", output)
    assert re.search("pump, 1 window: rejected: .*finite", output)


def test_name_is_not_interpreted_as_markup(capsys):
    name = "[red]P-1[/x] :fire:"
    assert name in render_summary(capsys, RotatingMachine(name).chunks(HOUR))


def test_silent_machine_is_not_ok(capsys):
    chunks = list(RotatingMachine("pump").chunks(8 * HOUR))
    assert re.search("pump +ok", render_summary(capsys, chunks, now=chunks[-1].time))
    later = render_summary(capsys, chunks, now=chunks[-1].time + DAY)
    assert re.search("pump +unknown +silent for 24 h", later)


def test_row_notes_are_counted(capsys):
    summary = TerminalSummary()
    summary.add(Results([Row(time, "pump", "de", note="needs 8,192 samples") for time in range(3)]))
    summary.print()
    assert "pump, 3 windows: needs 8,192 samples" in capsys.readouterr().out


def test_shows_label_and_sorts_critical_machine_first(capsys):
    plant = parse_plant('machines.b = { label = "[b]Kiln fan", criticality = "high" }')
    chunks = [chunk for name in "ab" for chunk in RotatingMachine(name).chunks(HOUR)]
    summary = TerminalSummary()
    summary.add(Pipeline(Catalog.from_plant(plant)).process([LogEntry(chunk) for chunk in chunks]))
    summary.print(include_sensors=False)
    assert re.search(r"b +\[b\]Kiln fan, high criticality +ok.*\na ", capsys.readouterr().out)


def test_urgent_alarm_is_labelled_and_sorted_first(capsys):
    chunks = [
        replace(chunk, scale=gain if index > 40 else 1.0)
        for name, gain in (("a-planned", 2.3), ("b-now", 5.0))
        for index, chunk in enumerate(RotatingMachine(name).chunks(9 * HOUR))
    ]
    output = render_summary(capsys, chunks)
    assert re.search(r"b-now +alarm .* urgent: .*a-planned +alarm", output, re.DOTALL)
    assert output.count("urgent") == 1
