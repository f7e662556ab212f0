"""Checking machine, sensor and regime names against a site's data, to catch mistyped names."""

import difflib
import logging
import time
from contextlib import closing

from judder.errors import InputError, JudderError
from judder.records.chunk import Event
from judder.records.registry_entry import ActivationScope
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError
from judder.storage.influx.results import (
    has_regime,
    query_machine_names,
    query_recent_regimes,
    query_sensor_names,
    query_worker_prefixes,
)
from judder.storage.kafka.consumer_group import read_backlog
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import list_stored_machines

_BACKLOG_SEARCH_SECONDS = 20
_MAX_LISTED_NAMES = 8  # with no similar name to suggest, up to this many known names are listed
log = logging.getLogger(__name__)


def is_database_shared(settings: Settings, db: InfluxDatabase) -> bool:
    """Return whether the workers of another site also write to ``db``."""
    return bool(query_worker_prefixes(db) - {settings.prefix})


def list_site_machines(settings: Settings, db: InfluxDatabase) -> set[str]:
    """Return the machines that this site's workers have scored.

    The database is faster to query than the state topic, but its rows do not name their prefix.
    """
    if is_database_shared(settings, db):
        return list_stored_machines(settings)
    return query_machine_names(db)


def require_machine(
    settings: Settings, machine: str, sensor: str | None = None, regime: str | None = None
) -> None:
    """Raise ``InputError`` unless a measurement with these names is scored or in the backlog."""
    with closing(KafkaReader(settings)) as reader, closing(InfluxDatabase(settings)) as db:
        # The offsets are read first, so a record that is scored meanwhile is still in the search.
        backlog = {item.partition: item.offsets for item in read_backlog(reader)}
        try:
            error = _check_scored_names(settings, db, machine, sensor, regime)
        except InfluxUnavailableError as database_error:
            if sensor or regime:
                log.warning("The sensor and regime are not checked: %s", database_error)
            error = _check_known("machine", machine, list_stored_machines(settings))
        if error is None:
            return
        deadline = time.monotonic() + _BACKLOG_SEARCH_SECONDS
        key = machine.encode(errors="replace")
        for record in reader.read_ranges(settings.get_topic_name("chunks"), backlog):
            entries, _ = decode_records([record] if record.key == key else [])
            if any(
                not isinstance(entry.record, Event)
                and sensor in (None, entry.record.sensor)
                and regime in (None, entry.record.regime)
                for entry in entries
            ):
                return
            if time.monotonic() > deadline:
                log.warning(
                    "%s The name is accepted, because the workers' backlog is too long to search.",
                    error,
                )
                return
    raise error


def get_target_warning(registry: Registry, scope: ActivationScope, name: str) -> str | None:
    """Return a warning if the machine or type for which a model is activated is unknown.

    An unknown name is not an error, because a model may be published before its machine sends.
    """
    plant = registry.view.get_plant()
    if scope == "type":
        if name in plant.types:
            return None
        warning = f"The plant file has no type {name!r}, so the model scores nothing yet."
        return f"{warning} {_format_suggestion(name, set(plant.types))}".strip()
    try:
        if name not in plant.machines:
            require_machine(registry.settings, name)
    except InputError as error:
        return f"The model scores nothing yet: {error}"
    except JudderError as error:
        return f"The machine's name could not be checked: {error}"
    return None


def _check_scored_names(
    settings: Settings, db: InfluxDatabase, machine: str, sensor: str | None, regime: str | None
) -> InputError | None:
    """Return the error for the first of the names that no scored record has, if any."""
    error = _check_known("machine", machine, list_site_machines(settings, db))
    if error is None and sensor is not None:
        error = _check_known("sensor", sensor, query_sensor_names(db, machine), machine)
    if error is None and regime is not None and not has_regime(db, machine, regime):
        error = _check_known("regime", regime, query_recent_regimes(db, machine), machine)
    return error


def _check_known(
    parameter: str, name: str, known_names: set[str], machine: str | None = None
) -> InputError | None:
    if name in known_names:
        return None
    scope = "" if machine is None else f" of {machine!r}"
    return InputError(
        f"no chunk has been received for the {parameter} {name!r}{scope}",
        _format_suggestion(name, known_names) or "Check the name, and JUDDER_PREFIX.",
    )


def _format_suggestion(name: str, known_names: set[str]) -> str:
    names_by_lowercase = {known_name.lower(): known_name for known_name in known_names}
    matches = difflib.get_close_matches(name.lower(), names_by_lowercase, 3)
    suggestions = [names_by_lowercase[match] for match in matches]
    if not suggestions and len(known_names) <= _MAX_LISTED_NAMES:
        suggestions = sorted(known_names)
    return f"Did you mean {' or '.join(map(repr, suggestions))}?" if suggestions else ""
