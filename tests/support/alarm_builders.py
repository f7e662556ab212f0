"""Builders of episodes, events and alarms for the tests of the services."""

from judder.records.alarm import AlarmChange
from judder.records.plant import parse_plant
from judder.records.results import Annotation
from judder.records.times import DAY, HOUR
from judder.services.live.database_state import EMPTY_DATABASE_STATE, get_event_key, group_keys
from judder.services.live.episode_log import EpisodeLog
from judder.services.live.kafka_state import KafkaState
from judder.services.live.poller import PollResult
from judder.services.live.site_state import CoverageState, SiteState
from judder.simulation import START

NOW = START + 10 * DAY
PLANT = parse_plant('[machines]\nvital = { criticality = "high" }\nspare = { criticality = "low" }')


def make_episode(*steps, machine="pump", start=START, **change_fields):
    """Make hourly changes. Each step has a change and an urgency, as in `escalated urgent`."""
    changes = []
    for index, (change, urgency) in enumerate(step.split() for step in steps):
        changes.append(
            AlarmChange(
                id=f"{machine}{start}{index}",
                machine=machine,
                time=start + index * HOUR,
                episode=start,
                change=change,
                condition=urgency.replace("urgent", "alarm"),
                sensor="de",
                urgent=urgency == "urgent",
                **change_fields,
            )
        )
    return {(machine, start): tuple(changes)}


def make_event(kind, change_count=1, time=NOW - HOUR, **fields):
    """Make an event of `pump` that was scored after `change_count` changes of its episode."""
    defaults = {"sampled": time, "episode": START, "changes": change_count, "severity": 1.0}
    return Annotation(time, "pump", kind, None, None, kind, **defaults | fields)


def make_alarms(episodes, *scored_events, **options):
    return make_state(episodes, *scored_events, **options).alarms


def make_state(episodes, *scored_events, pending=(), **database_fields):
    events = {get_event_key(event): event for event in scored_events}
    database = EMPTY_DATABASE_STATE._replace(
        events=events, event_keys=group_keys(events), **database_fields
    )
    index = EpisodeLog().update(change for changes in episodes.values() for change in changes)
    sources = KafkaState(index, PLANT), database, CoverageState([], set(), [])
    return SiteState(NOW, *(PollResult(value, NOW) for value in sources), list(pending))
