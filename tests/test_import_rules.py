"""Tests and benchmarks share code only through tests/support, and never import in a cycle."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def list_imports(path):
    """Yield each absolute name that a file imports. `from a import b` yields `a.b`."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("directory", "allowed_prefixes"),
    [
        ("tests", ("tests.support.",)),
        ("benchmarks", ("tests.support.", "benchmarks.")),
        ("streams", ()),
        ("models", ()),
    ],
)
def test_only_allowed_test_and_benchmark_modules_are_imported(directory, allowed_prefixes):
    paths = list((ROOT / directory).rglob("*.py"))
    assert paths
    violations = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in list_imports(path)
        if name.partition(".")[0] in ("tests", "benchmarks")
        and not f"{name}.".startswith(allowed_prefixes)
    ]
    assert violations == []


def test_support_contains_no_test_module():
    assert list((ROOT / "tests" / "support").rglob("test_*.py")) == []
