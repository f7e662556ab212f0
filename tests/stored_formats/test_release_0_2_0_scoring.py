"""The snapshots and models that release 0.2.0 stored still give its conditions and alarms.

These tests use only the pipeline's `restore`, `process` and `snapshot`, so that they remain valid
when its internals change.
"""

import pytest

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.model_file import read_model
from judder.records.plant import read_plant
from tests.support.release_fixtures import (
    RELEASE_0_2_0,
    assert_has_fields,
    read_expected,
    read_log_entries,
)

SNAPSHOTS = read_expected("snapshots")
MODELS = read_expected("models")
ROW_FIELDS = ("time", "sensor", "state", "condition", "urgent")


def create_pipeline(name, snapshot=None):
    """Create a pipeline for the fixture `name`, and restore its machine from `snapshot`."""
    expected = SNAPSHOTS[name]
    plant = read_plant(RELEASE_0_2_0 / "snapshots/plant.toml")
    models = [read_model(RELEASE_0_2_0 / "models" / file) for file in expected["models"]]
    pipeline = Pipeline(Catalog.from_plant(plant, models))
    if snapshot is not None:
        pipeline.restore(0, expected["machine"], snapshot)
    return pipeline


def read_snapshot(name):
    return (RELEASE_0_2_0 / f"snapshots/{name}.snapshot").read_bytes()


def read_following_entries(name):
    return read_log_entries(f"snapshots/{name}.records.msgpack")


def list_row_values(rows):
    return [tuple(getattr(row, field) for field in ROW_FIELDS) for row in rows]


def list_expected_row_values(name):
    return [tuple(row[field] for field in ROW_FIELDS) for row in SNAPSHOTS[name]["rows"]]


def test_every_snapshot_and_model_is_tested():
    assert {path.stem for path in RELEASE_0_2_0.glob("snapshots/*.snapshot")} == set(SNAPSHOTS)
    assert {path.name for path in RELEASE_0_2_0.glob("models/*.model")} == set(MODELS)


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_snapshot_continues_with_the_same_conditions_and_alarm_changes(name):
    results = create_pipeline(name, read_snapshot(name)).process(read_following_entries(name))
    assert results.rejected_entries == []
    assert list_row_values(results.rows) == list_expected_row_values(name)
    assert_has_fields(results.alarms, SNAPSHOTS[name]["alarms"])
    assert len(results.learned) == len(SNAPSHOTS[name]["learned"])


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_snapshot_continues_the_same_if_it_is_stored_again_before_each_record(name):
    machine, snapshot = SNAPSHOTS[name]["machine"], read_snapshot(name)
    rows, alarms = [], []
    for entry in read_following_entries(name):
        pipeline = create_pipeline(name, create_pipeline(name, snapshot).snapshot(0, machine))
        results = pipeline.process([entry])
        rows += results.rows
        alarms += results.alarms
        snapshot = pipeline.snapshot(0, machine)
    assert list_row_values(rows) == list_expected_row_values(name)
    assert_has_fields(alarms, SNAPSHOTS[name]["alarms"])


# A trained model gives the same conditions with or without a snapshot.
@pytest.mark.parametrize("name", [name for name in SNAPSHOTS if not SNAPSHOTS[name]["models"]])
def test_records_give_other_results_without_their_snapshot(name):
    """This shows that the two tests above would notice a snapshot that is silently discarded."""
    entries = read_following_entries(name)
    restored = create_pipeline(name, read_snapshot(name)).process(entries)
    fresh = create_pipeline(name).process(entries)
    assert list_row_values(fresh.rows) != list_row_values(restored.rows) or [
        change.id for change in fresh.alarms
    ] != [change.id for change in restored.alarms]


@pytest.mark.parametrize("name", MODELS)
def test_model_decodes_and_gives_the_same_scores(name):
    model, expected = read_model(RELEASE_0_2_0 / "models" / name), MODELS[name]
    assert_has_fields(model, expected["fields"])
    if not expected["rows"]:  # a model does not score overall values
        return
    pipeline = Pipeline(Catalog.from_plant(models=[model]), diagnose_all=True)
    rows = pipeline.process(read_log_entries(f"models/{expected['records']}")).rows
    if model.kind == "diagnosis":
        labels, score = ("diagnosis_model", "diagnosis"), "confidence"
    else:
        labels, score = ("model", "state", "condition"), "md"
    assert_has_fields(rows, [{key: row[key] for key in labels} for row in expected["rows"]])
    expected_scores = [row[score] for row in expected["rows"]]
    assert [getattr(row, score) for row in rows] == pytest.approx(expected_scores, rel=1e-4)
