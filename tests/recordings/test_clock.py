import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.recordings.clock import read_clock
from judder.recordings.columns import Values
from judder.records.times import SECOND


def read_seconds(seconds):
    return read_clock(Values.from_array(np.asarray(seconds)), SECOND)


@pytest.mark.parametrize("rate", [1024, 1650, 12_000, 25_600, 44_100])
@pytest.mark.parametrize(
    "quantize",
    [
        lambda t: t.round(6),
        lambda t: t.round(4),
        lambda t: np.floor(t * 1000) / 1000,
        lambda t: np.floor(t + 0.4),
        lambda t: t.astype("f4"),
        lambda t: [float(f"{value:.6g}") for value in t + 5],
        lambda t: np.where(np.arange(len(t)) % 100, np.nan, t),
        lambda t: t[np.arange(len(t)) // 32 * 32],
    ],
    ids=["6 decimals", "4 decimals", "ms", "s", "single", "6 digits", "sparse", "packets"],
)
def test_rounded_times_give_the_true_rate_and_no_gap(rate, quantize):
    clock = read_seconds(quantize(np.arange(8 * rate) / rate))
    assert (clock.rate, clock.breaks) == (rate, [])


@given(st.sets(st.integers(1, 9998), min_size=1, max_size=20))
def test_every_lost_sample_is_a_gap(lost):
    retained = np.delete(np.arange(10_000), list(lost))
    clock = read_seconds((retained / 5000).round(6))
    assert clock.rate == 5000
    segments = clock.split_segments(len(retained), 5000)
    assert [item.start for item in segments] == [0, *np.flatnonzero(np.diff(retained) > 1) + 1]
    assert [item.offset for item in segments] == [retained[s.start] * 200_000 for s in segments]


def test_jitter_is_measured_and_does_not_hide_a_long_gap():
    times = np.cumsum(np.random.default_rng(0).uniform(0.2e-3, 1.8e-3, 20_000))
    times[7000:] += 1
    clock = read_seconds(times)
    assert [first for first, _ in clock.breaks] == [7000]
    assert clock.rate == pytest.approx(1000, rel=0.01)
    assert clock.jitter > 0.3


def test_offsets_increase_after_a_clock_reset():
    clock = read_seconds(np.tile(np.arange(1000) / 1000, 3))
    assert [item.offset for item in clock.split_segments(3000, clock.rate)] == [
        0,
        SECOND,
        2 * SECOND,
    ]
