"""``judder restore``: loading a backup into unused topics."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from judder.cli.backup import print_backup_summary
from judder.cli.listing import print_remark, truncate_to_seconds
from judder.errors import InputError

app = typer.Typer()


@app.command()
def restore(
    file: Annotated[
        Path, typer.Argument(help="File from `judder backup`, or - for standard input.")
    ],
) -> None:
    """Restore a backup into topics that no worker has used, and create them if they are missing.

    Example: judder restore plant.backup
    """
    from judder.backup.restore import restore_backup
    from judder.records.times import format_time
    from judder.settings import Settings

    settings = Settings.from_environment()
    is_piped = str(file) == "-"
    try:
        with tempfile.TemporaryFile() if is_piped else file.open("rb") as source:
            if is_piped:  # a backup is read more than once, because it is validated first
                shutil.copyfileobj(sys.stdin.buffer, source)
            header, summary = restore_backup(settings, source)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from None
    created = truncate_to_seconds(format_time(header.created))
    print_remark(f"This is the backup of {header.prefix} from {created}.")
    print_backup_summary("Restored", summary)
    print_remark("Next: judder worker")
