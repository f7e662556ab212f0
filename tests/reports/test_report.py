import html
import re
import shutil
import subprocess
from itertools import islice
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from judder.errors import InputError
from judder.pipeline.baseline.model import OperatingPoint
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.training import train_health
from judder.records.chunk import Chunk, LogEntry
from judder.records.machine_settings import Limits, MachineSettings
from judder.records.plant import Plant
from judder.records.results import Row
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.reports.html import HtmlReport
from judder.reports.html import report as report_module
from judder.reports.html.operating_points import OperatingPointHistory
from judder.simulation import START, Duty, Fault, RotatingMachine, merge_by_time
from tests.support.inputs.fleets import generate_fleet_chunks

FAILING_MACHINE = RotatingMachine(
    "failing", seed=1, faults=(Fault("outer_race", begins=1.5 * DAY),)
)


@pytest.fixture
def render_report(tmp_path):
    """A function that scores records with the real pipeline, and returns the report's HTML."""

    def render(records, machines=(), model=None, batch_size=500, **options):
        plant = Plant(machines={machine.name: machine.settings for machine in machines})
        catalog = Catalog.from_plant(plant, [model] if model else [])
        pipeline, report = Pipeline(catalog), HtmlReport("Title", plant, **options)
        entries = (LogEntry(record, offset=offset) for offset, record in enumerate(records))
        while batch := list(islice(entries, batch_size)):
            report.add(batch, pipeline.process(batch))
        report.write(tmp_path / "report.html")
        source = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf|None)\b", source)
        return source

    return render


