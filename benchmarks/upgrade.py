"""Stops a released worker in mid-run, and checks that the current one continues from its state.

python -m benchmarks.upgrade [COMMIT...]

Each release is extracted from git. By default it checks 0.1.0 and 0.2.0. It also prints which
columns differ from an uninterrupted run of the release. Those are not an error, because the
current version may score differently.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path

from benchmarks.streamed_plant import open_isolated_site
from judder.records.times import DAY, HOUR
from judder.simulation import START, Duty, Fault, OperatingPoint, RotatingMachine, Sampling
from tests.support.servers import IsolatedSite
from tests.support.worker_process import WorkerProcess

RELEASE_COMMITS = ("290a602", "1c942a4")  # 0.1.0 and 0.2.0
UPGRADE_TIME = 4 * DAY
END_TIME = 6 * DAY
TIMEOUT_SECONDS = 900  # a release first compiles its kernels
THREE_SPEEDS = Duty(points=tuple(OperatingPoint(speed=speed) for speed in (1, 0.85, 0.7)))
# The condition that each machine must have from an hour before the upgrade until the end.
EXPECTED_CONDITIONS = {
    RotatingMachine("healthy"): "ok",
    RotatingMachine("three-speeds", duty=THREE_SPEEDS): "ok",
    RotatingMachine("still-learning", sampling=Sampling(HOUR * 3 // 4)): "ok",
    RotatingMachine("worn", faults=(Fault("outer_race", 0.12, 2 * DAY, DAY),)): "alarm",
}


def extract_release(commit: str, directory: Path) -> dict[str, str]:
    """Extract `commit` into `directory`, and return the environment in which Python imports it."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "x"], cwd=directory, input=archive, check=True)
    env = {"PYTHONPATH": os.pathsep.join(str(directory / name) for name in ("models", "streams"))}
    command = [sys.executable, "-c", "import judder; print(judder.__file__)"]
    imported_path = subprocess.check_output(command, env=os.environ | env, text=True)
    assert imported_path.startswith(str(directory)), f"Python imports {imported_path}, not {commit}"
    return env


def publish_chunks(site: IsolatedSite, since: int, until: int) -> int:
    """Publish all machines' chunks from `since` to `until`, and return their number."""
    chunks = [chunk for machine in EXPECTED_CONDITIONS for chunk in machine.chunks(until, since)]
    site.publish(chunks)
    return len(chunks)


def run_released_worker(site: IsolatedSite, release_env: dict[str, str], row_count: int) -> None:
    """Run the release's worker until `row_count` rows exist, and then stop it with SIGTERM."""
    worker = site.start_worker(env=release_env)
    site.wait_until(
        lambda: worker.poll() is not None or site.count_rows() >= row_count,
        f"{row_count} rows",
        TIMEOUT_SECONDS,
    )
    assert worker.poll() is None, site.read_logs()
    worker.terminate()
    assert worker.wait() == 0, site.read_logs()


def query_rows(site: IsolatedSite) -> list[dict]:
    rows = site.query("SELECT * FROM health")
    return sorted(rows, key=lambda row: (row["machine"], row["time"]))


def score_with_upgrade(release_env: dict[str, str]) -> list[dict]:
    """Return the rows from the release until `UPGRADE_TIME`, and from the current code after it."""
    with open_isolated_site() as site:
        old_count = publish_chunks(site, 0, UPGRADE_TIME)
        run_released_worker(site, release_env, old_count)
        new_count = publish_chunks(site, UPGRADE_TIME, END_TIME)
        worker = WorkerProcess(site)
        site.wait_for_rows(old_count + new_count, timeout=TIMEOUT_SECONDS)
        metrics = worker.wait_for_metric("judder_chunks_total", new_count)
        worker.stop()
        # A higher count would mean that it replayed the log instead of loading the snapshots.
        scored_count = metrics["judder_chunks_total"]
        assert scored_count == new_count, f"it scored {scored_count} chunks, expected {new_count}"
        return query_rows(site)


def score_without_upgrade(release_env: dict[str, str]) -> list[dict]:
    """Return the rows from an uninterrupted run of the release on the same chunks."""
    with open_isolated_site() as site:
        chunk_count = publish_chunks(site, 0, UPGRADE_TIME)
        chunk_count += publish_chunks(site, UPGRADE_TIME, END_TIME)
        run_released_worker(site, release_env, chunk_count)
        return query_rows(site)


def check_conditions(rows: list[dict]) -> None:
    """Print and check each machine's conditions from an hour before the upgrade."""
    recent_rows = [row for row in rows if row["time"] >= START + UPGRADE_TIME - HOUR]
    for machine, expected_condition in EXPECTED_CONDITIONS.items():
        machine_rows = [row for row in recent_rows if row["machine"] == machine.name]
        conditions = [value for value, _ in groupby(row["condition"] for row in machine_rows)]
        states = [value for value, _ in groupby(row["state"] for row in machine_rows)]
        model_count = len({row.get("model") for row in machine_rows} - {None})
        print(f"  {machine.name}: conditions {conditions}, states {states}, models: {model_count}")
        assert conditions == [expected_condition], f"expected only {expected_condition}"


def count_differences(rows: list[dict], reference_rows: list[dict]) -> Counter[str]:
    """Return the number of rows that differ in each column."""
    return Counter(
        column
        for row, reference in zip(rows, reference_rows, strict=True)
        for column in sorted(row.keys() | reference.keys())
        if row.get(column) != reference.get(column)
    )


def check_upgrade(commit: str) -> None:
    print(f"Upgrade from {commit}", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        release_env = extract_release(commit, Path(directory))
        rows = score_with_upgrade(release_env)
        check_conditions(rows)
        differences = count_differences(rows, score_without_upgrade(release_env))
    summary = ", ".join(f"{column} in {count:,}" for column, count in differences.items())
    print(f"  Differences from an uninterrupted run, of {len(rows):,} rows: {summary or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "commits", nargs="*", default=RELEASE_COMMITS, help="git revisions to upgrade from"
    )
    for commit in parser.parse_args().commits:
        check_upgrade(commit)


if __name__ == "__main__":
    main()
