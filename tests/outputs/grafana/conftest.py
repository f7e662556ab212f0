import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

LIBRARIES_DIRECTORY = Path(__file__).parent / "libraries"


@pytest.fixture(scope="session")
def grafana_libraries(tmp_path_factory):
    """A directory with the files of `libraries/` and Grafana's npm packages, which are cached."""
    package_json = (LIBRARIES_DIRECTORY / "package.json").read_bytes()
    cache_home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    cache = cache_home / "judder" / f"grafana-{hashlib.sha256(package_json).hexdigest()[:12]}"
    if not (cache / "installed").exists():
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "package.json").write_bytes(package_json)
        install_command = ["npm", "install", "--ignore-scripts", "--legacy-peer-deps", "--no-audit"]
        try:
            subprocess.run(install_command, cwd=cache, check=True, capture_output=True, timeout=600)
        except (OSError, subprocess.SubprocessError) as error:
            message = f"Grafana's schema comes from npm. Install Node.js 20 or later. ({error})"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
        (cache / "installed").touch()
    directory = shutil.copytree(
        LIBRARIES_DIRECTORY, tmp_path_factory.mktemp("grafana"), dirs_exist_ok=True
    )
    (directory / "node_modules").symlink_to(cache / "node_modules")
    return directory
