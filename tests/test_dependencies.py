"""Each distribution declares all that its source imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {"judder": ROOT / "streams", "judder_models": ROOT / "models"}
GATEWAY = ROOT / "deploy/gateway"


def normalize_name(name):
    return re.sub("[-_.]+", "-", name).lower()


def read_requirements(directory, extra=None):
    """Return the version bounds of each dependency in the directory's pyproject.toml."""
    project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + (project["optional-dependencies"][extra] if extra else [])
    parts = (re.fullmatch(r"([\w.-]+)(?:\[.*\])?(.*)", line).groups() for line in lines)
    return {normalize_name(name): bounds for name, bounds in parts}


def list_imports(file):
    """Yield all imported names, also in functions. `from a import b` yields `a.b`."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def list_executed_files(name):
    """Yield the project's modules and packages that importing ``name`` executes."""
    parts = name.split(".")
    for count in range(1, len(parts) + 1) if parts[0] in SOURCES else ():
        path = SOURCES[parts[0]].joinpath(*parts[:count])
        yield from filter(Path.exists, (path.with_suffix(".py"), path / "__init__.py"))


def list_distributions(files):
    providers = packages_distributions()
    packages = {name.partition(".")[0] for file in files for name in list_imports(file)}
    third_party = packages - sys.stdlib_module_names - SOURCES.keys()
    return {normalize_name(providers[package][0]) for package in third_party}


def test_declared_dependencies_match_the_imports():
    imported = list_distributions(
        file for source in SOURCES.values() for file in source.rglob("*.py")
    )
    declared = read_requirements(ROOT, "opcua").keys()
    assert imported - declared == set()
    # The Kafka clients need the first two, and the console serves Plotly's script.
    assert declared - imported <= {"cramjam", "crc32c", "plotly"}


def test_gateway_declares_its_imports_with_the_same_version_bounds():
    package = SOURCES["judder"] / "judder"
    pending = [*package.glob("gateway/**/*.py"), package / "cli/main.py", package / "cli/bridge.py"]
    visited = set()
    while pending:
        if (file := pending.pop()) not in visited:
            visited.add(file)
            pending += (other for name in list_imports(file) for other in list_executed_files(name))
    assert all(file.is_relative_to(package) for file in visited)
    assert list_distributions(visited) <= read_requirements(GATEWAY).keys()
    assert read_requirements(GATEWAY).items() <= read_requirements(ROOT).items()
