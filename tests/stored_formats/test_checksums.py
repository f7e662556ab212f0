"""No file that a release stored has been changed, added or removed."""

import hashlib

import pytest

from tests.support.release_fixtures import FIXTURE_DIRECTORY

UNLISTED_FILES = {"SHA256SUMS", "README.md", ".gitattributes"}
# The checksums of the checksum lists, so that regenerating a list also fails a test.
LIST_CHECKSUMS = {
    "release_0_1_0": "67a2166ed263bcf93883b9bbce50a4926eda93ff77d34d768c4818def93d1512",
    "release_0_2_0": "d8d00c5c24efdf94e3724a5e42507f681df8207eaa0deba55471fae66867af3f",
}


def compute_checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    "release", sorted(path.name for path in FIXTURE_DIRECTORY.glob("release_*"))
)
def test_fixtures_match_their_checksums(release):
    directory = FIXTURE_DIRECTORY / release
    lines = (directory / "SHA256SUMS").read_text().splitlines()
    expected = {name: checksum for checksum, name in (line.split(maxsplit=1) for line in lines)}
    actual = {
        path.relative_to(directory).as_posix(): compute_checksum(path)
        for path in directory.rglob("*")
        if path.is_file() and path.name not in UNLISTED_FILES
    }
    assert actual == expected
    assert compute_checksum(directory / "SHA256SUMS") == LIST_CHECKSUMS[release]
