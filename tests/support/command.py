"""The fixture ``judder``, which runs the command line."""

import io
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from judder.cli.main import main

# These commands install signal handlers, configure logging or start child processes.
SUBPROCESS_COMMANDS = {"backfill", "bridge", "demo", "notify", "serve", "worker"}


@pytest.fixture
def judder(tmp_path):
    """A function that runs ``judder`` in ``tmp_path``, and asserts that it exits with ``status``.

    It returns a ``CompletedProcess``. Starting Python and loading the kernels takes seconds, so a
    command runs in the test's process unless it has a ``timeout`` or is in ``SUBPROCESS_COMMANDS``.
    """

    def run_command(*arguments, status=0, env=None, timeout=None):
        argv, env = list(map(str, arguments)), {"COLUMNS": "200"} | (env or {})
        if timeout or SUBPROCESS_COMMANDS.intersection(argv[:1]):
            result = _run_in_subprocess(argv, tmp_path, env, timeout or 600)
        else:
            result = _run_in_process(argv, tmp_path, env)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run_command


def _run_in_subprocess(argv, directory, env, timeout):
    return subprocess.run(
        [sys.executable, "-m", "judder", *argv],
        cwd=directory,
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def _run_in_process(argv, directory, env):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        chdir(directory),
        mock.patch.dict(os.environ, env),
        mock.patch("sys.argv", ["judder", *argv]),
        redirect_stdout(streams[0]),
        redirect_stderr(streams[1]),
        pytest.raises(SystemExit) as exit_info,
    ):
        main()
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in streams)
    return subprocess.CompletedProcess(argv, exit_info.value.code or 0, stdout, stderr)
