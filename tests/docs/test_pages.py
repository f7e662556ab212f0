"""Checks the links and the paths in all pages, and the references to pages in the source."""

import re

import pytest

from tests.support.command_reference import PAGE_PATH, generate_page
from tests.support.doc_pages import ROOT, read_page, to_anchor

PAGE_PATHS = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def list_anchors(page_path):
    return set(map(to_anchor, re.findall(r"^#+ (.*)", page_path.read_text(), re.MULTILINE)))


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_link_targets_exist(page_path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page_path.read_text()):
        target_path = page_path.parent / target if target else page_path
        assert target_path.exists(), target
        assert not anchor or anchor in list_anchors(target_path), f"{target}#{anchor}"


def test_readme_links_to_every_page():
    readme = read_page("README.md")
    pages = {path.relative_to(ROOT).as_posix() for path in PAGE_PATHS} - {"README.md"}
    assert {page for page in pages if f"({page})" not in readme} == set()


def test_pages_that_the_source_names_exist():
    source_paths = [
        *(
            path
            for name in ("streams", "models", "benchmarks")
            for path in (ROOT / name).rglob("*.py")
        ),
        *(path for path in (ROOT / "deploy").iterdir() if path.is_file()),
    ]
    pages = {
        page for path in source_paths for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())
    }
    assert pages
    assert {page for page in pages if not (ROOT / page).exists()} == set()


def test_paths_and_functions_in_the_architecture_page_exist():
    text = read_page("docs/architecture.md")
    source_directory = ROOT / "streams/judder"
    for path in re.findall(r"`([\w/]+/|[\w/]+\.py)`", text):
        assert (source_directory / path).exists() or (ROOT / path).exists(), path
    for function, path in re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", text):
        assert f"def {function}(" in (source_directory / path).read_text()


def test_benchmarks_in_the_pages_exist():
    text = "".join(path.read_text() for path in PAGE_PATHS)
    for name in re.findall(r"python\s+-m\s+benchmarks[.\s](\w+)", text):
        assert (ROOT / "benchmarks" / f"{name}.py").exists(), name


def test_command_reference_is_current():
    assert PAGE_PATH.read_text() == generate_page(), (
        "Run: python -m tests.support.command_reference"
    )
