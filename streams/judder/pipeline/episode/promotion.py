"""Replaces a machine's live state by that of a promoted backfill, and reconciles its alarm."""

from collections.abc import Sequence

from judder.pipeline.episode.episodes import update_episode
from judder.pipeline.output.statuses import StatusCollector
from judder.pipeline.policy import POLICY
from judder.pipeline.state import MachineState, SensorState
from judder.records.alarm import AlarmChange
from judder.records.machine_settings import MachineSettings
from judder.records.results import Results


def promote_state(
    live: MachineState,
    promoted: MachineState,
    open_changes: Sequence[AlarmChange],
    settings: MachineSettings,
    arrival_time: int,
    *,
    is_truncated: bool,
) -> Results:
    """Make `promoted` fit to succeed `live`. Return the new statuses and alarm changes.

    `open_changes` are those of the open episode in `promoted`. Its closed episodes give no change,
    so that nobody is notified of them.
    """
    for name, sensor in live.sensors.items():
        successor = promoted.sensors.get(name)
        if successor is None or not _is_scored(successor, is_truncated):
            promoted.sensors[name] = sensor
            continue
        successor.status_time = sensor.status_time  # a promotion is no sign of life
        if is_truncated:  # the alarm that proved the damage may precede the run's first record
            successor.damage = successor.damage or sensor.damage
    promoted.status_time = live.status_time or promoted.status_time

    results, statuses = Results(), StatusCollector(POLICY)
    _reconcile_episode(live, promoted, open_changes, settings, results)
    statuses.add_event(promoted, dict(promoted.sensors), settings, arrival_time)
    statuses.flush(results)
    return results


def _is_scored(sensor: SensorState, is_truncated: bool) -> bool:
    """Return whether the run had records of `sensor`, and could learn or adopt a baseline."""
    has_baseline = any(track.learner.baseline for track in sensor.tracks)
    return bool(sensor.cadence.last_time) and (has_baseline or not is_truncated)


def _reconcile_episode(
    live: MachineState,
    promoted: MachineState,
    open_changes: Sequence[AlarmChange],
    settings: MachineSettings,
    results: Results,
) -> None:
    """Continue from what has been announced, and add the changes that lead to the run's condition.

    An open live episode goes on, because people's acknowledgement and work order refer to it.
    """
    episode = promoted.episode
    # An acknowledgement was meant for another episode, since nobody has seen this one.
    is_new = episode and episode.start > live.last_cleared_at and not episode.acknowledged
    if is_new and live.episode is None:
        results.alarms += open_changes
    else:
        promoted.episode = live.episode
        promoted.last_cleared_at = max(promoted.last_cleared_at, live.last_cleared_at)
    # Summary rows come from the run, so only the alarm changes of this update are kept.
    summary, update = (promoted.summary, promoted.summary_time), Results()
    time = max((sensor.cadence.last_time for sensor in promoted.sensors.values()), default=0)
    onset = episode.start if episode and promoted.episode is None else None
    update_episode(promoted, settings, time, update, change_time=onset)
    promoted.summary, promoted.summary_time = summary
    results.alarms += update.alarms
