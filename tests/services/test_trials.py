"""A trial lists the alarms that the pipeline raises when it scores the same records."""

from itertools import groupby

import numpy as np
import pytest
from msgspec.structs import replace

from judder.pipeline.policy import POLICY
from judder.records.chunk import LogEntry
from judder.records.machine_settings import Band, Limits, MachineSettings
from judder.records.overall_values import OverallValues
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.services.errors import NotFoundError
from judder.services.plant_settings import trial_history
from judder.services.plant_settings.rescoring_trials import run_band_trial, run_sensitivity_trial
from judder.services.plant_settings.trial_results import TrialSubject
from judder.services.plant_settings.trials import run_limit_trial
from judder.services.plant_settings.wear_trial import run_wear_trial
from judder.simulation import START, Fault, RotatingMachine, Sampling
from judder.storage.influx.archive import encode_waveforms
from judder.storage.influx.line_protocol import LIVE_RUN, encode_results
from judder.storage.influx.rollups.building import build_rollups
from tests.support.inputs.machining_passes import CUTTING, make_pass, make_records
from tests.support.pipeline_driver import create_pipeline, feed_records

PERIOD = (START, START + 60 * DAY)
SAVED = MachineSettings(iso_class="none")
EDITED = replace(SAVED, limits=Limits(velocity_watch=4, velocity_alarm=6, temperature_watch=50))
OTHER_RULES = {"defect_growth", "shaft", "band", "impacts", "overall", "severe", "fall"}
OTHER_RULES |= {"intermittent", "spectrum_shape", "heating"}


def build_readings(times):
    """A machine that stops each night, with a spike, a short rise, a long one and a slow one."""
    rng, hours = np.random.default_rng(1), (times - START) / HOUR
    velocities = np.interp(hours, [0, 150, 215, 216], [2, 2, 5, 2]) + rng.normal(0, 0.1, len(times))
    velocities[np.searchsorted(hours, 5)] = 9
    velocities[(hours > 10.2) & (hours < 10.5)] = 4.5
    velocities[(hours > 50.4) & (hours < 108.3)] = 7
    is_running = hours % 24 < 16.5
    return [
        OverallValues(
            machine="pump",
            sensor="de",
            time=time,
            velocity_rms=velocity if runs else 0.01,
            temperature=55.0 if 17 < hour < 22 else 30.0,
            rpm=1480.0 * runs,
        )
        for time, hour, velocity, runs in zip(
            *(array.tolist() for array in (times, hours, velocities, is_running)), strict=True
        )
    ]


def list_pipeline_episodes(records, disabled_rule):
    """Return (start, end, worst condition) from a pipeline that has only the edited limits."""
    policy = replace(POLICY, disabled_rules=frozenset({*OTHER_RULES, disabled_rule}))
    rows = feed_records(create_pipeline(EDITED, policy=policy), records).rows
    runs = [[*run] for _, run in groupby(rows, lambda row: row.condition in ("watch", "alarm"))]
    return [
        (run[0].time, following[0].time, min(row.condition for row in run))
        for run, following in zip(runs[1::2], runs[2::2], strict=True)
    ]


def store_rows(site, records):
    results = feed_records(create_pipeline(SAVED), records)
    assert not site.influx.write(encode_results(results, LIVE_RUN))


def try_limit(site, quantity):
    subject = TrialSubject("pump", "de", PERIOD, EDITED, SAVED)
    return run_limit_trial(site.influx, subject, quantity)


@pytest.mark.parametrize(
    "offsets",
    [np.arange(0, 10 * DAY, HOUR), (np.arange(0, 10 * DAY, HOUR)[:, None] + np.arange(5) * SECOND)],
    ids=["hourly", "bursts"],
)
def test_limit_trial_has_the_pipelines_episodes(site, offsets):
    records = build_readings(START + offsets.ravel())
    store_rows(site, records)
    for quantity, other_rule in (
        ("velocity", "temperature_limit"),
        ("temperature", "velocity_limit"),
    ):
        expected = list_pipeline_episodes(records, other_rule)
        assert expected
        assert [episode[:3] for episode in try_limit(site, quantity).episodes] == expected
    assert try_limit(site, "velocity").saved_episodes is None
    assert try_limit(site, "temperature").saved_episodes == []
    with pytest.raises(NotFoundError, match="no displacement"):
        try_limit(site, "displacement")


