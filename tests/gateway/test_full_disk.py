"""The spool's disk, a real file system of 23 MB, fills during an outage."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from judder.simulation import START
from tests.support.chunk_topic import read_records

# The mount is in a private namespace, so it needs no root and disappears with the command.
MOUNT_SCRIPT = 'mount -t tmpfs -o size=23m,nr_inodes=20 tmpfs "$0" && exec "$@"'


@pytest.fixture
def small_disk_command(tmp_path):
    (tmp_path / "disk").mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT_SCRIPT, tmp_path / "disk"]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True)
    except OSError, subprocess.CalledProcessError:
        pytest.skip("this system does not let a user mount a tmpfs")
    return command


@pytest.mark.parametrize("scenario", ["spool", "other files", "size limit", "restart", "upgrade"])
def test_accepted_windows_are_delivered_once_and_send_recovers(
    site, small_disk_command, tmp_path, dead_address, scenario
):
    program = [sys.executable, "-m", "tests.support.full_disk_gateway"]
    result = subprocess.run(
        [*small_disk_command, *program, tmp_path / "disk", scenario, dead_address],
        cwd=Path(__file__).parents[2],
        env=os.environ | site.env,
        capture_output=True,
        text=True,
        timeout=180,
    )

    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert len(report["accepted_numbers"]) - 50 == report["outage_count"] >= 200
    delivered_numbers = [chunk.time - START for chunk in read_records(site)]
    assert delivered_numbers == report["accepted_numbers"]
