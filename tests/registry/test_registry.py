"""The registry on a real broker."""

import random
import time

import msgspec
import pytest

from judder.errors import InputError, RecordError
from judder.pipeline.training import train_health
from judder.records.model_file import ModelFile, encode_model
from judder.records.registry_entry import (
    Activation,
    StoredModel,
    StoredPlant,
    encode_registry_entry,
)
from judder.records.results import LearnedBaseline
from judder.records.times import HOUR, MILLISECOND, MINUTE
from judder.registry import activations
from judder.registry.listing import list_models
from judder.registry.topic import Registry
from judder.registry.view import ACTIVATION_DELAY
from judder.simulation import RotatingMachine, Sampling


@pytest.fixture(scope="module")
def models():
    sampling = Sampling(every=MINUTE, window=1024)
    return [
        train_health(RotatingMachine("m", index, sampling=sampling).chunks(HOUR))
        for index in range(3)
    ]


@pytest.fixture
def registry(site):
    with Registry(site.settings) as registry:
        yield registry


def get_active_ids(registry, machine="m", appended=None):
    return [model.id for model in registry.catalog.get_config(machine, appended).health_models]


def append_entries(site, *entries):
    """Append entries without validation or delay, and return the last one's append time."""
    values = [
        entry if isinstance(entry, bytes) else encode_registry_entry(entry) for entry in entries
    ]
    records = [{"key": random.randbytes(8), "value": value, "partition": 0} for value in values]
    return site.send(records, "models")[-1].timestamp * MILLISECOND


def build_activation_entries(model, scope="machine", name="m"):
    stored = StoredModel(encode_model(model), "test")
    return stored, Activation(scope, name, model.slot, model.id, "activate", "test")


def test_entry_applies_from_the_activation_delay_after_its_append_time(site, registry, models):
    appended = append_entries(site, *build_activation_entries(models[0]))
    registry.refresh()
    assert get_active_ids(registry, appended=appended + ACTIVATION_DELAY - 1) == []
    assert get_active_ids(registry, appended=appended + ACTIVATION_DELAY) == [models[0].id]


def test_chunk_sent_after_publishing_gets_the_model_regardless_of_the_local_clock(
    site, registry, models, monkeypatch
):
    def append_chunk():
        return site.send([{"key": b"m", "value": b""}])[0].timestamp * MILLISECOND

    with Registry(site.settings) as worker:
        before = append_chunk()
        worker.refresh_until(before)
        activations.publish_model(registry, models[0], "machine", "m")
        after = append_chunk()
        monkeypatch.setattr(time, "time_ns", lambda: after + 24 * HOUR)
        worker.refresh_until(after)
        assert (
            get_active_ids(worker, appended=before),
            get_active_ids(worker, appended=after),
        ) == (
            [],
            [models[0].id],
        )
        monkeypatch.setattr(
            worker, "refresh", lambda: pytest.fail("the view was already complete for that time")
        )
        worker.refresh_until(after)


def test_each_rollback_undoes_one_activation_and_all_keys_differ(site, registry, models):
    first, second, _ = models
    append_entries(site, *build_activation_entries(first), *build_activation_entries(second))
    registry.refresh()
    assert not activations.publish_model(registry, second, "machine", "m")
    assert activations.roll_back_model(registry, "machine", "m") == (second.id, first.id)
    assert get_active_ids(registry) == [first.id]
    assert activations.roll_back_model(registry, "machine", "m") == (first.id, None)
    assert get_active_ids(registry) == []
    with pytest.raises(InputError, match="machine 'm'"):
        activations.roll_back_model(registry, "machine", "m")
    keys = [record.key for record in site.read("models")]
    assert len(set(keys)) == len(keys) == 6


def test_machine_model_precedes_type_model(site, registry, models):
    plant = StoredPlant.from_text(
        "[types.t]\n[machines.m]\ntype='t'\n[machines.n]\ntype='t'", "test"
    )
    append_entries(
        site,
        plant,
        *build_activation_entries(models[0]),
        *build_activation_entries(models[1], "type", "t"),
    )
    registry.refresh()
    assert get_active_ids(registry) == [models[0].id, models[1].id]
    assert (get_active_ids(registry, "n"), get_active_ids(registry, "other")) == (
        [models[1].id],
        [],
    )


def test_invalid_entries_are_reported_and_the_last_valid_ones_stay_active(site, registry, models):
    valid, other, _ = models
    empty_model = ModelFile.build("health", valid.settings, {}, {})
    conflicting_model = msgspec.structs.replace(other, id=valid.id)
    append_entries(
        site,
        *build_activation_entries(valid),
        StoredPlant.from_text("[defaults]\nsite='north'", "test"),
    )
    append_entries(
        site,
        b"\xc1",
        msgspec.msgpack.encode({"v": 2, "entry": "activation"}),
        StoredModel(encode_model(other)[:-9], "test"),
        build_activation_entries(other)[1],
        *build_activation_entries(empty_model),
        build_activation_entries(conflicting_model)[0],
        StoredPlant(b"not zlib", "test"),
        StoredPlant.from_text("[defaults]\nsiet='south'", "test"),
    )
    registry.refresh()
    config = registry.catalog.get_config("m", None)
    assert (config.health_models, config.settings.site) == ((valid,), "north")
    assert len(registry.problems) == 9
    assert "Upgrade" in registry.problems[1]
    with pytest.raises(RecordError):
        activations.publish_model(registry, empty_model, "machine", "m")
    with pytest.raises(InputError, match=valid.id):
        activations.publish_model(registry, conflicting_model, "machine", "m")


def test_learned_baselines_are_listed_once_and_not_activated(site, registry, models):
    learned = [
        LearnedBaseline(
            f"m/{index}", msgspec.structs.replace(models[0], id=f"{index:04}-learned"), 1, index
        )
        for index in range(2000)
    ]
    registry.store_baselines(learned)
    registry.store_baselines(learned[:5])
    with Registry(site.settings) as reopened:
        assert get_active_ids(reopened, "m/7") == []
        latest, omitted_count = list_models(reopened, max_baselines=2)
        assert ([model["learned_by"] for model in latest], omitted_count) == (
            ["m/1998", "m/1999"],
            1998,
        )
        assert [
            (baseline.model, baseline.offset) for baseline in reopened.read_baselines("m/7")
        ] == [(learned[7].model, 7)]
        assert activations.find_model(reopened, learned[7].model.id[:9]).machine == "m/7"
        assert not reopened.problems
    assert {record.partition for record in site.read("models")} == {1}


def test_plant_of_ten_thousand_machines_fits_in_a_record(site, registry):
    uniform = random.Random(0).uniform
    text = "".join(
        f'[machines."{index * 7919 % 99991}-Pumpe"]\nsite = "s{index % 9}"\n'
        f'line = "l{index % 311}"\n'
        f"rpm = {uniform(700, 3600):.0f}\nbearings = [{{ rollers = 9, "
        f"roller_diameter = {uniform(5, 20):.2f}, pitch_diameter = {uniform(30, 200):.2f} }}]\n"
        for index in range(10_000)
    )
    plant = activations.apply_plant(registry, text)
    assert len(plant.machines) == 10_000
    assert activations.apply_plant(registry, text) is None
    with Registry(site.settings) as worker:
        assert worker.catalog.get_config("7919-Pumpe", None).settings.line == "l1"


def test_plant_too_large_for_a_record_is_rejected(site, registry):
    noise = "".join(f"# {random.Random(index).randbytes(50).hex()}\n" for index in range(20_000))
    with pytest.raises(RecordError, match="900,000"):
        activations.apply_plant(registry, noise)
    assert not site.read("models")
