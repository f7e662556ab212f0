"""The console's scripts, whose URLs change with their content so that browsers can cache them."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

STATIC_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
# Only Plotly's JavaScript bundle is used. Importing its package would take a second.
if (_plotly_spec := find_spec("plotly")) and _plotly_spec.origin:
    STATIC_FILES["plotly.js"] = Path(_plotly_spec.origin).parent / "package_data" / "plotly.min.js"


@cache
def compute_static_version() -> str:
    """Hash the content of all files."""
    digest = hashlib.sha256()
    for _, path in sorted(STATIC_FILES.items()):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def build_static_url(name: str) -> str:
    """Put the version into the path, which a module's relative imports inherit, unlike a query."""
    return f"/static/{compute_static_version()}/{name}"
