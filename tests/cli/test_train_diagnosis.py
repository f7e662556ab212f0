"""`judder train diagnosis`, and its models in `judder monitor`."""

import csv
import os
import re
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import soundfile

from judder.records.model_file import read_model
from judder.records.times import DAY
from judder.simulation import Duty, Fault, OperatingPoint, RotatingMachine, gearbox
from tests.support.accuracy import trained_diagnosis

PAGE = Path(__file__).parents[2] / "docs" / "methods.md"


@pytest.fixture
def gears(tmp_path):
    for name, windows in gearbox.gear_samples(0, 2, 5 * 4096).items():
        (tmp_path / "gears" / name).mkdir(parents=True)
        for number, signal in enumerate(windows):
            np.save(tmp_path / "gears" / name / f"{number}.npy", signal)
    return tmp_path / "gears"


@pytest.fixture
def count_diagnoses(judder, tmp_path):
    """A function that trains on some files, monitors others, and counts (class, diagnosis)."""

    def train_and_monitor(training_files, test_files, rate, *options):
        for file in training_files:
            (tmp_path / "train" / file.parent.name).mkdir(parents=True, exist_ok=True)
            (tmp_path / "train" / file.parent.name / file.name).symlink_to(file)
        judder("train", "diagnosis", "train", "--rate", rate, "--out", "a.model", *options)
        judder("monitor", *test_files, "--rate", rate, "--model", "a.model", "--out", "rows.csv")
        with (tmp_path / "rows.csv").open() as file:
            rows = csv.DictReader(file)
            return Counter((row["machine"].split("/")[0], row["diagnosis"]) for row in rows)

    return train_and_monitor


def compute_accuracy(counts):
    return (
        sum(count for (truth, diagnosis), count in counts.items() if truth == diagnosis)
        / counts.total()
    )


@pytest.mark.parametrize(
    ("load", "method", "min_accuracy"), [(0, "auto", 0.97), (2, "emd-slle", 0.85)]
)
def test_nine_bearing_faults_are_diagnosed_at_an_unseen_load(
    data, count_diagnoses, load, method, min_accuracy
):
    test_files = sorted(data.glob(f"cwru/*/load{load}.npy"))
    counts = count_diagnoses(
        set(data.glob("cwru/*/*.npy")) - set(test_files), test_files, 12_000, "--method", method
    )
    assert counts.total() == 9 * 29
    assert compute_accuracy(counts) >= min_accuracy


@pytest.mark.parametrize(("method", "min_accuracy"), [("auto", 0.97), ("emd-slle", 0.92)])
def test_gear_grades_are_diagnosed_in_held_out_records(data, method, min_accuracy):
    training_set, test_set = trained_diagnosis.load_gear_grades(data / "field" / "gear-grades")
    diagnoser = trained_diagnosis.train_diagnoser(training_set, method, 20_000)
    assert trained_diagnosis.compute_accuracy(diagnoser, test_set) >= min_accuracy


def test_unseen_fault_location_is_unknown(data, count_diagnoses):
    test_files = sorted(data.glob("cwru/inner-*/*.npy"))
    counts = count_diagnoses(
        set(data.glob("cwru/*/*.npy")) - set(test_files), test_files, 12_000, "--method", "emd"
    )
    assert (
        sum(count for (_, diagnosis), count in counts.items() if diagnosis == "unknown")
        >= 0.9 * 9 * 29
    )


def test_broken_tooth_is_diagnosed_at_unseen_loads(data, count_diagnoses):
    training_files, test_files = (
        sorted(data.glob(f"gearbox/*/load[{tens}]0.npy")) for tens in ("048", "26")
    )
    assert compute_accuracy(count_diagnoses(training_files, test_files, 20_000)) >= 0.99


def test_simulated_faults_are_diagnosed_at_an_unseen_load_and_an_unseen_fault_is_unknown(
    count_diagnoses, tmp_path
):
    def write_recording(kind, load):
        duty = Duty(points=(OperatingPoint(load=load),))
        machine = RotatingMachine(duty=duty, faults=(Fault(kind),))
        path = tmp_path / "recorded" / kind / f"load{100 * load:.0f}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        chunks = islice(machine.chunks(since=round(load * DAY)), 15)
        np.save(path, np.concatenate([np.frombuffer(chunk.samples, "<f4") for chunk in chunks]))
        return path

    known = ("outer_race", "unbalance", "looseness")
    training_files = [write_recording(kind, load) for kind in known for load in (0.4, 0.7, 1.0)]
    counts = count_diagnoses(
        training_files, [write_recording(kind, 0.85) for kind in (*known, "misalignment")], 10_000
    )
    assert counts == {("misalignment", "unknown"): 15} | {(kind, kind): 15 for kind in known}


