import numpy as np
import pytest

from judder.errors import InputError
from judder.pipeline.baseline.files import describe_baselines
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.training import train_health
from judder.records.chunk import LogEntry
from judder.records.machine_settings import MachineSettings
from judder.records.model_file import decode_model, encode_model
from judder.records.plant import Plant
from tests.support.inputs.signals import amplify_band
from tests.support.pipeline_driver import get_column, list_transitions, make_chunks, run_pipeline


def test_trained_model_matches_online_baseline(healthy):
    chunks = make_chunks(healthy[:200])
    model = decode_model(encode_model(train_health(chunks[:150])))
    rows = run_pipeline(chunks[150:], models=[model]).rows
    assert list(get_column(rows, "md")) == list(get_column(run_pipeline(chunks).rows[150:], "md"))
    assert set(get_column(rows, "model")) == {model.id}


def test_rejects_too_few_running_windows(healthy, noise):
    with pytest.raises(InputError, match=r"at least 30 .* there are 29 \(besides 40 idle\)"):
        train_health(make_chunks(np.vstack([healthy[:29], noise(40, 0.002)])))


def test_default_sensor_model_applies_to_any_sensor_and_named_model_to_one(healthy):
    other_chunks = make_chunks(healthy[100:110], sensor="other")
    for sensor, state in (("sensor", "running"), ("drive end", "learning")):
        model = train_health(make_chunks(healthy[:100], sensor=sensor))
        assert list_transitions(run_pipeline(other_chunks, models=[model]).rows, "state") == [state]


def test_model_with_other_sample_rate_is_skipped_with_note(healthy):
    model = train_health(make_chunks(healthy[:100]))
    (row,) = run_pipeline(make_chunks(healthy[:1], rate=12_000), models=[model]).rows
    assert row.md is None
    assert "10,000 Hz" in row.note and "12,000 Hz" in row.note


def test_faulty_windows_select_features(healthy):
    faulty = make_chunks(amplify_band(healthy[200:230], 600, 900, 12))
    model = train_health(make_chunks(healthy[:100]), faulty)
    assert 0 < len(describe_baselines(model)[0]["features"]) < 8
    assert "normal" not in get_column(run_pipeline(faulty, models=[model]).rows, "stage")
    with pytest.raises(InputError, match="no faulty window"):
        train_health(make_chunks(healthy[:100]), make_chunks(healthy[:5], rate=5_000))


def test_machine_model_overrides_type_model_from_activation_time(healthy):
    type_model, machine_model = (train_health(make_chunks(healthy[i : i + 50])) for i in (0, 50))
    catalog, start = Catalog(), make_chunks(healthy[:1])[0].time
    catalog.set_plant(0, Plant(MachineSettings(type="pump")))
    catalog.activate(start + 1, "type", "pump", "health", type_model)
    catalog.activate(start + 2, "machine", "pump", "health", machine_model)
    catalog.activate(start + 3, "machine", "pump", "health", None)
    entries = [LogEntry(chunk, start + i) for i, chunk in enumerate(make_chunks(healthy[:4]))]
    results = Pipeline(catalog).process(entries)
    assert list(get_column(results.rows, "model")) == [
        None,
        type_model.id,
        machine_model.id,
        type_model.id,
    ]
    assert [annotation.kind for annotation in results.annotations] == ["model"] * 3
