"""The part of `judder status` that describes the machines: conditions, sensors and blind spots."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from judder.records.alarm import AlarmChange
from judder.records.literals import Condition
from judder.records.machine_settings import MachineSettings
from judder.records.status import SensorStatus
from judder.records.times import DAY
from judder.records.urgency import derive_machine_condition, to_condition, to_urgency
from judder.registry.topic import Registry
from judder.services.coverage.blind_spots import BlindSpot
from judder.services.coverage.scanner import BlindSpotScanner
from judder.services.machine_conditions import DisplayState, ScoringState
from judder.services.open_alarms import find_open_alarms
from judder.services.peers.comparison import PeerOutlier, find_outliers
from judder.services.peers.index import PeerIndex
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.results import query_late_row_counts
from judder.storage.influx.statuses import query_machine_statuses, query_worker_progress
from judder.storage.kafka.result_topics import read_alarms


class FleetStatus(NamedTuple):
    """The status of all machines of a site that are in service."""

    conditions: dict[str, Condition]
    open_alarms: dict[str, AlarmChange]  # by machine, the most urgent first
    unknown_causes: dict[str, list[DisplayState]]  # for each machine that is `unknown`
    silent_sensors: list[SensorStatus]
    long_silent_machines: list[str]  # those that have rows, but no status of any sensor
    faulty_sensors: list[SensorStatus]
    blind_spots: list[BlindSpot]  # only the persistent ones
    machine_settings: dict[str, MachineSettings]  # for each machine that the other fields name
    peer_outliers: dict[str, PeerOutlier]  # by machine, the highest ratio first
    late_counts: dict[str, int]  # by machine, the late records that no promoted run has scored


def read_fleet_status(settings: Settings, registry: Registry) -> FleetStatus:
    """Read the status from InfluxDB and Kafka. Raises ``JudderError`` if it would be incomplete."""
    now = time.time_ns()
    with (
        closing(InfluxDatabase(settings)) as db,
        closing(BlindSpotScanner(settings, db, registry)) as scanner,
        ThreadPoolExecutor(1) as executor,
    ):
        # Decoding years of alarms takes about as long as InfluxDB needs for the statuses.
        alarms_future = executor.submit(find_open_alarms, read_alarms(settings))
        scoring = _read_scoring_state(settings, db, now)
        scan = scanner.scan(now, scoring.silence_horizon)
        late_counts = query_late_row_counts(db)
        recent_machines = {status.machine for status in scan.sensors}
        if long_silent := scan.machines - recent_machines:
            statuses = query_machine_statuses(db)
            long_silent -= {status.machine for status in statuses if status.retired}
    open_alarms = alarms_future.result()

    # One sensor that is silent or has no condition is enough to make its machine unknown.
    causes: dict[str, set[DisplayState]] = {machine: {"silent"} for machine in long_silent}
    for status in scan.sensors:
        state = scoring.derive_state(status, now)
        if state in ("silent", "unscored") or status.condition == "unknown":
            causes.setdefault(status.machine, set()).add(state)
    conditions = {
        machine: _derive_condition(causes.get(machine, set()), open_alarms.get(machine))
        for machine in sorted({*recent_machines, *long_silent, *open_alarms})
    }
    names = {*conditions, *(spot.machine for spot in scan.blind_spots if spot.machine)}
    return FleetStatus(
        conditions=conditions,
        open_alarms=open_alarms,
        unknown_causes={
            machine: sorted(causes[machine])
            for machine in sorted(causes.keys() - open_alarms.keys())
        },
        silent_sensors=[
            status for status in scan.sensors if status.silent_at < scoring.silence_horizon
        ],
        long_silent_machines=sorted(long_silent),
        faulty_sensors=[
            status
            for status in scan.sensors
            if status.state == "sensor_fault" and status.silent_at >= now
        ],
        blind_spots=scan.get_persistent_blind_spots(),
        machine_settings={name: scan.plant.get_settings(name) for name in sorted(names)},
        peer_outliers=find_outliers(PeerIndex(scan.sensors, scan.plant, now)),
        late_counts={
            name: late_counts[name] for name in sorted(late_counts.keys() & scan.machines)
        },
    )


def _read_scoring_state(settings: Settings, db: InfluxDatabase, now: int) -> ScoringState:
    """Read the workers' progress. A site that was just restored has recent statuses and none."""
    progress = query_worker_progress(db, settings.prefix, now)
    if progress is None:
        newest_time = max((status.time for status in query_machine_statuses(db)), default=now)
        # Reports are queried for a day, so only a longer outage leaves none.
        is_running = now - newest_time < DAY
        return ScoringState(is_running, now if is_running else newest_time)
    return ScoringState.from_progress(progress, now)


def _derive_condition(causes: set[DisplayState], alarm: AlarmChange | None) -> Condition:
    # The alarms alone decide on `watch` and `alarm`, so that the counts agree with their list.
    urgency = derive_machine_condition(
        "unknown" if causes - {"silent"} else "ok",
        open_alarm=to_urgency(alarm.condition, alarm.urgent) if alarm else None,
        is_silent="silent" in causes,
    )
    return to_condition(urgency)
