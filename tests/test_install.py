"""Both distributions work when installed, without a checkout of the repository."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from judder import __version__

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_demo_runs_from_a_wheel(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    target = tmp_path / "installed"
    install = ["install", "--no-deps", "--target", target, *tmp_path.glob("*.whl")]
    subprocess.run([*pip, *install], check=True)

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(target)}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=tmp_path, env=env, text=True
        )

    module_paths = run(
        "-c", "import judder, judder_models; print(judder.__file__, judder_models.__file__)"
    )
    assert module_paths.count(str(target)) == 2
    assert "outer_race" in run("-m", "judder", "demo")
    assert (tmp_path / "judder-demo.html").exists()


def test_gateway_distribution_sends_chunks_and_rejects_other_commands(site, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", venv / "bin/python", "install"]
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | site.env
    pins = ["--no-compile", "--constraint", ROOT / "constraints.txt"]
    subprocess.run([*pip, *pins, ROOT / "deploy/gateway"], env=env, check=True)

    def run(program, *arguments):
        command = [venv / "bin" / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, text=True, capture_output=True)

    assert sum(file.lstat().st_size for file in venv.rglob("*")) < 150e6
    assert run("judder", "--version").stdout == f"judder {__version__}\n"
    send = "Gateway(spool='spool').send('m', 's', range(256), rate=1000)"
    assert run("python", "-c", f"from judder.gateway import Gateway; {send}").stderr == ""
    assert [record.key for record in site.read("chunks")] == [b"m"]
    maps = ROOT / "examples/maps"
    dry_run = run(
        "judder", "bridge", "mqtt", "--map", maps / "ncd.toml", "--try", maps / "ncd.json"
    )
    assert "values:" in dry_run.stdout
    help_text = run("judder", "--help").stdout
    assert "bridge" in help_text and "worker" not in help_text
    result = run("judder", "monitor", "pump.csv")
    assert result.returncode == 2
    assert "judder-gateway" in result.stderr
    assert "pip install ." in result.stderr
