import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records import limits
from judder.records.chunk import Event, LogEntry
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import (
    START,
    Duty,
    Fault,
    MillingMachine,
    RotatingMachine,
    Sampling,
    merge_by_time,
)
from tests.support.pipeline_driver import (
    create_pipeline,
    feed_records,
    get_column,
    make_chunks,
    run_pipeline,
)


@pytest.fixture(scope="module")
def catalog_and_records():
    pump = RotatingMachine(
        sampling=Sampling(every=MINUTE, sensors=("x", "y"), window=4001),
        duty=Duty(stops=((HOUR, 1.2 * HOUR),)),
        faults=(Fault("outer_race", begins=3 * HOUR, grows=HOUR),),
    )
    mill = MillingMachine(tools=(("T1", 14),))
    events = [
        Event("pump", START + 4 * HOUR + 1, "ack"),
        Event("pump", START + 5 * HOUR, "relearn"),
    ]
    records = list(merge_by_time(pump.chunks(6 * HOUR), mill.records(18), events))
    machines = {"pump": replace(pump.settings, iso_class="small"), "mill": mill.settings}
    return Catalog.from_plant(Plant(machines=machines)), records


@settings(max_examples=6)
@given(batch_size=st.integers(1, 90), restart_every=st.integers(1, 200))
def test_results_are_invariant_to_batching_and_restarts(
    catalog_and_records, batch_size, restart_every
):
    catalog, records = catalog_and_records
    expected = feed_records(Pipeline(catalog), records, batch_size=len(records))
    assert expected.alarms and expected.learned
    pipeline, partial_results = Pipeline(catalog), []
    for start in range(0, len(records), restart_every):
        partial_results.append(
            feed_records(pipeline, records[start : start + restart_every], batch_size)
        )
        snapshots = {name: pipeline.snapshot(0, name) for name in ("pump", "mill")}
        pipeline = Pipeline(catalog)
        for name, data in snapshots.items():
            if data:
                pipeline.restore(0, name, data)
    for name in ("rows", "machines", "alarms", "annotations", "spectra", "learned"):
        assert [item for partial in partial_results for item in getattr(partial, name)] == getattr(
            expected, name
        )


def test_multi_machine_batch_matches_sequential_processing():
    windows = list(RotatingMachine(sampling=Sampling(every=4 * HOUR, window=512)).chunks(80 * HOUR))
    names = [f"pump-{number}" for number in range(70)]
    records = [
        replace(chunk, machine=name, scale=1.0 + number * (chunk_index > 15))
        for chunk_index, chunk in enumerate(windows)
        for number, name in enumerate(names)
    ]
    records.insert(-20, Event("pump-45", windows[-1].time + 1, "ack"))
    records.insert(-40, replace(windows[3], machine="pump-29"))

    batched, sequential = (
        feed_records(create_pipeline(), records, batch_size) for batch_size in (len(records), 1)
    )

    assert {row.condition for row in batched.rows[-70:]} >= {"ok", "alarm"}
    assert batched.late_rows and "acknowledged" in [alarm.change for alarm in batched.alarms]
    assert batched == sequential


def test_duplicate_is_dropped_and_late_chunk_does_not_change_state(healthy):
    chunks = make_chunks(healthy[:200])
    late = replace(chunks[160], scale=30.0)
    results = run_pipeline([*chunks[:180], chunks[179], *[late] * 9, *chunks[180:]])
    assert results.rows == run_pipeline(chunks).rows
    assert (results.duplicate_count, len(results.late_rows)) == (1, 9)
    assert results.late_rows[0].md is not None


def test_future_chunk_is_rejected_without_blocking_others(healthy):
    chunks = make_chunks(healthy[:3])
    chunks[1] = replace(chunks[1], time=START + DAY)
    results = create_pipeline().process([LogEntry(chunk, START + MINUTE) for chunk in chunks])
    assert len(results.rows) == 2
    assert "clock" in results.rejected_entries[0].reason


