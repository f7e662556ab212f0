"""The compiled loop over steady records gives exactly the results of scoring each in Python."""

import random
import sys
from itertools import batched, cycle, product
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from judder import pipeline as pipeline_package
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.policy import POLICY
from judder.records.chunk import Chunk, Event, LogEntry
from judder.records.overall_values import OverallValues
from judder.records.plant import parse_plant
from judder.records.results import Results
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START

PIPELINE_DIRECTORY = str(Path(pipeline_package.__file__).parent)
RPM = 2970.0
BEARING = "bearings = [{ rollers = 9, roller_diameter = 7.94, pitch_diameter = 39.04 }]"
# The plant file's keys, and a function that gives a chunk's varying fields.
MACHINE_KINDS = {
    "no speed": ("", lambda rng: {}),
    "nameplate": (f"rpm = {RPM}\niso_class = 'small'\n{BEARING}", lambda rng: {}),
    "guessed speed": (BEARING, lambda rng: {"temperature": rng.gauss(40, 1)}),
    "speed range": ("rpm = [1500, 3600]", lambda rng: {}),
    "speed and load": ("", lambda rng: {"rpm": rng.gauss(RPM, 5), "load": rng.gauss(80, 1)}),
    "pulses": (
        f"rpm = {RPM}",
        lambda rng: {"pulses": tuple(np.arange(10) * 60 / rng.gauss(RPM, 5))},
    ),
    "drivetrain": (
        f"rpm = {RPM}\ndrivetrain = [{{ type = 'motor', poles = 2, {BEARING} }}, "
        "{ type = 'pump', vanes = 7 }]\nbands = [{ name = 'low', order_range = [1, 3] }]",
        lambda rng: {},
    ),
}


def scale_samples(chunk, transform):
    samples = transform(np.frombuffer(chunk.samples, "<f4"))
    return replace(chunk, samples=samples.astype("<f4").tobytes())


# Each returns the records that replace a chunk.
DISTURBANCES = [
    *(
        lambda chunk, gain=gain: [scale_samples(chunk, lambda samples: gain * samples)]
        for gain in (0, 0.02, 0.55, 0.7, 1.5, 2, 3, 6, 1e14)
    ),
    lambda chunk: [scale_samples(chunk, lambda samples: samples.clip(-0.15, 0.15))],
    lambda chunk: [scale_samples(chunk, lambda samples: samples * (np.arange(2048) > 300))],
    lambda chunk: [scale_samples(chunk, lambda samples: samples[:1800])],
    lambda chunk: [],
    lambda chunk: [chunk, chunk],
    *(
        lambda chunk, shift=shift: [replace(chunk, time=chunk.time + shift)]
        for shift in (-HOUR, -3 * SECOND, 400 * DAY)
    ),
    *(
        lambda chunk, fields=fields: [replace(chunk, **fields)]
        for fields in (
            {"rpm": 0.0},
            {"rpm": 0.9 * RPM},
            {"rpm": 0.3 * RPM},
            {"rpm": None},
            {"pulses": (0.0,)},
            {"load": 40.0},
            {"load": None},
            {"regime": "night"},
            {"temperature": 99.0},
            {"ignored_keys": ("rpm",)},
        )
    ),
    lambda chunk: [chunk, OverallValues(chunk.machine, "probe", chunk.time, temperature=50.0)],
    *(
        lambda chunk, event=event: [chunk, Event(chunk.machine, chunk.time, event)]
        for event in ("ack", "repaired", "false-alarm")
    ),
]


def build_plant(plant_keys):
    return parse_plant(f"[defaults]\nbaseline = 40\n{plant_keys}")


def generate_entries(
    windows, get_fields, seed, count, delay, disturbance_probability=0.0, interval=SECOND
):
    """Yield the entries of two sensors, with jitter. `delay` gives a time's arrival time."""
    rng, time = random.Random(seed), START + DAY - 10 * MINUTE
    disturbance, remaining = None, 0
    for index in range(count):
        time += rng.randrange(950, 1050) * interval // 1000
        if not remaining and index > 60 and rng.random() < disturbance_probability:
            disturbance, remaining = rng.choice(DISTURBANCES), rng.choice((1, 1, 3, 8, 30))
        for sensor in ("de", "nde"):
            samples = windows[rng.randrange(len(windows))].tobytes()
            records = [Chunk("pump", sensor, time, 10_000.0, "g", samples, **get_fields(rng))]
            if remaining and sensor == "de":
                records, remaining = disturbance(records[0]), remaining - 1
            yield from (LogEntry(record, delay(time)) for record in records)


ARRIVALS = {
    "live": lambda time: time + SECOND,
    "recording": lambda time: None,
    "backlog": lambda time: START + 2 * DAY + (time - START) // 1000,
    "slow clock": lambda time: time + 10 * MINUTE * (time > START + DAY - 5 * MINUTE) + SECOND,
}


def score_entries(catalog, entries, batch_size, restarts, policy=POLICY):
    """Return the results as text, and the last snapshot. A restart ends every steady run."""
    pipeline, outputs = (
        Pipeline(catalog, policy=policy),
        {name: [] for name in Results.__struct_fields__},
    )
    for batch in batched(entries, batch_size, strict=False):
        results = pipeline.process(batch)
        for name, items in outputs.items():
            items += getattr(results, name) if name not in ("duplicate_count", "learned") else []
        if restarts:
            pipeline.restore(0, "pump", pipeline.snapshot(0, "pump"))
    return outputs, pipeline.snapshot(0, "pump")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "arrival"), list(zip([*MACHINE_KINDS] * 2, cycle(ARRIVALS))))
