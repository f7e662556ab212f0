"""The rules that detect blind spots: the causes that keep a machine from being monitored.

Times and durations are in ns, except for a sensor's sending ``interval``, which is in seconds.
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Literal

import msgspec
from msgspec.structs import replace

from judder.records.machine_settings import MachineSettings
from judder.records.silence import compute_silence_deadline
from judder.records.status import SensorStatus, compute_status_lag
from judder.records.times import DAY, HOUR, MINUTE, SECOND, format_duration, format_time
from judder.services.coverage.rejection_tracker import RejectionStreak, RejectionTracker
from judder.text import capitalize_first

BlindSpotKind = Literal[
    "lost", "retention", "silent", "faulty", "rejected", "scattered",
    "clock", "never-sent", "idle", "learning", "battery",
]  # fmt: skip
BLIND_SPOT_TITLES: dict[BlindSpotKind, str] = {
    "lost": "Records lost",
    "retention": "Records at risk",
    "silent": "Silent",
    "faulty": "Faulty sensor",
    "rejected": "Records rejected",
    "scattered": "Split among partitions",
    "clock": "Wrong clock",
    "never-sent": "Never sent",
    "idle": "Idle for long",
    "learning": "Still learning",
    "battery": "Low battery",
}
# If this many machines get the same blind spot together, they are assumed to share one cause.
MIN_COMMON_CAUSE_MACHINES = 5
# A stop or a learning period is a blind spot once it exceeds this multiple of its typical duration.
_OVERRUN_FACTOR = 3
# This exceeds a long weekend, which is not yet among the recorded stops of a new machine.
_MIN_IDLE_DURATION = 4 * DAY
_MIN_LEARNING_DURATION = DAY
# The timeout for a machine's first chunk when no other machine has a known sending interval.
_DEFAULT_FIRST_CHUNK_TIMEOUT = HOUR
# A plant's machines are stopped for a shutdown, or commissioned, over about a day.
_GRADUAL_ONSET_TOLERANCE = 12 * HOUR


class BlindSpot(msgspec.Struct, frozen=True, gc=False):
    """One cause of missing monitoring.

    Without ``machine`` it concerns the plant, and without ``sensor`` the entire machine.
    """

    kind: BlindSpotKind
    since: int
    reason: str
    machine: str | None = None
    sensor: str | None = None
    site: str | None = None
    line: str | None = None
    # A blind spot that is not yet persistent is not reported, but helps to detect a common cause.
    is_persistent: bool = True
    onset_range: tuple[int, int] = (0, 0)  # the earliest and the latest possible time of the cause
    machines: tuple[str, ...] = ()  # the affected machines, if the blind spot concerns the plant


def find_sensor_blind_spots(
    sensors: Iterable[SensorStatus], now: int, scored_until: int
) -> list[BlindSpot]:
    """Return the blind spots that follow from the sensors' statuses.

    Every record that Kafka received before ``scored_until`` has been scored. A sensor is silent
    only if it was already overdue then, because a later record may be waiting for a worker.
    """
    blind_spots: dict[tuple[str, str | None, str | None], BlindSpot] = {}
    for status in sensors:
        candidates = [_detect_silence(status, now, scored_until)]
        if status.silent_at >= scored_until:
            candidates += [
                _detect_sensor_fault(status),
                _detect_wrong_clock(status),
                _detect_long_stop(status),
                _detect_slow_learning(status),
                _detect_low_battery(status),
            ]
        for blind_spot in filter(None, candidates):
            key = blind_spot.kind, blind_spot.machine, blind_spot.sensor
            if key not in blind_spots or blind_spot.is_persistent > blind_spots[key].is_persistent:
                blind_spots[key] = blind_spot
    return list(blind_spots.values())


def find_rejection_blind_spots(
    rejections: RejectionTracker, known_machines: Container[str], intervals: Mapping[str, float]
) -> Iterator[BlindSpot]:
    """Yield the blind spots that rejected and lost records cause.

    Args:
        rejections: The recent rejections.
        known_machines: The machines that were scored or are in the plant file. Many unknown names
            are pooled into one blind spot of the plant.
        intervals: The shortest sending interval of each machine in seconds, which gives the
            `onset_range` of its blind spot.
    """
    pooled = {
        key: streak
        for key, streak in rejections.streaks.items()
        if key is None or key not in known_machines
    }
    if len(pooled) < MIN_COMMON_CAUSE_MACHINES:
        pooled = {None: pooled[None]} if None in pooled else {}
    if len(pooled) > 1 or any(streak.is_persistent for streak in pooled.values()):
        yield _build_pooled_blind_spot(pooled)
    for key, streak in rejections.streaks.items():
        if key is not None and key not in pooled:
            yield BlindSpot(
                "rejected",
                streak.first_time,
                f"Its records are rejected: {streak.last_reason}",
                machine=key,
                is_persistent=streak.is_persistent,
                onset_range=_estimate_sudden_onset(streak.first_time, intervals.get(key)),
            )
    for machine, (since, _) in rejections.scattered.items():
        reason = (
            "Its records arrive in several Kafka partitions, so its alarms clear late. Send all of "
            "them through one partitioner that hashes the key"
        )
        onset_range = _estimate_sudden_onset(since, intervals.get(machine))
        yield BlindSpot("scattered", since, reason, machine=machine, onset_range=onset_range)
    if losses := rejections.losses.values():
        reason = (
            f"Kafka's retention deleted {sum(loss.record_count for loss in losses):,} records "
            "before they were scored. Add workers, or increase the chunk topic's retention"
        )
        yield BlindSpot("lost", min(loss.reported_at for loss in losses), reason)


def find_never_sent_blind_spots(
    listed_since: Mapping[str, int],
    plant: Mapping[str, MachineSettings],
    intervals: Mapping[str, float],
    scored_until: int,
) -> Iterator[BlindSpot]:
    """Yield a blind spot for each machine that is in the plant file and has never sent a record.

    It becomes persistent after the silence timeout of the most frequent machine of the same type.

    Args:
        listed_since: For each such machine, the time since which the plant file has listed it.
        plant: The settings of the machines in the plant file.
        intervals: The shortest sending interval of each machine that sends.
        scored_until: The append time up to which all records have been scored.
    """
    intervals_by_type: dict[str | None, float] = {}  # None stands for all types
    for machine, interval in intervals.items():
        for key in (None, plant[machine].type if machine in plant else None):
            intervals_by_type[key] = min(interval, intervals_by_type.get(key, interval))
    for machine, since in listed_since.items():
        settings = plant[machine]
        if expected_interval := intervals_by_type.get(settings.type, intervals_by_type.get(None)):
            deadline = compute_silence_deadline(since, expected_interval)
        else:
            deadline = since + _DEFAULT_FIRST_CHUNK_TIMEOUT
        yield BlindSpot(
            "never-sent",
            since,
            "It is in the plant file, but no chunk has been received under this name",
            machine=machine,
            site=settings.site,
            line=settings.line,
            is_persistent=scored_until > deadline,
            onset_range=_estimate_sudden_onset(since, None),
        )


def suppress_silence_of_rejected_sensors(
    blind_spots: list[BlindSpot], rejections: RejectionTracker
) -> list[BlindSpot]:
    """Mark a sensor's silence as not persistent if the sensor sends records that are rejected."""

    def is_caused_by_rejections(blind_spot: BlindSpot) -> bool:
        streak = rejections.streaks.get(blind_spot.machine)
        if blind_spot.kind not in ("silent", "never-sent") or not (streak and streak.is_persistent):
            return False
        return blind_spot.sensor is None or not streak.sensors.isdisjoint((None, blind_spot.sensor))

    return [
        replace(blind_spot, is_persistent=False)
        if is_caused_by_rejections(blind_spot)
        else blind_spot
        for blind_spot in blind_spots
    ]


