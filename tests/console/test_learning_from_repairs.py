"""Closed jobs train a model that names the next fault, through real Kafka and InfluxDB."""

import re
import time

import pytest
from playwright.sync_api import expect

from judder.pipeline.baseline.files import describe_baselines
from judder.pipeline.baseline.model import FEATURE_COUNT
from judder.records.model_file import read_model
from judder.records.times import DAY, HOUR
from judder.registry.topic import Registry
from judder.simulation import Fault
from judder.simulation.faults import DEFAULT_FAULT_SIZES
from tests.support.console import open_page

# No geometry or speed is declared, so only a trained model can name a bearing's race.
PLANT = "[types.pump]\n[types.fan]\n[defaults]\ntype = 'pump'\n"
LABELS = {"outer_race": "outer_race", "inner_race": "inner_race", "unbalance": "<b>fouled impeller"}
FAULT_ONSET, REPAIR_TIME, END_TIME = 2 * DAY, 2 * DAY + 14 * HOUR, 3 * DAY + 2 * HOUR


def build_failing_machine(console, number):
    """Return a pump with its own resonances, whose fault grows to its own size."""
    kind = list(LABELS)[number % 3]
    size = DEFAULT_FAULT_SIZES[kind] * (1.1 + 0.05 * (number * 7 % 10))
    fault = Fault(kind, size, FAULT_ONSET, grows=4 * HOUR, ends=REPAIR_TIME)
    return console.build_machine(f"pump-{number}", fault)


@pytest.fixture(scope="module")
def closed_jobs(console, chromium):
    """Ten pumps that failed and were repaired. The first job is closed in the browser."""
    machines = [build_failing_machine(console, number) for number in range(10)]
    console.score(*machines, until=REPAIR_TIME, plant=PLANT)
    for machine in machines:
        console.wait_for_alarm(machine.name, lambda alarm: alarm["open"])
    for machine in machines[1:]:
        event = {"machine": machine.name, "event": "repaired"}
        event["fault"] = LABELS[machine.faults[0].kind]
        assert console.request("/api/events", "planner", "POST", json=event).status_code == 200
    with open_page(chromium, console) as page:
        page.goto("/alarm?machine=pump-0")
        for label in LABELS.values():
            expect(page.locator(f'#fault-labels option[value="{label}"]')).to_have_count(1)
        page.get_by_text("Close: repaired").click()
        page.get_by_label("Fault (").fill("Outer race")
        page.get_by_role("button", name="Record the repair").click()
        expect(page.locator("#alarm-status")).to_contain_text("Outer race")
    console.score(*machines, since=REPAIR_TIME, until=END_TIME)
    return machines


def test_ten_closed_jobs_train_a_model_that_names_the_eleventh_fault(
    console, closed_jobs, judder, tmp_path
):
    env = console.site.env
    options = ("--from-repairs", "--out", "a.model", "--report", "a.html")
    output = judder("train", "diagnosis", *options, env=env).stdout
    assert int(re.search(r"names (\d+) of 10 faults", output)[1]) >= 8
    model = read_model(tmp_path / "a.model")
    assert set(model.settings["classes"]) == {"healthy", *LABELS.values()}
    with Registry(console.site.settings) as registry:
        assert registry.catalog.get_config("pump-0", None).diagnosis_model is None

    judder("models", "publish", "a.model", "--type", "pump", env=env)
    time.sleep(2)  # an activation applies to the records that are appended 2 s after it
    machines = [build_failing_machine(console, number) for number in (10, 11, 12)]
    console.score(*machines, until=REPAIR_TIME)
    for machine in machines:
        label = LABELS[machine.faults[0].kind]
        console.wait_for_alarm(machine.name, lambda alarm, label=label: alarm["diagnosis"] == label)
    diagnoses = {item["machine"]: item["diagnosis"] for item in console.get_json("/api/machines")}
    assert diagnoses["pump-10"] == "inner_race"
    for path in ("/", "/alarm?machine=pump-10", "/report"):
        assert "Trained model: inner_race (confidence" in console.request(path).text
    assert "Trained model: &lt;b&gt;fouled impeller" in console.request("/").text
    assert "trained model: inner_race" in judder("alarms", "--open", env=env).stdout


def test_health_model_selects_features_with_the_windows_before_repairs(
    console, closed_jobs, judder, tmp_path
):
    options = ("--from-repairs", "--type", "pump", "--out", "a.model")
    output = judder("train", "health", *options, env=console.site.env).stdout
    counts = re.findall(r"pump-\d on .*? (\d+) of (\d+) +(\d+) of (\d+)", output)
    assert len(counts) == 10
    assert all(raised == scored for raised, scored, _, _ in counts)
    assert sum(raised_after == "0" for _, _, raised_after, _ in counts) >= 7
    [baseline] = describe_baselines(read_model(tmp_path / "a.model"))
    assert baseline["windows"] >= 60
    assert len(baseline["features"]) < FEATURE_COUNT


@pytest.mark.parametrize("command", ["diagnosis", "health"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--machine", "pump-1"], "too few repairs.* 1 job"),
        (["--type", "fan"], "too few repairs.*'fan'"),
        (["--window", "1024"], "window"),
        (["recordings"], "either"),
    ],
)
def test_unusable_selection_writes_no_model(
    console, closed_jobs, judder, tmp_path, command, options, cause
):
    arguments = ("train", command, "--from-repairs", *options, "--out", "a.model")
    assert re.search(cause, judder(*arguments, env=console.site.env, status=2).stderr)
    assert not (tmp_path / "a.model").exists()