def test_results_do_not_depend_on_steady_runs(healthy, kind, arrival):
    plant_keys, get_fields = MACHINE_KINDS[kind]
    catalog = Catalog.from_plant(build_plant(plant_keys))
    catalog.set_plant(START + DAY, build_plant(f"{plant_keys}\nsensitivity = 'high'"))
    seed = f"{kind} {arrival}"
    entries = list(generate_entries(healthy, get_fields, seed, 800, ARRIVALS[arrival], 0.03))

    expected, expected_snapshot = score_entries(catalog, entries, 1, restarts=True)
    for batch_size in (1, 300):
        actual, snapshot = score_entries(catalog, entries, batch_size, restarts=False)
        for name, items in expected.items():
            if batch_size == 1 or not name.endswith("statuses"):  # a batch has only the newest
                assert actual[name] == items, name
        assert snapshot == expected_snapshot


@pytest.mark.slow
@pytest.mark.parametrize(
    ("interval", "arrival"), [(10 * SECOND, "live"), (MINUTE, "recording"), (10 * MINUTE, "live")]
)
def test_reports_of_slow_sensors_do_not_depend_on_steady_runs(healthy, interval, arrival):
    catalog = Catalog.from_plant(build_plant(MACHINE_KINDS["nameplate"][0]))
    arguments = lambda rng: {}, interval, 500, ARRIVALS[arrival], 0.01
    entries = [
        entry
        for index, entry in enumerate(generate_entries(healthy, *arguments, interval=interval))
        if entry.record.sensor == "de" or not 800 < index < 850  # the other one falls silent
    ]
    expected = score_entries(catalog, entries, 1, restarts=True)
    assert score_entries(catalog, entries, 1, restarts=False) == expected
    actual, snapshot = score_entries(catalog, entries, 300, restarts=False)
    assert (actual["machines"], snapshot) == (expected[0]["machines"], expected[1])


@pytest.mark.slow
@pytest.mark.parametrize("disturbance_probability", [0, 0.02])
def test_continuous_sensor_samples_its_components_in_any_batch(healthy, disturbance_probability):
    catalog = Catalog.from_plant(build_plant(MACHINE_KINDS["nameplate"][0]))
    arguments = lambda rng: {}, 3, 800, ARRIVALS["live"], disturbance_probability
    entries = list(generate_entries(healthy, *arguments, interval=SECOND // 4))
    expected, expected_snapshot = score_entries(catalog, entries, 1, restarts=True)
    for batch_size in (7, 300):
        actual, snapshot = score_entries(catalog, entries, batch_size, restarts=False)
        assert (actual["rows"], snapshot) == (expected["rows"], expected_snapshot)
    rows = [row for row in expected["rows"] if row.sensor == "nde" and row.condition == "ok"]
    assert np.mean([bool(row.indicators) for row in rows]) == pytest.approx(1 / 8, abs=0.02)


@pytest.mark.slow
def test_baseline_that_is_still_refitted_does_not_depend_on_steady_runs(healthy):
    catalog, policy = Catalog.from_plant(), replace(POLICY, settling_time=45 * MINUTE)
    entries = generate_entries(healthy, lambda rng: {}, 2, 3000, ARRIVALS["live"])
    entries = [entry for entry in entries if entry.record.sensor == "de"]
    expected, expected_snapshot = score_entries(catalog, entries, 1, restarts=True, policy=policy)
    actual, snapshot = score_entries(catalog, entries, 300, restarts=False, policy=policy)
    assert len({row.model for row in expected["rows"]} - {None}) == 3  # scoring, doubled, settled
    assert (actual["rows"], snapshot) == (expected["rows"], expected_snapshot)


def test_plant_file_that_is_applied_during_a_steady_run_takes_effect(healthy):
    catalog = Catalog.from_plant(build_plant(""))
    pipeline = Pipeline(catalog)
    entries = list(generate_entries(healthy, lambda rng: {}, 0, 110, ARRIVALS["live"]))
    assert pipeline.process(entries[:200]).rows[-1].iso_zone is None
    catalog.set_plant(entries[200].appended, build_plant("limits = { rms_watch = 0.01 }"))
    assert pipeline.process(entries[200:202]).rows[-1].severity >= 0.5


# In windows this short, the search within a speed range often fails, which changes the row's note.
@pytest.mark.parametrize(
    ("kind", "arrival", "interval"),
    [
        *product(sorted(MACHINE_KINDS.keys() - {"speed range"}), ["live", "backlog"], [SECOND]),
        ("no speed", "live", 10 * SECOND),
        ("no speed", "recording", MINUTE),
    ],
)
def test_healthy_chunk_makes_under_25_calls_in_the_pipeline(healthy, kind, arrival, interval):
    plant_keys, get_fields = MACHINE_KINDS[kind]
    entries = list(generate_entries(healthy, get_fields, 1, 400, ARRIVALS[arrival], 0, interval))
    pipeline, filenames = Pipeline(Catalog.from_plant(build_plant(plant_keys))), []
    pipeline.process(entries[:300])

    def record_call(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PIPELINE_DIRECTORY):
            filenames.append(frame.f_code.co_filename)

    sys.setprofile(record_call)
    try:
        rows = pipeline.process(entries[300:]).rows
    finally:
        sys.setprofile(None)
    assert {row.condition for row in rows} == {"ok"}
    assert 0 < len(filenames) / len(rows) < 25
