from itertools import groupby, pairwise

import msgspec
import numpy as np
import pytest

from judder.errors import InputError, RecordError
from judder.pipeline.catalog import Catalog
from judder.pipeline.diagnosis.trained.class_scores import IDLE_WEIGHT, ClassScores
from judder.pipeline.diagnosis.trained.diagnoser import Diagnoser
from judder.pipeline.diagnosis.trained.training import train_diagnosis
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Chunk, Event, LogEntry
from judder.records.model_file import ModelFile, decode_model, encode_model
from judder.records.times import DAY, MINUTE
from judder.simulation import START, gearbox
from judder_models.diagnosis.fitting import MAX_CLASSES
from judder_models.diagnosis.methods import METHODS

RATE = gearbox.SAMPLE_RATE


def make_gearbox_chunks(windows, rate=RATE, unit="g"):
    return [
        Chunk("gearbox", "sensor", START + i * MINUTE, rate, unit, window.astype("<f4").tobytes())
        for i, window in enumerate(windows)
    ]


def generate_gear_windows(seed, windows_per_class=20):
    return gearbox.gear_samples(seed, windows_per_class, 4096, noise_db=-6)


def train_classifier(classes, method, **options):
    recordings = {name: [make_gearbox_chunks(windows)] for name, windows in classes.items()}
    return train_diagnosis(recordings, method, **options)


@pytest.fixture(scope="module")
def models():
    trained = {
        method: train_classifier(generate_gear_windows(0), method, every=DAY).model
        for method in METHODS
    }
    return {method: decode_model(encode_model(model)) for method, model in trained.items()}


@pytest.mark.parametrize("method", METHODS)
def test_stored_model_classifies_new_windows_at_any_batch_size(models, method):
    diagnoser, classes = Diagnoser(models[method]), generate_gear_windows(1)
    windows = np.concatenate(list(classes.values()))
    names, confidences = zip(*diagnoser.diagnose(windows), strict=True)
    assert np.mean(np.array(names) == np.repeat(list(classes), 20)) >= 0.9
    per_window = [diagnoser.diagnose(window[None])[0] for window in windows]
    assert per_window == [
        (name, confidence and pytest.approx(confidence, abs=1e-9))
        for name, confidence in zip(names, confidences, strict=True)
    ]


@pytest.mark.parametrize("method", METHODS)
def test_out_of_distribution_window_is_unknown(models, method):
    time, healthy_window = np.arange(4096) / RATE, generate_gear_windows(1, 1)["normal"][0]
    outliers = [
        healthy_window + 0.1 * np.sin(2 * np.pi * 4200 * time),
        10 * healthy_window,
        1e30 * healthy_window,
        np.random.default_rng(0).normal(0, healthy_window.std(), 4096),
        np.zeros(4096),
        time,
    ]
    predictions = Diagnoser(models[method]).diagnose(np.array(outliers, np.float32))
    assert predictions == [("unknown", None)] * len(outliers)


def test_high_variance_class_does_not_widen_other_novelty_limits():
    rng = np.random.default_rng(0)

    def generate_noise(tilt, boost=0.0):
        """Return noise with a `tilt` dB spectral slope, plus `boost` dB in the lowest quarter."""
        gains = np.linspace(-tilt / 2, tilt / 2, 2049) + boost * (np.arange(2049) < 512)
        return np.fft.irfft(np.fft.rfft(rng.standard_normal((20, 4096))) * 10 ** (gains / 20))

    tilts = {"steady": (0, 0), "other": (-12, -12), "changeable": (30, 44)}
    classes = {
        name: [make_gearbox_chunks(generate_noise(tilt)) for tilt in class_tilts]
        for name, class_tilts in tilts.items()
    }
    diagnoser = Diagnoser(train_diagnosis(classes, "spectrum").model)
    for windows, name in (
        (generate_noise(0), "steady"),
        (generate_noise(37), "changeable"),
        (generate_noise(0, 8), "unknown"),
    ):
        assert {prediction for prediction, _ in diagnoser.diagnose(windows)} == {name}