def test_every_method_beats_chance_in_the_papers_experiment():
    scores = trained_diagnosis.run_paper_experiment(seed=0, noise_db=3)
    assert min(scores.values()) > 0.55
    assert scores["auto"] > 0.95


def test_output_compares_the_methods_and_escapes_class_names(judder, gears, tmp_path):
    name = "<i>[bold]x & y"
    (gears / "normal").rename(gears / name)
    (gears / ".ipynb_checkpoints").mkdir()
    os.utime(gears / name / "1.npy", (0, 0))
    options = ["--rate", 10_000, "--method", "emd-pca", "--diagnose-every", "10m"]
    output = judder(
        "train", "diagnosis", gears, *options, "--out", "m", "--report", "r.html"
    ).stdout
    assert re.search(r"windows +spectrum +envelope +emd +emd-pca +emd-slle", output)
    assert re.search(r"1 +2 +3 +unknown", output)
    assert output.count(name) == 2
    assert "have no timestamps" not in output
    settings = read_model(tmp_path / "m").settings
    assert (settings["method"], settings["every"]) == ("emd-pca", 600 * 10**9)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;i&gt;[bold]x &amp; y" in page
    assert name not in page
    assert page.count('<path class="dots"') == 2 * 3
    assert page.count("<b>IMF 8</b>") == 3


def test_each_row_or_file_can_be_one_window(judder, tmp_path):
    samples = gearbox.gear_samples(0, 8, 3000)
    for name in ("normal", "serious-crack"):
        (tmp_path / name).mkdir()
    np.save(tmp_path / "normal" / "rows.npy", samples["normal"])
    for number, window in enumerate(samples["serious-crack"]):
        np.save(tmp_path / "serious-crack" / f"{number}.npy", window)
    options = ["--rate", 10_000, "--every", "1m", "--out", "m", "--report", "r.html"]
    assert "normal: too few recordings" in judder("train", "diagnosis", ".", *options).stdout
    assert read_model(tmp_path / "m").window == 3000


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ({}, "is empty"),
        ({"a": [8000]}, "only one class, 'a'"),
        ({"a": [8000], "b": []}, "b contains no recordings"),
        ({"a": [8000] * 2, "b": [8000]}, "'b' has too few windows: 4"),
        ({"a": [8000] * 2, "b": [8000, 9000]}, r"0.wav has 8,000 Hz, and .*1.wav has 9,000 Hz"),
        ({"a": [8000], "Unknown": [8000]}, "cannot be called 'Unknown'"),
        ({str(count): [8000] for count in range(41)}, "41 classes; the limit is 40"),
    ],
)
def test_invalid_input_is_reported_with_its_cause(judder, tmp_path, rates, message):
    noise = np.random.default_rng(0).normal(0, 0.1, 4 * 4096)
    for name, class_rates in rates.items():
        (tmp_path / name).mkdir()
        for number, rate in enumerate(class_rates):
            soundfile.write(tmp_path / name / f"{number}.wav", noise, rate)
    assert re.search(message, judder("train", "diagnosis", ".", "--out", "m", status=2).stderr)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent", "--out", "m"], "absent"),
        (["gears/normal", "--out", "m"], "has no subdirectories"),
        (["gears", "--out", "m", "--method", "svm"], "'svm'"),
        (["gears", "--out", "m", "--diagnose-every", "often"], "--diagnose-every"),
        (["gears", "--out", "gears/normal/0.npy"], "overwrite"),
    ],
)
def test_invalid_options_are_reported_with_their_cause(judder, gears, arguments, message):
    assert message in judder("train", "diagnosis", *arguments, "--rate", 10_000, status=2).stderr


def test_monitor_rejects_a_different_rate_or_window_length(judder, gears):
    judder("train", "diagnosis", gears, "--rate", 10_000, "--out", "m")
    monitor = ["monitor", gears / "normal" / "0.npy", "--model", "m", "--rate"]
    assert re.search("10,000.*12,000", judder(*monitor, 12_000, status=2).stderr)
    assert re.search("4,096.*512", judder(*monitor, 10_000, "--window", 512, status=2).stderr)


@pytest.mark.slow
def test_examples_in_the_docs_run(tmp_path):
    python, shell = (
        re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)
        for language in ("python", "sh")
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in [sys.executable, "-c", "\n".join(python)], ["sh", "-ec", "".join(shell)]:
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    with (tmp_path / "rows.csv").open() as file:
        assert {row["diagnosis"] for row in csv.DictReader(file)} == {"slight-crack"}