def _build_pooled_blind_spot(streaks: Mapping[str | None, RejectionStreak]) -> BlindSpot:
    names = tuple(sorted(filter(None, streaks)))
    origin = f"under {len(names):,} names that were never scored" if names else "with no usable key"
    newest = max(streaks.values(), key=lambda streak: streak.last_time)
    reason = f"Records {origin} are rejected. The newest reason: {newest.last_reason}"
    since = min(streak.first_time for streak in streaks.values())
    return BlindSpot("rejected", since, reason, machines=names)


def _detect_silence(status: SensorStatus, now: int, scored_until: int) -> BlindSpot | None:
    if now < (status.time + status.silent_at) // 2:
        return None
    cadence = "It has sent only one window"
    if status.interval is not None:
        cadence = f"It usually sends every {format_duration(status.interval * SECOND)}"
    reason = f"{cadence}, and its last condition was {status.condition}"
    next_due = status.time + (round(status.interval * SECOND) if status.interval else DAY)
    onset_range = status.time - MINUTE, next_due + compute_status_lag(status.interval) + MINUTE
    is_persistent = status.silent_at < scored_until
    return _build_blind_spot("silent", status, status.time, reason, is_persistent, onset_range)


def _detect_sensor_fault(status: SensorStatus) -> BlindSpot | None:
    if (since := status.faulty_since) is None:
        return None
    # It must last for three windows and a minute, because a start or an impact can clip a window.
    is_persistent = status.sampled - since >= max(1.5 * (status.interval or 0) * SECOND, MINUTE)
    cause = capitalize_first(status.reason or "its signal is unusable")
    reason = f"{cause}. Check its cable and mounting"
    onset_range = _estimate_sudden_onset(since, status.interval)
    return _build_blind_spot("faulty", status, since, reason, is_persistent, onset_range)