def test_random_labels_score_at_chance_with_note():
    noise = np.random.default_rng(0).standard_normal((3, 100, 512))
    training = train_classifier(dict(zip("abc", noise, strict=True)), "auto")
    for method in METHODS:
        assert training.validation.compute_accuracy(method) == pytest.approx(1 / 3, abs=0.08)
    assert "guessing gets 33%" in training.list_notes()[0]


def test_auto_selects_another_method_for_similar_spectra():
    rng = np.random.default_rng(0)
    steady, bursts = rng.standard_normal((2, 40, 2048))
    bursts *= np.resize(np.repeat([2.0, 0.5], [16, 64]), 2048)
    assert train_classifier({"steady": steady, "bursts": bursts}, "auto").method != "spectrum"


@pytest.mark.parametrize("method", METHODS)
def test_trains_on_identical_noiseless_windows(method):
    tones = {str(n): np.tile(np.sin(np.arange(512) / n), (8, 1)) for n in (2, 7)}
    diagnoser = Diagnoser(train_classifier(tones, method).model)
    for name, windows in tones.items():
        assert diagnoser.diagnose(windows[:1].astype(np.float32))[0][0] == name


def test_training_is_deterministic(models):
    assert (
        train_classifier(generate_gear_windows(0), "emd-slle", every=DAY).model.id
        == models["emd-slle"].id
    )


def test_largest_model_fits_one_record():
    noise = np.random.default_rng(0).standard_normal((MAX_CLASSES, 30, 256))
    classes = {f"{n:03}" + "€" * 125: windows for n, windows in enumerate(noise)}
    model = decode_model(encode_model(train_classifier(classes, "emd-slle").model))
    assert model.get_array("points").shape == (1000, 64)


def test_flat_and_non_finite_windows_are_excluded_and_counted():
    classes = generate_gear_windows(0, 10)
    classes["normal"][0], classes["normal"][1, 5] = 1.0, np.inf
    training = train_classifier(classes, "spectrum")
    assert training.model.provenance["windows"]["normal"] == 8
    assert training.list_notes()[-1].endswith("not finite: 2")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"rate": 12_000.0}, "rates are mixed: recording 1 of a has 10,000 Hz, and recording 1 of"),
        ({"unit": "mm/s"}, "units are mixed"),
        ({"samples": bytes(2048)}, "window lengths are mixed"),
    ],
)
def test_rejects_recordings_with_mixed_formats(overrides, message):
    reference_chunks = make_gearbox_chunks(generate_gear_windows(0, 8)["normal"])
    mismatched_chunks = [msgspec.structs.replace(chunk, **overrides) for chunk in reference_chunks]
    with pytest.raises(InputError, match=message):
        train_diagnosis({"a": [reference_chunks], "b": [mismatched_chunks]})


@pytest.mark.parametrize(
    ("settings", "arrays"),
    [
        ({"v": 2}, {}),
        ({"method": "magic"}, {}),
        ({"classes": ["one"]}, {}),
        ({"classes": ["a", "b", "line\nbreak"]}, {}),
        ({"rate": 0}, {}),
        ({}, {"outlines": np.zeros((5, 3))}),
        ({}, {"outlines": np.zeros((0, 64))}),
        ({}, {"limits": np.ones(3)}),
        ({}, {"neighbours": np.array(10**9)}),
        ({}, {"width": np.array(0.0)}),
        ({}, {"bias": np.full(3, np.nan)}),
        ({}, {"embedding": np.zeros((59, 2))}),
    ],
)
def test_rejects_invalid_model_on_load(models, settings, arrays):
    valid_model = models["emd-slle"]
    merged_arrays = {name: valid_model.get_array(name) for name in valid_model.arrays} | arrays
    with pytest.raises(RecordError):
        Diagnoser(ModelFile.build("diagnosis", valid_model.settings | settings, merged_arrays, {}))


def diagnose_records(records, model, **options):
    pipeline = Pipeline(Catalog.from_plant(models=[model]), **options)
    return pipeline.process([LogEntry(record) for record in records]).rows


