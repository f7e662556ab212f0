"""``judder backup``: saving a site's state, registry and alarms in one file."""

import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.listing import print_remark
from judder.errors import InputError, JudderError
from judder.text import format_count

if TYPE_CHECKING:
    from judder.backup.summary import BackupSummary
    from judder.settings import Settings

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="File to write, or - for standard output.")],
) -> None:
    """Save baselines, models, plant files, alarms and the notifier's state. Workers may be running.

    Example: judder backup plant.backup
    """
    from judder.backup.save import save_backup
    from judder.cli.output_paths import check_output_paths
    from judder.settings import Settings

    settings = Settings.from_environment()
    try:
        if str(file) == "-":
            if sys.stdout.isatty():
                raise InputError(
                    "a backup is binary, and standard output is a terminal",
                    "Redirect it to a file with >.",
                )
            summary = save_backup(settings, sys.stdout.buffer)
            sys.stdout.flush()
        else:
            check_output_paths([file], [])
            summary = _save_atomically(settings, file.resolve())
    except OSError as error:
        raise JudderError(f"cannot write {file}: {error.strerror}") from None
    print_backup_summary("Saved", summary)


def print_backup_summary(verb: str, summary: BackupSummary) -> None:
    """Print a sentence that starts with ``verb`` and lists the counts, and then any warnings."""
    counts = [
        f"the state of {format_count(summary.machine_count, 'machine')}",
        format_count(summary.open_alarm_count, "open alarm"),
        format_count(summary.baseline_count, "learned baseline"),
        format_count(summary.model_count, "trained model"),
        f"{format_count(summary.plant_file_count, 'version')} of the plant file",
    ]
    unscored = format_count(summary.unscored_count, "record")
    print_remark(f"{verb} {', '.join(counts)}, and {unscored} still to score.")
    for warning in summary.warnings:
        print_remark(warning)


def _save_atomically(settings: Settings, path: Path) -> BackupSummary:
    """Write to a temporary file, and replace ``path`` only once that is complete and synced."""
    from judder.backup.save import save_backup

    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file", "Use - for a pipe.")
    descriptor, temporary_name = tempfile.mkstemp(".partial", f".{path.name}.", path.parent)
    temporary_path = Path(temporary_name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            summary = save_backup(settings, file)
            file.flush()
            os.fsync(descriptor)
        # A scheduled backup after the loss of the cluster must not replace the last good one.
        if not summary.machine_count and _has_snapshots(path):
            raise InputError(
                f"{path} contains the state of machines, and this site has none",
                "To recover them, run `judder restore`. Otherwise choose another file name.",
            )
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    return summary


def _has_snapshots(path: Path) -> bool:
    from judder.records.backup_file import BackupSnapshot, read_backup

    try:
        with path.open("rb") as file:
            return isinstance(next(read_backup(file)[1], None), BackupSnapshot)
    except OSError, JudderError:
        return False