def test_rollups_give_the_same_episodes_and_an_estimate_is_disclosed(site, monkeypatch):
    # The last reading makes the history long enough for hourly buckets.
    records = build_readings(START + np.append(np.arange(0, 10 * DAY, 2 * MINUTE), 50 * DAY))
    store_rows(site, records)
    build_rollups(site.influx, [("pump", "de")], PERIOD[1])
    expected = list_pipeline_episodes(records, "temperature_limit")
    assert [condition for *_, condition in expected] == ["watch", "alarm", "watch"]

    monkeypatch.setattr(trial_history, "ROW_BUDGET", len(records) // 2)
    trial = try_limit(site, "velocity")
    assert [episode.urgency for episode in trial.episodes] == ["watch", "alarm", "watch"]
    assert np.allclose(
        [item[:2] for item in trial.episodes], [item[:2] for item in expected], 0, HOUR
    )
    assert "averages" not in " ".join(trial.notes)

    monkeypatch.setattr(trial_history, "ROW_BUDGET", 0)
    trial = try_limit(site, "velocity")
    assert [episode.urgency for episode in trial.episodes] == ["alarm", "watch"]
    assert "averages" in " ".join(trial.notes)


def test_band_is_measured_on_the_archive_and_only_its_own_rule_counts(site):
    onset = 30 * DAY
    machine = RotatingMachine(
        "pump", sampling=Sampling(DAY, ("de",)), faults=(Fault("unbalance", 6.0, onset),)
    )
    pipeline, rows = create_pipeline(machine.settings), []
    for chunk in machine.chunks(40 * DAY):
        results = pipeline.process([LogEntry(chunk, chunk.time)])
        assert not site.influx.write(encode_waveforms(results.waveforms))
        rows += results.rows
    subject = TrialSubject("pump", "de", PERIOD, machine.settings, machine.settings)

    def try_band(**keys):
        return run_band_trial(site.influx, subject, Band("tried", **keys))

    trial = try_band(order_range=(0.8, 1.2), alarm=rows[-1].order_1 * 0.8)
    assert [value for _, value in trial.points] == pytest.approx(
        [row.order_1 for row in rows], 0.15
    )
    for episodes in (trial.episodes, try_band(order_range=(0.8, 1.2)).episodes):
        ((start, end, urgency, _),) = episodes
        assert (START + onset <= start <= START + onset + 2 * DAY, end) == (True, None)
        assert urgency != "watch"
    assert try_band(frequency_range=(2000, 3000), quantity="acceleration").episodes == []
    with pytest.raises(NotFoundError, match="cannot be measured"):
        try_band(frequency_range=(20_000, 30_000), quantity="acceleration")


def list_worst_conditions(rows):
    """Return the start and the worst condition of each run of `rows` above `ok`."""
    runs = groupby(rows, lambda row: row.condition in ("watch", "alarm"))
    raised = [[*run] for is_raised, run in runs if is_raised]
    return [(run[0].time, min(row.condition for row in run)) for run in raised]


def store_history(site, settings, records):
    """Store what a worker would, and return a function that finds the baselines."""
    results = create_pipeline(settings).process([LogEntry(item, item.time) for item in records])
    lines = encode_results(results, LIVE_RUN) + encode_waveforms(results.waveforms)
    assert not site.influx.write(lines)
    models = {learned.model.id: learned.model for learned in results.learned}
    return lambda _, model_id: models.get(model_id)


def build_stepped_records(kind):
    """Return records whose level is 3.7 dB up for some days, and later 7 dB."""
    gains = [1.0] * 35 + [1.53] * 5 + [1.0] * 8 + [2.24] * 5 + [1.0] * 5
    if kind == "values":
        return [
            OverallValues("pump", "de", START + day * DAY, rms=gain * (0.2 + day % 3 / 2000))
            for day, gain in enumerate(gains)
        ]
    chunks = RotatingMachine("pump", sampling=Sampling(DAY, ("de",))).chunks(len(gains) * DAY)
    return [
        replace(chunk, scale=chunk.scale * gain) for chunk, gain in zip(chunks, gains, strict=True)
    ]


@pytest.mark.parametrize("kind", ["values", "waveforms"])
def test_sensitivity_trial_has_the_episodes_of_a_pipeline_with_that_setting(site, kind):
    saved, records = replace(SAVED, baseline=30), build_stepped_records(kind)
    find_model, outcomes = store_history(site, saved, records), []
    for sensitivity in ("low", "normal", "high"):
        settings = replace(saved, sensitivity=sensitivity)
        subject = TrialSubject("pump", "de", PERIOD, settings, saved)
        trial = run_sensitivity_trial(site.influx, subject, find_model)
        expected = list_worst_conditions(feed_records(create_pipeline(settings), records).rows)
        actual = [(item.start, item.urgency.replace("urgent", "alarm")) for item in trial.episodes]
        assert actual == expected
        assert (trial.episodes == trial.saved_episodes) == (sensitivity == "normal")
        outcomes.append(tuple(expected))
    assert len(set(outcomes)) > 1
    with pytest.raises(NotFoundError, match="baseline"):
        run_sensitivity_trial(site.influx, subject._replace(period=(0, START + DAY)), find_model)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (CUTTING, ["alarm", "watch"]),
        (replace(CUTTING, limits=Limits(wear_watch=8, wear_alarm=15)), ["alarm", "alarm"]),
        (replace(CUTTING, limits=Limits(wear_watch=30, wear_alarm=150)), ["watch"]),
        (replace(CUTTING, sensitivity="low"), ["alarm"]),
    ],
)
def test_wear_trial_has_the_episodes_of_a_pipeline_with_those_limits(site, settings, expected):
    steps = [1, 1, 1, 1, 2, 1, 1.5, 1.5, 2.2, 2.2, "tool-changed", 1, 1, 1, 1.1, 1.1, 1.17, 1.17]
    cuts = [step if isinstance(step, str) else make_pass(step, 16) for step in steps]
    records = make_records(cuts, "N", named=True)
    store_history(site, CUTTING, records)
    trial = run_wear_trial(site.influx, TrialSubject("pump", "sensor", PERIOD, settings, CUTTING))
    assert [episode.urgency for episode in trial.episodes] == expected
    assert [episode.urgency for episode in trial.saved_episodes] == ["alarm", "watch"]
    rows = feed_records(create_pipeline(settings), records).rows
    assert [condition for _, condition in list_worst_conditions(rows)] == expected