def _detect_wrong_clock(status: SensorStatus) -> BlindSpot | None:
    if status.clock_offset is None or (since := status.clock_since) is None:
        return None
    offset = status.clock_offset * SECOND
    direction = "behind" if offset > 0 else "ahead of"
    clock_date = f", at {format_time(status.time - round(offset))[:10]}" if offset > DAY else ""
    reason = (
        f"The times of {status.sensor} are {format_duration(abs(offset))} {direction} their "
        f"arrival{clock_date}. Set the gateway's clock. The machine is still monitored"
    )
    onset_range = _estimate_sudden_onset(since, status.interval)
    return _build_blind_spot("clock", status, since, reason, status.clock_wrong, onset_range)


def _detect_long_stop(status: SensorStatus) -> BlindSpot | None:
    if (since := status.idle_since) is None:
        return None
    duration, typical_duration = status.sampled - since, (status.usual_idle or 0) * SECOND
    comparison = "it has had no long stop before"
    if typical_duration:
        comparison = f"its recent stops took {format_duration(typical_duration)} at most"
    reason = (
        f"According to {status.sensor} it has been stopped for {format_duration(duration)}, and "
        f"{comparison}. If it is running, check the sensor"
    )
    is_persistent = duration > max(_OVERRUN_FACTOR * typical_duration, _MIN_IDLE_DURATION)
    onset_range = _estimate_gradual_onset(since)
    return _build_blind_spot("idle", status, since, reason, is_persistent, onset_range)


def _detect_slow_learning(status: SensorStatus) -> BlindSpot | None:
    duration = (status.learning_for or 0) * SECOND
    expected_duration = (status.usual_learning or 0) * SECOND
    if (since := status.learning_since) is None or duration <= expected_duration:
        return None
    reason = (
        f"It has run for {format_duration(duration)} with no baseline for {status.sensor}, "
        f"although learning should take {format_duration(expected_duration)}. "
        "Check its `regime`, `rpm` and sample rate"
    )
    is_persistent = duration > max(_OVERRUN_FACTOR * expected_duration, _MIN_LEARNING_DURATION)
    onset_range = _estimate_gradual_onset(since)
    return _build_blind_spot("learning", status, since, reason, is_persistent, onset_range)


def _detect_low_battery(status: SensorStatus) -> BlindSpot | None:
    """Detect a low battery, which is an early warning that the sensor will become silent."""
    if (since := status.low_battery_since) is None:
        return None
    charge = max(status.battery or 0, 0)
    reason = f"Its battery is at {charge:.0f}%. Replace it before the sensor stops sending"
    return _build_blind_spot("battery", status, since, reason, True, _estimate_gradual_onset(since))


def _build_blind_spot(
    kind: BlindSpotKind,
    status: SensorStatus,
    since: int,
    reason: str,
    is_persistent: bool,
    onset_range: tuple[int, int],
) -> BlindSpot:
    return BlindSpot(
        kind,
        since,
        reason,
        machine=status.machine,
        sensor=status.sensor if kind in ("silent", "faulty", "battery") else None,
        site=status.site,
        line=status.line,
        is_persistent=is_persistent,
        onset_range=onset_range,
    )


def _estimate_sudden_onset(first_seen: int, interval: float | None) -> tuple[int, int]:
    """Bound the time of a cause that began up to one sending interval before ``first_seen``."""
    return first_seen - round((interval or 0) * SECOND) - MINUTE, first_seen + MINUTE


def _estimate_gradual_onset(first_seen: int) -> tuple[int, int]:
    return first_seen - _GRADUAL_ONSET_TOLERANCE, first_seen + _GRADUAL_ONSET_TOLERANCE
