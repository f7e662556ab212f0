"""Validates a command's output paths before the command starts its work."""

import os
from collections.abc import Iterable
from pathlib import Path

from judder.errors import InputError


def check_output_paths(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Check that each output is writable and conflicts with no input and no other output.

    None stands for an option that was not passed, and is skipped.

    Raises:
        InputError: If an output is not writable, is the same file as another path, or is a CSV
            file in an input directory.
    """
    used_paths = [path for path in inputs if path]
    for path in filter(None, outputs):
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a directory", "Pass a file name.")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: the directory {path.parent} does not exist")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: permission denied")
        for other in used_paths:
            if _is_same_file(path, other):
                raise InputError(f"writing {path} would overwrite {other}", "Choose another name.")
            if path.resolve().parent == other.resolve() and path.suffix.lower() == ".csv":
                raise InputError(
                    f"{path} is in the input directory {other}, so it would be read as a recording",
                    "Write it to another directory.",
                )
        used_paths.append(path)


def _is_same_file(first: Path, second: Path) -> bool:
    if first.resolve() == second.resolve():
        return True
    return first.exists() and second.exists() and first.samefile(second)  # detects hard links
