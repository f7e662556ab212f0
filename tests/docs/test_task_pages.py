"""Runs the commands of the README and of each page in docs/tasks, from top to bottom."""

import json
import time

import numpy as np
import pytest

from judder.records.times import MINUTE
from judder.simulation import Fault, RotatingMachine, Sampling
from tests.support.doc_pages import ROOT, assert_sample_output, build_page_script, run_script
from tests.support.servers import IsolatedSite, reserve_ports

CONTINUOUS_SAMPLING = Sampling(every=None)
HEALTHY_MACHINE = RotatingMachine(sampling=CONTINUOUS_SAMPLING)
DAMAGED_MACHINE = RotatingMachine(sampling=CONTINUOUS_SAMPLING, faults=(Fault("outer_race"),))
CONSOLE_PROBE = "curl -fs $JUDDER_SERVE_LISTEN/login >/dev/null"


def write_recording(path, windows):
    table = np.c_[np.arange(windows.size) / 10_000, windows.ravel()]
    np.savetxt(path, table, "%.6f", ",", header="time (s),de (g)", comments="")


def build_wait_loop(condition):
    """Return a shell loop that waits for `condition`, and fails if the last job exits."""
    return f"until {condition}; do kill -0 $!; sleep 1; done\n"


@pytest.fixture
def directory(tmp_path):
    """A working directory that resembles a clone, with a recording of a damaged pump."""
    for name in ("deploy", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    write_recording(tmp_path / "pump.csv", DAMAGED_MACHINE.windows(8))
    return tmp_path


@pytest.fixture
def console_settings(tmp_path):
    address = f"127.0.0.1:{reserve_ports()[0]}"
    return {"JUDDER_SERVE_LISTEN": address, "JUDDER_USERS_FILE": str(tmp_path / "users.json")}


@pytest.mark.slow
def test_readme(directory):
    write_recording(directory / "pump.csv", HEALTHY_MACHINE.windows(60))
    write_recording(directory / "pump-today.csv", 3 * HEALTHY_MACHINE.windows(60))
    assert "Clear change." in run_script(build_page_script("README.md"), directory)
    assert "<svg" in (directory / "pump.html").read_text()


@pytest.mark.slow
def test_judge_a_recording(directory):
    page = "docs/tasks/judge-a-recording.md"
    write_recording(directory / "good.csv", HEALTHY_MACHINE.windows(8))
    write_recording(directory / "history.csv", HEALTHY_MACHINE.windows(60))
    output = run_script(build_page_script(page), directory)
    assert_sample_output(page, output)
    assert "Clear change." in output
    assert all(
        "<svg" in (directory / f"{name}.html").read_text() for name in ("analysis", "history")
    )


def test_start_a_plant(directory, dedicated_stack, console_settings):
    script = build_page_script("docs/tasks/start-a-plant.md") + build_wait_loop(CONSOLE_PROBE)
    script += build_wait_loop("judder status --json | grep -q host")  # a worker has joined
    output = run_script(
        script, directory, JUDDER_STACK_DIR=str(dedicated_stack.directory), **console_settings
    )
    assert "Password: " in output


def test_connect_a_sensor(directory, site):
    site.start_worker()
    output = run_script(build_page_script("docs/tasks/connect-a-sensor.md"), directory, **site.env)
    site.wait_for_rows(9)
    rows = site.query('SELECT count("state") FROM health GROUP BY machine')
    assert {row["machine"]: row["count"] for row in rows} == {"pump-7": 1, "pump-8": 8}
    assert "velocity_rms 2.14 mm/s" in output
    assert site.read("rejected") == []


def test_act_on_an_alarm(directory, site):
    sampling = Sampling(every=10 * MINUTE, start=time.time_ns() - 200 * MINUTE)
    pump = RotatingMachine("pump-7", sampling=sampling, faults=(Fault("outer_race"),))
    (directory / "plant.toml").write_text("[machines.pump-7]\nrpm = 2970\n")
    run_script("judder plant apply plant.toml", directory, **site.env)
    site.publish(pump.chunks(200 * MINUTE))
    site.start_worker()
    site.wait_for_rows(20)

    output = run_script(build_page_script("docs/tasks/act-on-an-alarm.md"), directory, **site.env)

    def list_changes():
        return [json.loads(record.value)["change"] for record in site.read("alarms")]

    site.wait_until(lambda: "cleared" in list_changes(), "the repair to clear the alarm")
    assert list_changes() == ["raised", "acknowledged", "cleared"]
    assert "bearing" in output
    assert len(list((directory / "waveforms").glob("*.npz"))) == 1
    assert "4711" in (directory / "month.html").read_text()


def test_watch_a_tool(directory, site):
    page = "docs/tasks/watch-a-tool.md"
    (directory / "tool-7").mkdir()
    rng, seconds = np.random.default_rng(0), np.arange(6000) / 300
    tooth_load = ((seconds > 2) & (seconds < 18)) * (1 + 0.3 * np.sin(2 * np.pi * 60 * seconds))
    for cut in range(1, 21):
        torque = 2 * (1 + 0.04 * max(cut - 10, 0)) * tooth_load + rng.normal(
            0, 0.03, tooth_load.size
        )
        np.savetxt(
            directory / f"tool-7/cut-{cut}.csv", torque, "%.4f", header="torque", comments=""
        )
    site.start_worker()

    assert_sample_output(page, run_script(build_page_script(page), directory, **site.env))

    site.wait_until(lambda: site.query("SELECT * FROM alarms WHERE kind = 'tool-changed'"))
    assert [row["cut"] for row in site.query("SELECT cut FROM health")] == ["part 41"] * 8


def test_run_in_production(directory, stack, open_webhook, console_settings):
    webhook, port = open_webhook(), str(reserve_ports()[0])
    (directory / "receivers.txt").write_text(webhook.url)
    script = build_page_script("docs/tasks/run-in-production.md").replace("9419", port)
    with IsolatedSite(stack, directory, partitions=0) as site:
        variables = site.env | console_settings | {"JUDDER_WORKER_LISTEN": port}
        output = run_script(script + build_wait_loop(CONSOLE_PROBE), directory, **variables)
    assert "14 days, or up to 2,000 GB" in output
    assert "ok" in output.splitlines()
    assert webhook.list_notices()[0] == ("test", None)
    assert (directory / "plant.backup").stat().st_size > 0


def test_describe_a_machine(tmp_path):
    page = "docs/tasks/describe-a-machine.md"
    assert_sample_output(page, run_script(build_page_script(page), tmp_path))
