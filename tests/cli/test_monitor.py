"""`judder monitor` and `judder train health`."""

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from judder.simulation import RotatingMachine, Sampling
from tests.support.inputs.large_files import simulate_windows, write_large_csv, write_large_npy
from tests.support.inputs.recording_files import format_rows, write_text
from tests.support.process_cost import measure_process_costs

RATE = 10_000
INPUT_OPTIONS = ("--rate", RATE, "--unit", "g")


@pytest.fixture(scope="module")
def healthy():
    """80 windows of 4096 samples."""
    return RotatingMachine("pump", sampling=Sampling(every=None)).windows(80)


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_machine_with_added_noise_ends_in_alarm(judder, tmp_path, healthy):
    noisy = healthy + np.random.default_rng(0).normal(0, 1, healthy.shape)
    np.save(tmp_path / "pump.npy", np.concatenate([healthy, noisy[:30]]))
    options = ("--every", "10m", "--start", "2025-01-01", "--baseline", 50, "--out", "rows.csv")
    output = judder("monitor", "pump.npy", *INPUT_OPTIONS, *options).stdout
    rows = read_rows(tmp_path / "rows.csv")
    assert [row["state"] for row in rows] == ["learning"] * 50 + ["running"] * 60
    assert (rows[1]["time"], rows[1]["md"]) == ("2025-01-01T00:10:00Z", "")
    assert (rows[79]["condition"], rows[-1]["condition"]) == ("ok", "alarm")
    assert re.search(r"pump +alarm +2025-01-01 1\d:\d0:00 +\S", output)


def test_short_recording_prints_its_levels_and_how_to_get_a_score(judder, tmp_path, healthy):
    np.save(tmp_path / "pump.npy", healthy[:3].ravel())
    output = judder("monitor", "pump.npy", *INPUT_OPTIONS).stdout
    assert f"{healthy[2].std():.3g} g" in output
    assert "judder train health" in output
    assert "judder compare" in output


def test_suggested_baseline_gives_a_score(judder, tmp_path, healthy):
    np.save(tmp_path / "pump.npy", healthy.ravel())
    assert "--baseline 40," in judder("monitor", "pump.npy", *INPUT_OPTIONS).stdout
    assert "normal" in judder("monitor", "pump.npy", *INPUT_OPTIONS, "--baseline", 40).stdout


def test_note_suggests_start_if_the_file_has_no_timestamps(judder, tmp_path, healthy):
    np.save(tmp_path / "pump.npy", healthy[0])
    command = ("monitor", "pump.npy", *INPUT_OPTIONS, "--out", "rows.csv")
    assert "--start" in judder(*command).stdout
    assert "--start" not in judder(*command, "--start", "2025-01-01").stdout


def test_trained_model_scores_every_machine_at_the_models_window_length(judder, tmp_path, healthy):
    np.save(tmp_path / "good.npy", healthy[:60].ravel())
    np.save(tmp_path / "a.npy", healthy[60:].ravel())
    write_text(tmp_path / "b.csv", ["de", *format_rows(healthy[60:64].ravel())])
    training_output = judder(
        "train", "health", "good.npy", *INPUT_OPTIONS, "--window", 2048, "--out", "m"
    ).stdout
    judder("monitor", "a.npy", "b.csv", *INPUT_OPTIONS, "--model", "m", "--out", "rows.csv")
    rows = read_rows(tmp_path / "rows.csv")
    assert [row["machine"] for row in rows].count("b") == 8
    assert {row["model"] for row in rows} == {training_output.split()[-1]}
    failure = judder("monitor", "a.npy", "--rate", 12_000, "--unit", "g", "--model", "m", status=2)
    assert re.search("10,000 Hz.*12,000 Hz", failure.stderr)


