"""Whether an operator's event refers to a machine's comparison with its peers."""

import time
from contextlib import closing

from judder.errors import JudderError
from judder.records.chunk import Event
from judder.registry.topic import Registry
from judder.services.peers.comparison import find_outlier
from judder.services.peers.index import PeerIndex
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.statuses import query_sensor_statuses


def is_peer_event(index: PeerIndex, event: Event) -> bool:
    """Return whether ``event`` acts on an outlier, or reopens one that was accepted."""
    if event.event == "reopen":
        return any(
            target.level.is_accepted for target in index.levels_by_machine.get(event.machine, ())
        )
    return find_outlier(index, event.machine, is_retained=True) is not None


def check_peer_event(settings: Settings, event: Event) -> bool:
    """Read the current levels for ``is_peer_event``. Return False if they cannot be read."""
    now = time.time_ns()
    try:
        with Registry(settings) as registry, closing(InfluxDatabase(settings)) as db:
            plant = registry.view.get_plant()
            has_type = plant.get_settings(event.machine).type is not None
            statuses = query_sensor_statuses(db, now) if has_type else []
    except JudderError:
        return False
    return is_peer_event(PeerIndex(statuses, plant, now), event)
