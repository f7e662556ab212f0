"""The waveform archive, through a real worker, Kafka and InfluxDB."""

import time

import numpy as np
import pytest

from judder.pipeline.extract.samples import get_samples
from judder.records.chunk import Chunk, LogEntry
from judder.records.results import SelectedWaveform
from judder.records.times import DAY, HOUR, MINUTE, format_time, parse_time
from judder.services.waveforms import IncompleteSearchError, find_nearest_window
from judder.simulation import START, RotatingMachine, Sampling, merge_by_time
from judder.storage.influx.archive import (
    encode_waveforms,
    expire_archive,
    list_archived_windows,
    read_archived_window,
)
from tests.support.topics import purge_chunk_topic


def archive_chunk(site, chunk, reason="daily", appended=START):
    waveform = SelectedWaveform(chunk, LogEntry(chunk, appended), reason, "ok", chunk.rpm)
    assert site.influx.write(encode_waveforms([waveform])) == []


def test_window_older_than_the_archive_is_found_in_the_chunk_topic(site, monkeypatch):
    chunks = list(RotatingMachine("pump", sampling=Sampling(HOUR, ("de",))).chunks(4 * HOUR))
    site.publish(chunks)
    last = site.read("chunks")[-1]
    entry = LogEntry(chunks[-1], START, last.partition, last.offset)
    assert (
        site.influx.write(encode_waveforms([SelectedWaveform(chunks[-1], entry, "daily", "ok", 0)]))
        == []
    )
    window = find_nearest_window(site.settings, site.influx, "pump", "de", chunks[1].time)
    assert window.time == chunks[1].time

    monkeypatch.setattr("judder.services.waveforms._TOPIC_SEARCH_SECONDS", 0)
    with pytest.raises(IncompleteSearchError, match="timed out") as error:
        find_nearest_window(site.settings, site.influx, "pump", "de", chunks[1].time)
    assert error.value.nearest.time == chunks[-1].time


def test_month_old_window_is_readable_after_the_chunk_topic_is_purged(site, judder, tmp_path):
    start = (time.time_ns() - 33 * DAY) // DAY * DAY
    sampling = Sampling(4 * HOUR, ("de", "nde"), start=start)
    machines = [RotatingMachine(name, sampling=sampling) for name in ("pump", "fan")]
    chunks = list(merge_by_time(*(machine.chunks(32 * DAY) for machine in machines)))
    sent = {(chunk.machine, chunk.sensor, chunk.time): get_samples(chunk) for chunk in chunks}
    site.publish(chunks)
    site.start_worker()
    site.wait_for_rows(len(chunks))
    site.wait_until(lambda: list_archived_windows(site.influx, "pump", "de", start + 31 * DAY))

    # While the chunk topic retains it, the exact window of any row is found.
    for hours in (4, 24 * 20 + 12, 24 * 31 + 20):
        window = find_nearest_window(site.settings, site.influx, "pump", "de", start + hours * HOUR)
        assert np.array_equal(get_samples(window), sent["pump", "de", start + hours * HOUR])

    purge_chunk_topic(site)
    at = start + 2 * DAY
    window = find_nearest_window(site.settings, site.influx, "pump", "de", at + 4 * HOUR)
    original = sent["pump", "de", at]
    assert window.time == at
    assert np.abs(get_samples(window) - original).max() < 1e-4 * np.abs(original).max()

    judder("export", "pump", "--at", format_time(at + MINUTE), "--out", "old", env=site.env)
    (file,) = (tmp_path / "old").glob("*.npz")
    with np.load(file) as saved:
        assert np.array_equal(saved["de"], get_samples(window))
        assert np.allclose(saved["nde"], sent["pump", "nde", at], atol=1e-4)


@pytest.mark.parametrize(
    ("length", "amplitude", "offset"),
    [(256, 1e-9, 0), (200_000, 3, 0), (4096, 0.01, 1), (4096, 1e11, 0), (4096, 0, 0), (999, 1, 9)],
)
def test_any_window_is_restored_within_a_thousandth_of_its_peak(site, length, amplitude, offset):
    samples = (amplitude * np.random.default_rng(length).standard_normal(length) + offset).astype(
        "<f4"
    )
    name = 'a "b", c=d\\e/ü'
    extras = {"rpm": 1480.0, "regime": name, "pulses": (0.01, 0.05), "scale": -2.0}
    chunk = Chunk(name, name, START + 1, 25_600.0, "m/s2", samples.tobytes(), **extras)
    archive_chunk(site, chunk)
    (listed,) = list_archived_windows(site.influx, name)
    restored, sent = read_archived_window(site.influx, name, listed), get_samples(chunk)
    assert (listed.regime, listed.rpm, restored.pulses, restored.time) == (
        name,
        1480,
        (0.01, 0.05),
        START + 1,
    )
    assert np.abs(get_samples(restored) - sent).max() <= 1e-3 * np.abs(sent - sent.mean()).max()


def test_windows_expire_by_arrival_month_except_those_of_baselines(site):
    chunks = list(RotatingMachine().chunks(HOUR))
    archive_chunk(site, chunks[0], "baseline", parse_time("2025-01-31"))
    archive_chunk(site, chunks[1], "change", parse_time("2025-01-31"))
    archive_chunk(site, chunks[2], "daily", parse_time("2025-02-01"))
    assert expire_archive(site.influx, parse_time("2025-01-31T23:00")) == []
    assert expire_archive(site.influx, parse_time("2025-02-20")) == ["2025-01"]
    assert [window.reason for window in list_archived_windows(site.influx, "pump")] == [
        "baseline",
        "daily",
    ]