def test_incompatible_diagnosis_model_is_rejected_with_its_cause(judder, tmp_path, healthy):
    for name, windows in (("normal", healthy[:20]), ("loud", healthy[20:40] * 9)):
        (tmp_path / "classes" / name).mkdir(parents=True)
        np.save(tmp_path / "classes" / name / "a.npy", windows.ravel())
    judder("train", "diagnosis", "classes", *INPUT_OPTIONS, "--method", "spectrum", "--out", "m")
    command = ("monitor", "classes/loud/a.npy", "--model", "m")
    assert "diagnosed loud" in judder(*command, *INPUT_OPTIONS).stdout
    assert re.search("rate.*10,000.*20,000", judder(*command, "--rate", 20_000, status=2).stderr)
    short = judder(*command, *INPUT_OPTIONS, "--window", 1024, status=2)
    assert re.search("window.*4,096.*1,024", short.stderr)


def test_training_on_too_few_windows_fails_and_suggests_a_shorter_window(judder, tmp_path, healthy):
    np.save(tmp_path / "good.npy", healthy[:29].ravel())
    failure = judder("train", "health", "good.npy", *INPUT_OPTIONS, "--out", "m", status=2).stderr
    assert re.search("at least 30.*29.*--window", failure)
    assert not (tmp_path / "m").exists()


def test_model_from_kafka_is_trained_on_the_time_range(judder, site):
    chunks = list(RotatingMachine("pump").chunks(60 * 600 * 10**9))
    site.publish(chunks)
    times = [np.datetime_as_string(np.datetime64(chunks[number].time, "ns")) for number in (10, 49)]
    command = ("train", "health", "--from", times[0], "--to", times[1], "--out", "m")
    assert "40 × 4,096" in judder(*command, "--machine", "pump", env=site.env).stdout
    assert "'fan'" in judder(*command, "--machine", "fan", env=site.env, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["none.npy"], "none.npy"),
        (["a.npy", "--rate", RATE, "--out", "a.npy"], "overwrite a.npy"),
        (["a.npy", "--rate", RATE, "--out", "no/rows.csv"], "directory no "),
        (["a.npy", "--rate", RATE, "--model", "a.npy"], "judder train"),
        (["a.npy", "--rate", RATE, "--every", "10"], "--every: "),
        (["a.npy", "--out", "rows.csv"], "--rate"),
    ],
)
def test_invalid_arguments_are_reported_and_modify_no_file(
    judder, tmp_path, healthy, arguments, cause
):
    np.save(tmp_path / "a.npy", healthy[0])
    (tmp_path / "rows.csv").write_text("earlier")
    assert cause in judder("monitor", *arguments, status=2).stderr
    assert np.array_equal(np.load(tmp_path / "a.npy"), healthy[0])
    assert (tmp_path / "rows.csv").read_text() == "earlier"


@pytest.mark.slow
def test_memory_does_not_grow_with_the_recording(tmp_path):
    windows = simulate_windows()
    small, large = (
        write_large_npy(tmp_path / f"{number}.npy", windows, number) for number in (2000, 20_000)
    )
    short, long = (
        write_large_csv(tmp_path / f"{number}.csv", windows, number)
        for number in (1_200_000, 4_800_000)
    )
    files = [small, large, short, long]
    peaks = [
        cost.peak_megabytes
        for cost in measure_process_costs(
            *(["-m", "judder", "monitor", path, "--rate", 25_600] for path in files), rounds=1
        )
    ]
    for path in files:
        path.unlink()
    assert peaks[1] < peaks[0] + 60
    assert peaks[3] < peaks[2] + 60


def test_help_loads_no_numerics():
    code = (
        "import sys, judder.cli.monitor, judder.cli.train, judder.cli.inspect; print(*sys.modules)"
    )
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_examples_in_the_docs_run(judder, tmp_path, healthy):
    time = np.arange(healthy[:60].size) / RATE
    write_text(tmp_path / "pump.csv", ["Time (s),de (g)", *format_rows(time, healthy[:60].ravel())])
    soundfile.write(tmp_path / "today.wav", healthy[60:].ravel() / 10, RATE, "FLOAT")
    page = (Path(__file__).parents[2] / "docs/reference/input-files.md").read_text(encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    output = [judder(*shlex.split(command)[1:]).stdout for command in commands]
    assert re.search(r"today +ok", output[-1])
    assert (tmp_path / "pump.html").exists()
