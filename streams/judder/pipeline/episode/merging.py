"""Merges the states that several partitions have kept of one machine."""

from collections.abc import Sequence

from judder.pipeline.snapshot import decode_snapshot, encode_snapshot
from judder.records.results import CONDITION_RANK


def merge_partial_states(snapshots: Sequence[bytes]) -> bytes:
    """Return the first of `snapshots` with each sensor's newest state and the most urgent episode.

    The other snapshots count only if they are partial, since any other state precedes the split.
    """
    merged, *others = map(decode_snapshot, snapshots)
    episodes = [merged.episode]
    for other in (state for state in others if state.is_partial):
        for name, sensor in other.sensors.items():
            known = merged.sensors.get(name)
            if known is None or sensor.cadence.last_time > known.cadence.last_time:
                merged.sensors[name] = sensor
        episodes.append(other.episode)
        merged.last_cleared_at = max(merged.last_cleared_at, other.last_cleared_at)
        merged.summary_time = max(merged.summary_time, other.summary_time)
        merged.status_time = max(merged.status_time, other.status_time)
    merged.episode = max(
        (episode for episode in episodes if episode and episode.start > merged.last_cleared_at),
        key=lambda episode: (CONDITION_RANK[episode.condition], episode.urgent, episode.changed_at),
        default=None,
    )
    return encode_snapshot(merged)