def test_diagnoses_periodically_by_chunk_time_and_on_condition_change():
    model = train_classifier(generate_gear_windows(0), "spectrum", every=100 * MINUTE).model
    windows = np.concatenate(
        [generate_gear_windows(1, 230)["normal"], 3 * generate_gear_windows(2, 40)["serious-crack"]]
    )
    rows = diagnose_records(make_gearbox_chunks(windows), model)
    changes = {i for i in range(1, len(rows)) if rows[i].condition != rows[i - 1].condition}
    expected = [0]
    for index in range(len(rows)):
        if index in changes or index - expected[-1] >= 100:
            expected.append(index)
    assert rows[-1].condition == "alarm"
    assert [index for index, row in enumerate(rows) if row.diagnosis] == expected
    assert (rows[0].diagnosis, rows[0].diagnosis_model) == ("normal", model.id)
    assert all(
        row.diagnosis
        for row in diagnose_records(make_gearbox_chunks(windows), model, diagnose_all=True)
    )


@pytest.mark.parametrize(
    ("length", "rate", "unit", "cause"),
    [
        (4096, 12_000.0, "g", "sample rate of 10,000 Hz, not 12,000 Hz"),
        (2048, RATE, "g", "window of 4,096 samples, not 2,048"),
        (4096, RATE, "mm/s", "unit g, not mm/s"),
    ],
)
def test_model_mismatch_adds_note_and_health_scoring_continues(models, length, rate, unit, cause):
    windows = 10 * generate_gear_windows(1, 170)["normal"][:, :length]
    row = diagnose_records(make_gearbox_chunks(windows, rate, unit), models["spectrum"])[-1]
    assert row.diagnosis is None
    assert cause in row.note
    assert row.cv > 0.9


def test_accepts_other_acceleration_unit(models):
    windows = 1000 * generate_gear_windows(1, 1)["serious-crack"]
    (row,) = diagnose_records(make_gearbox_chunks(windows, RATE * 1.005, "mg"), models["spectrum"])
    assert row.diagnosis == "serious-crack"


def test_smoothed_diagnosis_is_stable_and_tracks_class_change():
    model = train_classifier(gearbox.gear_samples(0, 40, 4096, noise_db=9), "spectrum").model
    classes = gearbox.gear_samples(1, 40, 4096, noise_db=9)
    windows = np.concatenate([classes["slight-crack"], classes["serious-crack"]])
    per_window = [name for name, _ in Diagnoser(model).diagnose(windows)]
    assert sum(a != b for a, b in pairwise(per_window)) > 8
    recording = [
        msgspec.structs.replace(chunk, time=START + index * 409_600_000)
        for index, chunk in enumerate(make_gearbox_chunks(windows))
    ]
    names = [row.diagnosis for row in diagnose_records(recording, model, diagnose_all=True)]
    assert names[0] == per_window[0]
    assert [name for name, _ in groupby(names[8:])] == ["slight-crack", "serious-crack"]


def test_repair_resets_class_scores_at_any_batch_size(models):
    classes = generate_gear_windows(1, 6)
    records = make_gearbox_chunks([*classes["serious-crack"], *classes["normal"]])
    records.insert(6, Event("gearbox", records[5].time + 1, "repaired"))
    expected_rows = diagnose_records(records, models["spectrum"], diagnose_all=True)
    assert [row.diagnosis for row in expected_rows] == ["serious-crack"] * 6 + ["normal"] * 6
    state, rows = None, []
    for record in records:
        pipeline = Pipeline(Catalog.from_plant(models=[models["spectrum"]]), diagnose_all=True)
        if state:
            pipeline.restore(0, "gearbox", state)
        rows += pipeline.process([LogEntry(record)]).rows
        state = pipeline.snapshot(0, "gearbox")
    assert [row.confidence for row in rows] == pytest.approx(
        [row.confidence for row in expected_rows]
    )


def test_cut_diagnosis_aggregates_all_steady_windows():
    scores, probabilities = ClassScores(), np.eye(3).tolist()
    for index, (class_index, weight) in enumerate(
        [(2, IDLE_WEIGHT)] * 9 + [(0, 1)] * 30 + [(1, 1)] * 25
    ):
        scores.add(probabilities[class_index], weight, index, index + 1, in_cut=True)
    assert scores.get_diagnosis(["sharp", "worn"]) == ("sharp", pytest.approx(30 / 55, abs=0.01))