@pytest.mark.parametrize(("nameplate_rpm", "sent_rpm"), [(8100, None), (None, 8100.0)])
def test_displacement_trial_without_own_limits_applies_the_iso_zones(site, nameplate_rpm, sent_rpm):
    records = [
        OverallValues("pump", "de", START + hour * HOUR, displacement_pp=level, rpm=sent_rpm)
        for hour, level in enumerate([85.0] * 8 + [105.0] * 8)
    ]
    settings = MachineSettings(rpm=nameplate_rpm)
    store_history(site, settings, records)
    subject = TrialSubject("pump", "de", PERIOD, settings, settings)
    trial = run_limit_trial(site.influx, subject, "displacement")
    assert trial.watch == pytest.approx(100)
    assert [item.urgency for item in trial.episodes + trial.saved_episodes] == ["watch"] * 2


def test_sensitivity_trial_raises_nothing_for_a_stop(site):
    settings = replace(SAVED, baseline=30, rpm=1480)
    records = [
        OverallValues("pump", "de", START + hour * HOUR, velocity_rms=level + hour % 3 / 100)
        for hour, level in enumerate([3.0] * 40 + [0.15] * 12 + [3.0] * 6)
    ]
    find_model = store_history(site, settings, records)
    subject = TrialSubject("pump", "de", PERIOD, replace(settings, sensitivity="high"), settings)
    trial = run_sensitivity_trial(site.influx, subject, find_model)
    assert (len(trial.points), trial.episodes) == (46, [])
