"""`judder compare` on synthetic, simulated and public recordings."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from judder.analysis.comparison.output import write_comparison_report
from judder.analysis.comparison.recordings import compare_recordings, pair_channels
from judder.errors import InputError
from judder.recordings import InputOptions, Signal
from judder.simulation import Fault, RotatingMachine, Sampling

RATE = 10_000
TIME = np.arange(RATE) / RATE


def make_noise(seed, sample_count=RATE):
    return np.random.default_rng(seed).normal(size=sample_count)


def make_sine(frequency, rms, time=TIME):
    return rms * 2**0.5 * np.sin(2 * np.pi * frequency * time)


@pytest.fixture
def compare(tmp_path):
    """A function that saves two signals and compares the files."""

    def save_and_compare(good, suspect, **options):
        np.save(tmp_path / "good.npy", good)
        np.save(tmp_path / "suspect.npy", suspect)
        options = InputOptions(**{"rate": RATE, "unit": "g"} | options)
        return compare_recordings(tmp_path / "good.npy", tmp_path / "suspect.npy", options)

    return save_and_compare


@pytest.mark.parametrize("load", [0, 20, 40, 60, 80])
def test_broken_gearbox_differs_from_healthy_but_halves_of_one_recording_do_not(
    data, compare, load
):
    healthy, broken = (
        np.load(data / "gearbox" / state / f"load{load:02}.npy")
        for state in ("healthy", "broken-tooth")
    )
    assert compare(healthy, broken, rate=20_000).has_changed
    assert compare(healthy[:20_000], broken[:20_000], rate=20_000).has_changed
    for recording in (healthy, broken):
        assert not compare(*np.array_split(recording, 2), rate=20_000).has_changed


def test_simulated_broken_tooth_differs_from_healthy_but_halves_of_one_recording_do_not(compare):
    sampling = Sampling(window=4 * RATE)
    healthy, broken = (
        RotatingMachine(teeth=23, sampling=sampling, faults=faults).windows(1)[0]
        for faults in ((), (Fault("gear_tooth"),))
    )
    assert compare(healthy, broken).has_changed
    for recording in (healthy, broken):
        assert not compare(*np.array_split(recording, 2)).has_changed


def test_waveform_chart_shows_the_excerpt_with_the_median_level(compare, tmp_path):
    signal = make_noise(0, 3 * RATE // 2) * np.repeat([0.01, 2, 1], RATE // 2)
    write_comparison_report(tmp_path / "page.html", compare(signal, signal))
    assert "typical level, from 1 s." in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("sample_count", [800, 2000, 10_000])
def test_velocity_includes_the_shaft_tone_of_a_short_recording(compare, sample_count):
    signal = (make_sine(50, 0.2) + make_noise(0) / 100)[:sample_count]
    velocity = compare(signal, signal).channels[0].level_rows[-1]
    assert float(velocity.good.removesuffix(" mm/s")) == pytest.approx(6.24, rel=0.1)


@pytest.mark.parametrize("sample_count", [256, 1000, 10_000])
def test_noise_does_not_differ_from_noise(compare, sample_count):
    assert not any(
        compare(make_noise(seed, sample_count), make_noise(seed + 99, sample_count)).has_changed
        for seed in range(30)
    )


def test_new_tone_is_reported_with_its_order_and_level(compare):
    (channel,) = compare(make_noise(0), make_noise(1) + make_sine(107, 0.7), rpm=3000).channels
    row = channel.tone_rows[0]
    assert (row.name, row.is_significant) == ("107 Hz (2.14×)", True)
    assert float(row.suspect.removesuffix(" g")) == pytest.approx(0.7, rel=0.1)


@pytest.mark.parametrize("gain", [0.5, 2])
def test_increase_and_decrease_are_both_significant(compare, gain):
    comparison = compare(make_noise(0), gain * make_noise(1))
    assert f"RMS {'up' if gain > 1 else 'down'} 6 dB" in comparison.findings[0]


def test_tone_that_drifts_with_the_speed_is_not_a_change(compare):
    assert not compare(
        make_noise(0) + make_sine(2000, 3), make_noise(1) + make_sine(2015, 3)
    ).has_changed


def test_tone_that_drifts_across_a_band_edge_is_not_a_change(compare):
    assert not compare(
        make_noise(0) + make_sine(2228, 3), make_noise(1) + make_sine(2248, 3)
    ).has_changed


def test_recordings_at_different_rates_are_compared_in_their_common_frequency_range(tmp_path):
    for name, rate, hum in (("good", 8000, 0), ("same", 44_100, 0), ("hums", 44_100, 1)):
        time = np.arange(2 * rate) / rate
        signal = make_noise(rate, len(time)) * (rate / 8000) ** 0.5 + make_sine(300, hum, time)
        np.savez(tmp_path / name, signal=signal, rate=rate)
    same, hums = (
        compare_recordings(tmp_path / "good.npz", tmp_path / f"{name}.npz", InputOptions())
        for name in ("same", "hums")
    )
    assert not same.has_changed
    assert "the line at 300 Hz up" in hums.findings[0]
    assert "sample rates differ" in " ".join(same.notes)


def test_only_the_changed_channel_is_reported(compare):
    comparison = compare([make_noise(0), make_noise(1)], [make_noise(2), 3 * make_noise(3)])
    assert [finding.split(":")[0] for finding in comparison.findings] == [
        comparison.channels[1].name
    ]


def test_constant_signal_is_an_error(compare):
    with pytest.raises(InputError, match=r"flat line in suspect\.npy"):
        compare(make_noise(0), np.full(RATE, 0.1))


def test_channels_pair_by_name_and_require_compatible_units():
    def make_signals(names, unit="g"):
        return [Signal(name, make_noise(0), RATE, unit, None) for name in names]

    pairs, [note] = pair_channels(make_signals("xyz"), make_signals("yx"))
    assert [(good.name, suspect.name) for good, suspect in pairs] == [("x", "x"), ("y", "y")]
    assert note.endswith(": z.")
    with pytest.raises(InputError, match=r"x, y.* has a"):
        pair_channels(make_signals("xy"), make_signals("a"))
    with pytest.raises(InputError, match="g and mm/s"):
        pair_channels(make_signals("x"), make_signals("x", "mm/s"))


def test_documented_commands_run(judder, tmp_path):
    worn = RotatingMachine("pump", seed=0, faults=(Fault("outer_race"),))
    for name, machine in (("good", RotatingMachine("pump")), ("suspect", worn)):
        np.save(tmp_path / name, machine.windows(3).ravel())
    page = (Path(__file__).parents[2] / "docs/reference/command-output.md").read_text(
        encoding="utf-8"
    )
    commands = re.findall(
        r"^judder (.*)", "".join(re.findall(r"```sh\n(.*?)```", page, re.S)), re.M
    )
    output = [judder(*shlex.split(command)).stdout for command in commands][-1]
    assert "Clear change." in output
    assert "mounting" in output
    assert 'class="key reference">good' in (tmp_path / "compare.html").read_text(encoding="utf-8")
    assert "Envelope spectrum" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_channel_name_is_not_interpreted_as_markup(judder, tmp_path):
    name = "[bold]<i>:smile:"
    np.save(tmp_path / "a", make_noise(0))
    arguments = "a.npy", "a.npy", "--rate", RATE, "--sensor", name, "--report", "a.html"
    output = judder("compare", *arguments).stdout
    assert name in output
    assert "No clear change." in output
    assert "<i>" not in (tmp_path / "a.html").read_text(encoding="utf-8")
