"""``judder status``: whether the plant is being monitored, and which machines need attention."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer

from judder.cli.listing import (
    JsonOption,
    format_late_notice,
    format_names,
    print_json,
    sanitize_text,
    truncate_to_seconds,
)
from judder.errors import JudderError
from judder.records.literals import CONDITIONS
from judder.records.names import format_machine_name
from judder.records.times import SECOND, format_duration, format_time
from judder.text import format_count

if TYPE_CHECKING:
    from judder.records.status import SensorStatus
    from judder.services.fleet_status import FleetStatus
    from judder.services.stream_status import StreamStatus

app = typer.Typer()
_MAX_DETAIL_LINES = 10
_CAUSE_LABELS = {
    "sensor_fault": "faulty sensor",
    "running": "no condition yet",
    "unscored": "scoring is interrupted",
}


@app.command()
def status(as_json: JsonOption = False) -> None:
    """Show the workers, the lag, the machines by condition, blind spots and rejected records.

    Example: judder status --json
    """
    from judder.registry.topic import Registry
    from judder.services.fleet_status import read_fleet_status
    from judder.services.stream_status import read_stream_status
    from judder.settings import Settings

    settings = Settings.from_environment()
    with Registry(settings) as registry:  # shared, because parsing a large plant file is slow
        stream = read_stream_status(settings, registry)
        try:
            fleet = read_fleet_status(settings, registry)
        except JudderError as error:
            # While the database is down, the lag is the most useful information.
            if as_json:
                print_json(_serialize_stream(stream) | {"error": str(error)})
            else:
                _print_status(stream, None)
            raise
    if as_json:
        print_json(_serialize_stream(stream) | _serialize_fleet(fleet))
    else:
        _print_status(stream, fleet)


def _serialize_stream(stream: StreamStatus) -> dict[str, object]:
    rejections = stream.rejections
    return {
        "prefix": stream.prefix,
        "workers": [
            {"id": worker.client_id, "host": worker.host, "partitions": worker.partitions}
            for worker in stream.workers
        ],
        "partitions": stream.partition_count,
        "lag": stream.uncommitted_count,
        "lag_seconds": stream.lag_seconds,
        "lost": stream.lost_count,
        "rejects": rejections.total,
        "rejects_last_day": rejections.recent,
        "newest_reject": rejections.newest.reason if rejections.newest else None,
        "registry_problems": stream.registry_problems,
    }


def _serialize_fleet(fleet: FleetStatus) -> dict[str, object]:
    return {
        "machines": _count_conditions(fleet),
        "urgent_machines": _list_urgent_machines(fleet),
        "open_machines": [
            {"machine": machine, "condition": change.condition}
            for machine, change in fleet.open_alarms.items()
        ],
        "above_peers": [
            outlier.comparison.to_builtins() | {"since": format_time(outlier.since)}
            for outlier in fleet.peer_outliers.values()
        ],
        "labels": {
            name: {"label": settings.label, "criticality": settings.criticality}
            for name, settings in fleet.machine_settings.items()
            if settings.label or settings.criticality != "normal"
        },
        "late": sum(fleet.late_counts.values()),
        "late_machines": [
            {"machine": machine, "records": count} for machine, count in fleet.late_counts.items()
        ],
        "unknown_machines": [
            {"machine": machine, "causes": causes}
            for machine, causes in fleet.unknown_causes.items()
        ],
        "silent_sensors": [
            *map(_serialize_sensor, fleet.silent_sensors),
            *(
                {"machine": machine, "sensor": None, "last": None}
                for machine in fleet.long_silent_machines
            ),
        ],
        "faulty_sensors": [
            _serialize_sensor(sensor) | {"reason": sensor.reason} for sensor in fleet.faulty_sensors
        ],
        "blind_spots": [
            {
                "kind": spot.kind,
                "machine": spot.machine,
                "sensor": spot.sensor,
                "since": format_time(spot.since),
                "reason": spot.reason,
            }
            for spot in fleet.blind_spots
        ],
    }


def _serialize_sensor(sensor: SensorStatus) -> dict[str, object]:
    return {"machine": sensor.machine, "sensor": sensor.sensor, "last": format_time(sensor.time)}


def _count_conditions(fleet: FleetStatus) -> dict[str, int]:
    counts = Counter(fleet.conditions.values())
    return {condition: counts[condition] for condition in reversed(CONDITIONS)}


def _list_urgent_machines(fleet: FleetStatus) -> list[str]:
    return sorted(machine for machine, change in fleet.open_alarms.items() if change.urgent)


def _print_status(stream: StreamStatus, fleet: FleetStatus | None) -> None:
    _print_workers(stream)
    if fleet:
        _print_machines(fleet)
        _print_peer_outliers(fleet)
        _print_blind_spots(fleet)
        if counts := fleet.late_counts:
            details = [f"{name}: {format_count(count, 'record')}" for name, count in counts.items()]
            _print_section("Late", format_late_notice(sum(counts.values()), list(counts)), details)
    total, recent, newest = stream.rejections
    if total:
        summary = f"{total:,}, of which {recent:,} in the last day. See `judder rejected`."
        _print_section("Rejects", summary, [f"newest: {newest.reason}"] if newest else [])
    else:
        _print_section("Rejects", "none")
    if problems := stream.registry_problems:
        summary = f"{len(problems):,} skipped; the last valid entries remain in effect"
        _print_section("Registry", summary, problems)


def _print_workers(stream: StreamStatus) -> None:
    if stream.workers:
        summary = f"{len(stream.workers)} on {format_count(stream.partition_count, 'partition')}"
    else:
        summary = "none, so nothing is being scored. Start `judder worker`."
    details = [
        f"{worker.client_id} at {worker.host}: {format_count(len(worker.partitions), 'partition')}"
        for worker in stream.workers
    ]
    _print_section("Workers", summary, details)
    if stream.uncommitted_count:
        records = format_count(stream.uncommitted_count, "record")
        age = format_duration(stream.lag_seconds * SECOND)
        _print_section("Lag", f"{records} not committed, the oldest sent {age} ago")
    else:
        _print_section("Lag", "none")
    if stream.lost_count:
        records = format_count(stream.lost_count, "record")
        _print_section("LOST", f"retention deleted {records} that no worker read")


def _print_machines(fleet: FleetStatus) -> None:
    counts = _count_conditions(fleet)
    summary = ", ".join(f"{count:,} {condition}" for condition, count in counts.items())
    if fleet.open_alarms:
        summary += ". See `judder alarms --open`."
    groups = {"URGENT, act now": _list_urgent_machines(fleet), "alarm": [], "watch": []}
    for machine, change in fleet.open_alarms.items():
        groups.setdefault(change.condition, []).append(machine)
    unknown_groups: dict[str, list[str]] = {}
    for machine, causes in fleet.unknown_causes.items():
        for cause in causes:
            title = f"unknown, {_CAUSE_LABELS.get(cause, cause)}"
            unknown_groups.setdefault(title, []).append(machine)
    details = [
        f"{title}: {_format_machines(fleet, machines)}"
        for title, machines in (*groups.items(), *sorted(unknown_groups.items()))
        if machines
    ]
    _print_section("Machines", summary if fleet.conditions else "none yet", details)


def _print_peer_outliers(fleet: FleetStatus) -> None:
    if details := [
        f"{_format_machine(fleet, machine)}: {outlier.comparison.format_reason()}"
        for machine, outlier in fleet.peer_outliers.items()
    ]:
        _print_section("Peers", f"{format_count(len(details), 'machine')} far above", details)


def _print_blind_spots(fleet: FleetStatus) -> None:
    silent = [
        f"{_format_machine(fleet, sensor.machine)} / {sensor.sensor}: "
        f"since {truncate_to_seconds(format_time(sensor.time))}"
        for sensor in fleet.silent_sensors
    ]
    silent += [
        f"{_format_machine(fleet, machine)}: no row in the last 30 days"
        for machine in fleet.long_silent_machines
    ]
    _print_section("Silent", format_count(len(silent), "sensor"), silent)
    faulty = [
        f"{_format_machine(fleet, sensor.machine)} / {sensor.sensor}: {sensor.reason}"
        for sensor in fleet.faulty_sensors
    ]
    _print_section("Faulty", format_count(len(faulty), "sensor"), faulty)
    others = [
        f"{_format_machine(fleet, spot.machine)}: {spot.reason}" if spot.machine else spot.reason
        for spot in fleet.blind_spots
        if spot.kind not in ("silent", "faulty")
    ]
    if others:
        _print_section("Blind", format_count(len(others), "other blind spot"), others)


def _format_machine(fleet: FleetStatus, machine: str) -> str:
    settings = fleet.machine_settings[machine]
    return format_machine_name(machine, settings.label, settings.criticality)


def _format_machines(fleet: FleetStatus, machines: Iterable[str]) -> str:
    return format_names([_format_machine(fleet, machine) for machine in machines])


def _print_section(title: str, summary: str, details: Sequence[str] = ()) -> None:
    print(f"{title:10}{summary}")
    for line in details[:_MAX_DETAIL_LINES]:
        print(f"{'':12}{sanitize_text(line)}")
    if len(details) > _MAX_DETAIL_LINES:
        print(f"{'':12}and {len(details) - _MAX_DETAIL_LINES:,} more: use --json")
