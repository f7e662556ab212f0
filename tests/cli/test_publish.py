import time

import numpy as np
import pytest

from judder.pipeline.training import train_health
from judder.recordings import InputOptions, read_chunks
from judder.records.registry_entry import StoredPlant
from judder.records.times import SECOND, format_time
from judder.records.wire import encode_record
from judder.registry.activations import publish_model
from judder.registry.topic import Registry
from tests.support.chunk_topic import read_records


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "pump.npy"
    np.save(path, np.random.default_rng(0).normal(size=(2, 40_000)))
    return path


def test_publishes_the_chunks_that_monitor_scores(judder, site, recording):
    result = judder("publish", recording, "--rate", 10_000, "--unit", "g", env=site.env)
    expected = read_chunks([recording], InputOptions(rate=10_000.0, unit="g"))
    assert [record.value for record in site.read("chunks")] == list(map(encode_record, expected))
    assert "Published 18 chunks of pump" in result.stdout


def test_default_window_follows_the_plant_file_and_model_in_the_registry(judder, site, recording):
    def publish_and_get_lengths(machine):
        judder("publish", recording, "--rate", 10_000, "--machine", machine, env=site.env)
        return {chunk.length for chunk in read_records(site) if chunk.machine == machine}

    model = train_health(read_chunks([recording], InputOptions(rate=10_000.0, window=1000)))
    with Registry(site.settings) as registry:
        registry.append(StoredPlant.from_text("[machines.slow]\nrpm = 900", "test"))
        publish_model(registry, model, "machine", "trained")
    assert (publish_and_get_lengths("slow"), publish_and_get_lengths("trained")) == (
        {16_384},
        {1000},
    )


def test_recording_that_ends_in_the_future_sends_nothing(judder, site, recording):
    now = format_time(time.time_ns())
    result = judder("publish", recording, "--rate", 10, "--start", now, env=site.env, status=2)
    assert "in the future" in result.stderr
    assert "--start" in result.stderr
    assert site.read("chunks") == []


def test_realtime_sends_no_window_before_its_end_time(judder, site, recording):
    started = time.time_ns()
    options = ("--rate", 20_000, "--window", 10_000, "--channel", 1, "--realtime")
    judder("publish", recording, *options, env=site.env)
    times = np.array([chunk.time for chunk in read_records(site)])
    assert list(np.diff(times)) == [SECOND // 2] * 3
    assert times[0] + SECOND // 2 > started
    appended = np.array([(record.timestamp + 1) * 10**6 for record in site.read("chunks")])
    assert (appended >= times + SECOND // 2).all()
