"""``judder alarms``: the changes of alarm episodes, or the alarms that are open."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.listing import (
    JsonOption,
    print_json,
    print_remark,
    print_table,
    truncate_to_milliseconds,
)
from judder.errors import JudderError
from judder.records.names import format_machine_name
from judder.records.times import format_time, parse_duration
from judder.text import format_count

if TYPE_CHECKING:
    from judder.records.alarm import AlarmChange
    from judder.services.alarm_history import LatestResult
    from judder.settings import Settings

app = typer.Typer()
_MAX_UNFILTERED_ROWS = 50


@app.command()
def alarms(
    only_open: Annotated[
        bool,
        typer.Option("--open", help="List the open episodes with current values, worst first."),
    ] = False,
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="List only this machine's changes.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="List only this recent period, such as 8h or 7d."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the changes of alarm episodes, oldest first.

    Example: judder alarms --open
    """
    from judder.services.alarm_history import read_alarm_history
    from judder.settings import Settings

    settings = Settings.from_environment()
    start = time.time_ns() - parse_duration(since) if since else 0
    history = read_alarm_history(settings, machine)
    candidates = history.open_alarms.values() if only_open else history.changes
    changes = [change for change in candidates if change.time >= start]
    results = _read_latest_results(settings, changes) if only_open and changes else {}
    if as_json:
        print_json(
            [
                _serialize_change(change, history.is_episode_open(change))
                | ({"latest": _serialize_result(results.get(change.machine))} if only_open else {})
                for change in changes
            ]
        )
        return
    if changes and only_open:
        _print_open_alarms(changes, results)
    elif changes:
        _print_changes(changes, len(changes) if machine or since else _MAX_UNFILTERED_ROWS)
    if history.open_alarms:
        print_remark(f"{format_count(len(history.open_alarms), 'open episode')}.")
    else:
        print_remark("No episode is open.")


def _read_latest_results(
    settings: Settings, open_alarms: Sequence[AlarmChange]
) -> dict[str, LatestResult]:
    from judder.services.alarm_history import read_latest_results

    try:
        return read_latest_results(settings, open_alarms)
    except JudderError as error:
        print_remark(f"Each reason is from its episode's last change, and may be outdated: {error}")
        return {}


def _serialize_change(change: AlarmChange, is_open: bool) -> dict[str, object]:
    from msgspec.structs import asdict

    times = {"time": format_time(change.time), "episode": format_time(change.episode)}
    return {**asdict(change), **times, "open": is_open}


def _serialize_result(result: LatestResult | None) -> dict[str, object] | None:
    from msgspec.structs import asdict

    return None if result is None else {**asdict(result), "time": format_time(result.time)}


def _print_open_alarms(changes: Sequence[AlarmChange], results: dict[str, LatestResult]) -> None:
    rows = []
    for change in changes:
        latest = results.get(change.machine, change)
        rows.append(
            [
                truncate_to_milliseconds(format_time(change.episode)),
                format_machine_name(change.machine, change.label, change.criticality),
                latest.sensor,
                _format_condition(change),
                change.change,
                _format_fault(latest),
                latest.reason,
            ]
        )
    print_table(["since", "machine", "sensor", "condition", "last change", "fault", "reason"], rows)


def _print_changes(changes: Sequence[AlarmChange], max_row_count: int) -> None:
    rows = [
        [
            truncate_to_milliseconds(format_time(change.time)),
            format_machine_name(change.machine, change.label, change.criticality),
            change.sensor,
            change.change,
            _format_condition(change),
            _format_fault(change),
            change.reason,
        ]
        for change in changes[-max_row_count:]
    ]
    print_table(["time", "machine", "sensor", "change", "condition", "fault", "reason"], rows)
    if omitted_count := len(changes) - len(rows):
        print_remark(
            f"And {format_count(omitted_count, 'older change')}: use --since or --machine."
        )


def _format_fault(result: AlarmChange | LatestResult) -> str | None:
    from judder.records.names import format_fault

    trained_class = result.diagnosis and f"trained model: {result.diagnosis}"
    fault = result.fault and format_fault(result.fault, result.component)
    return "; ".join(filter(None, (fault, trained_class))) or None


def _format_condition(change: AlarmChange) -> str:
    return "urgent alarm" if change.urgent else change.condition