def extract_text(source):
    body = source.partition("<main>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def extract_chart_titles(source):
    return re.findall(r"<figcaption><b>(.*?)</b>", source)


def generate_chunks(windows, rate=10_000, interval=None, **fields):
    step = interval or round(len(windows[0]) / rate * SECOND)
    fields = {"machine": "m", "sensor": "s", "unit": "g"} | fields
    for index, window in enumerate(windows):
        samples = np.float32(window).tobytes()
        yield Chunk(time=START + index * step, rate=rate, samples=samples, **fields)


def generate_noise(count, length=1024):
    return np.random.default_rng(0).normal(size=(count, length))


@pytest.fixture
def plant_report(render_report):
    machines = [
        RotatingMachine("healthy"),
        RotatingMachine("stopped", duty=Duty(stops=((2 * DAY, 9 * DAY),))),
        RotatingMachine("flat", faults=(Fault("flat", begins=2 * DAY),)),
        RotatingMachine("offline", faults=(Fault("silent", begins=2 * DAY),)),
        FAILING_MACHINE,
    ]
    records = merge_by_time(*(machine.chunks(3 * DAY) for machine in machines))
    return render_report(records, machines, live=True)


def test_headline_precedes_fleet_table_sorted_by_urgency(plant_report):
    text = extract_text(plant_report)
    assert text.startswith("3 of 5 machines need attention.")
    assert text.index("outer race") < text.index("Fleet")
    assert re.findall(
        r'<tr><th><a href="#m\d">(\w+)</a>.*?&nbsp;([a-z ]+)', plant_report, re.S
    ) == [
        ("failing", "alarm"),
        ("flat", "sensor fault"),
        ("offline", "silent"),
        ("stopped", "idle"),
        ("healthy", "ok"),
    ]
    assert text.count("● ok") == 3  # only the healthy machine's fleet row, heading and sensor row


def test_bearing_fault_report_has_all_charts(render_report):
    source = render_report(FAILING_MACHINE.chunks(3 * DAY), [FAILING_MACHINE])
    assert extract_text(source).startswith("failing is in alarm.")
    assert set(extract_chart_titles(source)) >= {
        "Distance from the baseline",
        "Confidence value",
        "Waveform",
        "Spectrum",
        "Envelope spectrum",
        "Band levels",
    }
    assert 'class="key reference">baseline' in source
    strongest, bpfo = re.search(
        r"repetition frequency is ([\d.]+) Hz.*BPFO ([\d.]+)", source
    ).groups()
    assert float(strongest) == pytest.approx(float(bpfo), rel=0.04)


def test_spectra_of_short_recording_average_all_windows(render_report):
    time = np.arange(40 * 1024) / 10_000
    modulated = (1 + np.cos(2 * np.pi * 107 * time)) * np.sin(2 * np.pi * 3000 * time) * (time < 1)
    signal = 0.5 * generate_noise(40) + modulated.reshape(40, -1)
    text = extract_text(render_report(generate_chunks(signal), batch_size=7))
    assert text.startswith("m has no baseline.")
    assert "the whole recording (4.1 s of signal)" in text
    assert "The strongest repetition frequency is 107 Hz" in text
    level = float(re.search(r"overall level is ([\d.]+) g RMS", text)[1])
    assert level == pytest.approx(signal.std(), rel=0.02)


def test_trained_model_provides_baseline_spectrum(render_report):
    model = train_health(generate_chunks(generate_noise(60)))
    text = extract_text(render_report(generate_chunks(10 * generate_noise(40)), model=model))
    assert re.search("baseline[^.]* 64 bands", text)
    assert re.search(r"Most changed at the end: [^;]* \+2[012] dB", text)


def test_spectrum_is_compared_with_baseline_at_same_speed(render_report):
    slow = generate_chunks(generate_noise(200), interval=2 * MINUTE, rpm=1000)
    fast = generate_chunks(10 * generate_noise(200), interval=2 * MINUTE, rpm=2000)
    fast = (msgspec.structs.replace(chunk, time=chunk.time + MINUTE) for chunk in fast)
    text = extract_text(render_report(merge_by_time(slow, fast)))
    assert re.search(r"near [12],000 rpm", text)
    assert abs(int(re.search(r"at the end: [^;]* [+−](\d+) dB", text)[1])) <= 2


def test_report_is_independent_of_batch_size(render_report):
    assert render_report(FAILING_MACHINE.chunks(2 * DAY), batch_size=1) == render_report(
        FAILING_MACHINE.chunks(2 * DAY), batch_size=500
    )


def test_names_are_escaped(render_report):
    name = '<script>alert("Süd & {{ 7*7 }}")</script>'
    records = [
        *generate_chunks(
            generate_noise(200), interval=MINUTE, machine=name, sensor=name, regime=name
        )
    ]
    source = render_report(
        [
            *records,
            *generate_chunks(generate_noise(2), machine=name),
            *generate_chunks(generate_noise(2)),
        ]
    )
    assert "<script" not in source
    assert name in extract_text(source)


@pytest.mark.parametrize(
    ("windows", "rate", "headline"),
    [
        ([], 10_000, "No window could be measured"),
        ([np.full(256, np.nan)], 10_000, "No window could be measured"),
        (np.zeros((5, 256)), 10_000, "m has a failed sensor"),
        (1e-4 * generate_noise(5), 10_000, "m is stopped"),
        (generate_noise(1, 256), 10_000, "m has no baseline"),
        (generate_noise(3, 257), 50, "m has no baseline"),
        (1e11 * generate_noise(3, 256), 1e6, "m is on watch"),
        (generate_noise(2, 200_000), 25_600, "m has no baseline"),
        ([generate_noise(1, 1000 + n)[0] for n in (9, 0, 20, 900)], 10_000, "m has no baseline"),
        (np.tile(np.sin(np.arange(1000) * 0.2 * np.pi**0.5), (3, 1)), 10_000, "m has no baseline"),
    ],
)
@pytest.mark.parametrize("rpm", [None, 0.5, 1e5])
def test_edge_case_recordings_produce_report(render_report, windows, rate, headline, rpm):
    records = generate_chunks(windows, rate, interval=HOUR, rpm=rpm)
    if headline == "m is stopped" and rpm:  # this level is normal for a very slow shaft
        headline = "m has no baseline" if rpm < 1 else "m has a failed sensor"
    # Noise of 1 g is above the default velocity limit.
    settings = MachineSettings(limits=Limits(velocity_watch=10_000))
    source = render_report(records, [SimpleNamespace(name="m", settings=settings)])
    assert extract_text(source).startswith(headline)


@pytest.mark.slow
def test_largest_charted_fleet_is_under_10_mb(render_report):
    """The trends reach their size limit long before the 10,000 windows of `benchmarks.report`."""
    source = render_report(generate_fleet_chunks(100, 260, sensors=3))
    assert extract_chart_titles(source).count("Spectrum") == 300
    assert len(source.encode()) < 10e6


def test_chart_limit_prefers_most_urgent_machines(render_report, monkeypatch):
    monkeypatch.setattr(report_module, "MAX_CHARTED_SENSORS", 2)
    source = render_report(generate_fleet_chunks(4, 260, sensors=2))
    assert set(re.findall(r"<h2>(pump-\d)", source)) == {"pump-1", "pump-3"}
    assert "2 of the 8 sensors have charts" in extract_text(source)


def test_long_continuous_recording_retains_few_evenly_spaced_windows(render_report):
    chunks = list(generate_chunks(generate_noise(1, 2**16).repeat(100, axis=0), rate=1e6))
    text = extract_text(render_report(chunks))
    assert int(re.search(r"from (\d+) windows spread over the whole recording", text)[1]) <= 16

    rows = [Row(chunk.time, "m", "s", state="learning") for chunk in chunks]
    history = OperatingPointHistory(OperatingPoint.from_record(chunks[0], "g"), rows[0])
    history.add_windows(list(zip(rows, chunks, strict=True)), max_samples=16 * 2**16)
    times = [time for time, _ in history.windows]
    assert len(times) <= 16
    assert times[0] == START
    assert times[-1] > chunks[85].time


def test_unwritable_path_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="absent"):
        HtmlReport("Title").write(tmp_path / "absent" / "report.html")


@pytest.mark.slow
def test_report_opens_in_chromium_without_console_errors(plant_report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    assert not re.search(r"https?:|<script|\bsrc=|url\(", plant_report)
    # One injected error proves that console messages are captured.
    path = tmp_path / "injected.html"
    path.write_text(
        plant_report.replace("</main>", '<svg><path d="injected"/></svg></main>'), "utf-8"
    )
    options = "--headless --no-sandbox --disable-gpu --enable-logging=stderr --dump-dom"
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, *options.split(), *offline, f"--user-data-dir={tmp_path}", path.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    assert "need attention" in result.stdout
    console = [line for line in result.stderr.splitlines() if ":CONSOLE" in line]
    assert ["injected" in line.partition("source:")[0] for line in console] == [True]


def test_escaped_label_and_criticality_follow_machine_name(render_report):
    settings = msgspec.structs.replace(
        FAILING_MACHINE.settings, label="<i>Kiln fan", criticality="high"
    )
    machines = [SimpleNamespace(name="b", settings=settings)]
    source = render_report(
        (c for name in "ab" for c in RotatingMachine(name).chunks(HOUR)), machines
    )
    assert extract_text(source).count("b <i>Kiln fan · high criticality") == 2
    assert "<i>Kiln" not in source
