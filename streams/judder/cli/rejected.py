"""``judder rejected``: list or resend the records that workers have rejected."""

import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.listing import (
    JsonOption,
    print_json,
    print_remark,
    print_table,
    truncate_to_seconds,
)
from judder.records.times import format_time, parse_duration
from judder.text import format_count

if TYPE_CHECKING:
    from judder.records.rejection import Rejection
    from judder.services.rejections import ResendCounts

app = typer.Typer()
_MAX_ROWS = 50


@app.command()
def rejected(
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="Select only this machine's records.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Select only this recent period, such as 8h or 7d."),
    ] = None,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Select only records whose reason contains TEXT.")
    ] = "",
    resend: Annotated[
        bool,
        typer.Option("--resend", help="Send the selected records again. Fix the cause first."),
    ] = False,
    map_file: Annotated[
        Path | None,
        typer.Option(
            "--map", metavar="FILE", help="With --resend, translate MQTT messages with this map."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the rejected records with their reasons, or send them again.

    Example: judder rejected --since 1d --reason version --resend
    """
    from judder.gateway.mapping import read_map
    from judder.services.rejections import read_rejections, resend_rejected_records
    from judder.settings import Settings

    settings = Settings.from_environment()
    start = time.time_ns() - parse_duration(since) if since else 0
    rejections = read_rejections(settings, machine=machine, since=start, reason=reason)
    if resend:
        message_map = read_map(map_file) if map_file else None
        counts = resend_rejected_records(settings, rejections, message_map)
        if as_json:
            print_json(counts._asdict())
        else:
            _print_resend_counts(counts)
    elif as_json:
        print_json([_serialize_rejection(rejection) for rejection in rejections])
    else:
        _print_newest_rejections(rejections)


def _serialize_rejection(rejection: Rejection) -> dict[str, object]:
    from msgspec.structs import asdict

    return {
        **asdict(rejection),
        "appended": format_time(rejection.appended),
        "time": None if rejection.time is None else format_time(rejection.time),
    }


def _print_newest_rejections(rejections: Iterable[Rejection]) -> None:
    newest = deque(enumerate(rejections, 1), _MAX_ROWS)
    if not newest:
        print_remark("No rejected records.")
        return
    rows = [
        [
            truncate_to_seconds(format_time(rejection.appended)),
            f"{rejection.partition}:{rejection.offset}",
            rejection.key,
            rejection.sensor,
            rejection.reason,
        ]
        for _, rejection in newest
    ]
    print_table(["time", "partition:offset", "key", "sensor", "reason"], rows)
    total_count, _ = newest[-1]
    if omitted_count := total_count - len(rows):
        omitted = format_count(omitted_count, "older record")
        print_remark(f"And {omitted}: use --machine, --reason or --json.")


def _print_resend_counts(counts: ResendCounts) -> None:
    print(f"Sent {format_count(counts.sent, 'record')} again.")
    if counts.unusable:
        print(f"Skipped {format_count(counts.unusable, 'record')} that would be rejected again.")
    if counts.gone:
        print(f"Retention has deleted {format_count(counts.gone, 'record')}.")