@pytest.mark.parametrize(
    ("value", "reason"), [(np.nan, "not finite"), (-np.inf, "not finite"), (3e38, "the limit")]
)
def test_invalid_samples_reject_only_their_chunk(healthy, value, reason):
    windows = healthy[:3].copy()
    windows[1, 77] = value
    chunks = make_chunks(windows)
    results = run_pipeline(chunks)
    assert results.rows == run_pipeline(chunks[::2]).rows
    assert reason in results.rejected_entries[0].reason


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_chunk_whose_power_overflows_is_rejected_without_a_warning(healthy):
    results = run_pipeline(make_chunks(healthy[:1] * 1e30))
    assert "the limit" in results.rejected_entries[0].reason


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    rate=st.sampled_from([1.0, 7.0, 250.0, 25_600.0, 1e7]),
    amplitude=st.sampled_from([1e-42, 1e-13, 1e-9, 1.0, 1e11, 1e30]),
    rpm=st.sampled_from([None, 0.0, 1e-300, 1.0, 1500.0, 1e300]),
    unit=st.sampled_from(["g", "in/s", "raw"]),
    kind=st.sampled_from(["rotating", "cutting"]),
    is_sparse=st.booleans(),
)
def test_extreme_chunks_cause_no_crash_or_nan(seed, rate, amplitude, rpm, unit, kind, is_sparse):
    rng = np.random.default_rng(seed)
    windows = rng.normal(0, amplitude, (45, 257)) * rng.choice([1, 1, 1, 1, 30], (45, 1))
    windows *= rng.random(windows.shape) < (0.2 if is_sparse else 1)
    machine_settings = replace(
        RotatingMachine(teeth=20).settings, baseline=30, iso_class="small", kind=kind
    )
    results = run_pipeline(make_chunks(windows, rate, unit=unit, rpm=rpm), machine_settings)
    assert len(results.rows) + len(results.rejected_entries) == 45
    for row in results.rows + results.machines:
        values = [getattr(row, name) for name in row.__struct_fields__]
        assert np.isfinite([number for number in values if isinstance(number, float)]).all()


@pytest.mark.parametrize(
    ("field", "limit", "make_value"),
    [
        ("regime", limits.MAX_REGIMES, str),
        ("sensor", limits.MAX_SENSORS, str),
        ("rate", limits.MAX_BASELINES, lambda index: 10 * 1.02**index),
    ],
)
def test_regime_sensor_and_baseline_cardinality_is_limited(healthy, field, limit, make_value):
    chunks = [
        replace(chunk, **{field: make_value(i)}) for i, chunk in enumerate(make_chunks(healthy))
    ]
    pipeline = create_pipeline()
    results = feed_records(pipeline, chunks)
    assert len(results.rows) == limit
    assert f"{limit} " in results.rejected_entries[0].reason
    assert len(pipeline.snapshot(0, "pump")) < 3_000_000
    later_chunk = replace(chunks[-1], time=START + 40 * DAY)
    assert feed_records(pipeline, [later_chunk]).rows


def test_interval_estimate_ignores_data_gap(healthy):
    chunks = make_chunks(healthy[:20])
    rows = run_pipeline(chunks[:10] + chunks[15:]).rows
    assert list(get_column(rows, "interval")) == [None] + [10.0] * 14


def test_state_is_scoped_to_partition(healthy):
    pipeline = create_pipeline()
    pipeline.process([LogEntry(chunk, partition=3) for chunk in make_chunks(healthy[:2])])
    assert pipeline.snapshot(3, "pump") and not pipeline.snapshot(0, "pump")
    pipeline.drop(3)
    assert pipeline.snapshot(3, "pump") is None


def test_adopted_baseline_gives_identical_scores(healthy):
    chunks = make_chunks(healthy[:200], interval=SECOND)
    live = run_pipeline(chunks, MachineSettings(baseline=100))
    replay = create_pipeline(learn=False)
    replay.adopt(0, "pump", live.learned[0].model)
    rows = feed_records(replay, chunks[150:]).rows
    assert [(row.md, row.model) for row in rows] == [(row.md, row.model) for row in live.rows[150:]]
