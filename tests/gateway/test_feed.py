from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.errors import RecordError
from judder.gateway import Feed, Gateway, SpoolFull
from judder.records.times import MILLISECOND, MINUTE, SECOND
from tests.support.chunk_topic import read_records

START = 1_700_000_000 * SECOND


def open_feed(rate=1000, window=256, rejected_first_samples=()):
    sent = []

    def send(samples, **fields):
        if samples[0] in rejected_first_samples:
            raise SpoolFull("full")
        sent.append(SimpleNamespace(samples=samples, **fields))

    return Feed("m / s", send, rate, window), sent


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=START)
    monkeypatch.setattr("judder.gateway.feed.time_ns", lambda: clock.now)
    return clock


@given(st.lists(st.integers(0, 900), max_size=12))
def test_windows_do_not_depend_on_the_block_lengths(block_lengths):
    (feed, sent), position, buffer = open_feed(), 0, np.empty(900)
    for length in block_lengths:
        buffer[:length] = np.arange(position, position + length)
        feed.write(buffer[:length], time=START + position * MILLISECOND)
        position += length
    starts = range(0, position - 255, 256)
    assert [window.time for window in sent] == [START + start * MILLISECOND for start in starts]
    assert [list(window.samples) for window in sent] == [
        list(range(start, start + 256)) for start in starts
    ]
    assert feed.dropped == 0


def test_only_the_first_block_needs_a_time_even_if_it_is_old(clock):
    feed, sent = open_feed()
    feed.write(np.zeros(300), time=START - 60 * MINUTE)
    feed.write(np.zeros(300))
    assert [(window.time - START + 60 * MINUTE) // MILLISECOND for window in sent] == [0, 256]


def test_lost_block_is_a_gap_but_jitter_is_not(caplog):
    feed, sent = open_feed()
    for index, jitter in zip([0, 1, 3, 4, 5], [0, 9, 0, -9, 9], strict=True):
        feed.write(np.arange(100) + 100 * index, time=START + (100 * index + jitter) * MILLISECOND)
    assert [(window.time, window.samples[0], window.samples[-1]) for window in sent] == [
        (START + 300 * MILLISECOND, 300, 555)
    ]
    assert feed.dropped == 200
    assert caplog.text.count("jumps") == 1


def test_no_window_spans_a_change_of_regime():
    feed, sent = open_feed()
    feed.write(np.zeros(300), time=START, regime="T1")
    feed.write(np.ones(300), regime="T2", rpm=900)
    assert [(window.regime, window.rpm, window.samples.mean()) for window in sent] == [
        ("T1", None, 0),
        ("T2", 900, 1),
    ]
    assert (sent[1].time, feed.dropped) == (START + 300 * MILLISECOND, 44)


def test_no_window_spans_a_change_of_cut():
    feed, sent = open_feed()
    feed.write(np.zeros(300), time=START, cut="a")
    feed.write(np.ones(300), cut="b")
    assert [(window.cut, window.samples.mean()) for window in sent] == [("a", 0), ("b", 1)]


def test_undated_blocks_are_dated_by_sample_count_and_by_the_clock_after_a_pause(clock):
    feed, sent = open_feed()
    for now in (300, 640, 60_000):
        clock.now = START + now * MILLISECOND
        feed.write(np.zeros(300))
    assert [(window.time - START) // MILLISECOND for window in sent] == [0, 256, 59_700]


def test_times_of_a_fast_converter_do_not_drift_into_the_future(clock):
    feed, sent = open_feed(rate=1, window=256)
    for _ in range(4000):  # 12 days, in which 800 ppm would add up to 14 minutes
        clock.now += round(256 * SECOND / 1.0008)
        feed.write(np.zeros(256, "i2"))
    assert abs(sent[-1].time + 256 * SECOND - clock.now) < 2 * MINUTE
    assert (np.diff([window.time for window in sent]) > 255 * SECOND).all()


def test_rejected_window_raises_and_the_others_are_sent():
    feed, sent = open_feed(rejected_first_samples=[256])
    with pytest.raises(SpoolFull):
        feed.write(np.arange(800), time=START)
    assert [(window.time - START) // MILLISECOND for window in sent] == [0, 512]
    assert feed.dropped == 256


def test_feed_validates_options_when_opened_and_sends_int16_counts(site):
    with Gateway(settings=site.settings) as gateway:
        for invalid_options in ({"window": 100}, {"unit": "G"}, {"rate": 0}, {"scale": 0}):
            with pytest.raises(RecordError):
                gateway.feed("m", "s", **{"rate": 1000} | invalid_options)
        feed = gateway.feed("m", "s", rate=25_600, unit="g", scale=0.001)
        feed.write(np.arange(9000, dtype="i2"), time=START)
    chunks = read_records(site)
    assert [(chunk.time - START, chunk.dtype, chunk.scale) for chunk in chunks] == [
        (0, "i2", 0.001),
        (160 * MILLISECOND, "i2", 0.001),
    ]
    assert b"".join(chunk.samples for chunk in chunks) == np.arange(8192, dtype="<i2").tobytes()


def test_pulses_are_assigned_to_the_windows_of_their_samples():
    feed, sent = open_feed()
    for block in range(3):
        feed.write(np.zeros(200), time=START + 200 * block * MILLISECOND, pulses=[0.05, 0.15])
    assert [np.round(window.pulses, 3).tolist() for window in sent] == [
        [0.05, 0.15, 0.25],
        [0.094, 0.194],
    ]
