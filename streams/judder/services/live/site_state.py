"""The state of a site at one time, from which every page, API response and report is built."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from judder.errors import JudderError
from judder.records.fault_labels import resolve_labels
from judder.records.literals import FAULT_NAMES
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from judder.records.results import Annotation
from judder.records.times import format_duration, format_time
from judder.records.urgency import rank_by_urgency
from judder.services.alarms import (
    Alarm,
    OperatorAction,
    build_machine_alarms,
    get_work_list_key,
    merge_actions,
)
from judder.services.coverage.blind_spots import BlindSpot
from judder.services.live.database_state import DatabaseState
from judder.services.live.episode_log import Episode
from judder.services.live.kafka_state import KafkaState
from judder.services.live.poller import PollResult
from judder.services.machine_conditions import (
    MAX_WORKER_LAG,
    MachineCondition,
    ScoringState,
    build_machine_condition,
)
from judder.services.peers.comparison import PeerComparison, PeerOutlier, compare_machine
from judder.services.peers.index import PeerIndex
from judder.services.peers.jobs import PeerJob, build_peer_job
from judder.text import capitalize_first

_INTERRUPTED_STATES = ("unavailable", "unscored")


class CoverageState(NamedTuple):
    """The part of a site's state that comes from the scan for blind spots."""

    blind_spots: list[BlindSpot]  # only the persistent ones
    site_machines: set[str]  # excludes those of other sites in the same database
    errors: list[str]  # why some kinds of blind spot could not be checked
    peers: PeerIndex = PeerIndex((), Plant(), 0)
    outliers: Mapping[str, PeerOutlier] = {}  # by machine, the highest ratio first
    plant_error: str | None = None  # why those two may be incomplete


class StalenessWarning(NamedTuple):
    """A reason why the state may be out of date."""

    headline: str
    detail: str
    as_of: int | None  # the time at which the affected data was last current
    remedy: str


@dataclass(frozen=True)
class SiteState:
    """An immutable view of a site's alarms, machines and blind spots at the time ``now``."""

    now: int
    kafka: PollResult[KafkaState]
    database: PollResult[DatabaseState]
    coverage: PollResult[CoverageState]
    pending_events: list[Annotation]  # those that Kafka has and no worker has scored
    # After an outage of Kafka, gateways need time to resend. Until then, this limits the horizon.
    max_silence_horizon: int | None = None
    selection: frozenset[str] | None = None  # the machines that are listed; None means all
    # A request builds only the alarms and actions of the machines that it shows.
    _alarms_by_machine: dict[str, dict[int, Alarm]] = field(default_factory=dict, init=False)
    _actions_by_machine: dict[str, list[OperatorAction]] = field(default_factory=dict, init=False)

    @cached_property
    def alarms(self) -> list[Alarm]:
        """The open alarms in work list order, followed by all closed ones, the newest first."""
        return [*self.open_alarms.values(), *self.iter_closed_alarms()]

    @cached_property
    def open_alarms(self) -> dict[str, Alarm]:
        """The open alarms by machine, in work list order."""
        index = self.kafka.value.episodes
        # With the previous episode, an alarm can refer to a repair that did not help.
        names = filter(self._is_selected, index.open)
        alarms = (self._build_alarms(name, index.by_machine[name][-2:])[-1] for name in names)
        return {alarm.machine: alarm for alarm in sorted(alarms, key=get_work_list_key)}

    @cached_property
    def peer_jobs(self) -> dict[str, PeerJob]:
        """The machines that are far above their peers, in work list order."""
        compared_until = (self.coverage.read_at or 0) - MAX_WORKER_LAG
        jobs = (
            build_peer_job(
                outlier, self.get_settings(name), self.list_actions(name), compared_until, self.now
            )
            for name, outlier in self.coverage.value.outliers.items()
            if self._is_selected(name)
        )
        return {job.machine: job for job in sorted(jobs, key=lambda job: job.sort_key)}

    @cached_property
    def actions(self) -> list[OperatorAction]:
        """All scored and pending actions, the oldest first."""
        machines = {
            *self.database.value.event_keys,
            *(item.machine for item in self.pending_events),
        }
        names = filter(self._is_selected, sorted(machines))
        actions = (action for machine in names for action in self.list_actions(machine))
        return sorted(actions, key=lambda action: action.event.time)

    @cached_property
    def machines(self) -> dict[str, MachineCondition]:
        """Every machine that was scored or is in the plant file, the most urgent first."""
        database = self.database.value
        scored_machines = set(database.statuses)
        if database.is_shared:
            scored_machines &= self.coverage.value.site_machines
        names = {*scored_machines, *self.kafka.value.plant.machines, *self.open_alarms}
        machines = sorted(
            map(self.get_machine_condition, filter(self._is_selected, names)),
            key=lambda machine: (
                rank_by_urgency(machine.urgency, machine.settings.criticality),
                machine.name.casefold(),
            ),
        )
        return {machine.name: machine for machine in machines}

    @property
    def machines_in_service(self) -> list[MachineCondition]:
        """The machines that are not retired, the most urgent first."""
        return [machine for machine in self.machines.values() if machine.urgency != "retired"]

    @cached_property
    def unmonitored_machines(self) -> list[MachineCondition]:
        """The machines that have no condition and no blind spot to explain it.

        A machine that is merely stopped still counts as monitored. This list and
        ``interrupted_machines`` have no machine in common.
        """
        explained = {
            name
            for blind_spot in self.coverage.value.blind_spots
            for name in (blind_spot.machine, *blind_spot.machines)
        }
        return [
            machine
            for machine in self.machines.values()
            if machine.urgency == "unknown"
            and machine.state not in ("idle", "running", *_INTERRUPTED_STATES)
            and machine.name not in explained
        ]

    @cached_property
    def interrupted_machines(self) -> list[MachineCondition]:
        """The machines that have no current result because a service is down or behind."""
        return [item for item in self.machines.values() if item.state in _INTERRUPTED_STATES]

    @property
    def blind_spot_count(self) -> int:
        """The number of rows in the list of blind spots. An interruption is one row."""
        row_count = len(self.coverage.value.blind_spots) + len(self.unmonitored_machines)
        return row_count + bool(self.interrupted_machines)

    @cached_property
    def fault_labels(self) -> list[str]:
        """Judder's fault names, followed by the other labels that repairs at this site have had."""
        events = *self.database.value.events.values(), *self.pending_events
        labels = resolve_labels(event.fault for event in events if event.fault)
        return list(dict.fromkeys([*FAULT_NAMES, *sorted(labels.values())]))

    @property
    def are_alarms_known(self) -> bool:
        """Whether Kafka has ever been read. If not, an empty list of alarms means nothing."""
        return self.kafka.read_at is not None

    @property
    def are_results_known(self) -> bool:
        """Whether InfluxDB, which has the statuses and the operators' actions, has been read."""
        return self.database.read_at is not None

    @property
    def is_complete(self) -> bool:
        return self.are_alarms_known and self.are_results_known

    @cached_property
    def scoring(self) -> ScoringState:
        scoring = ScoringState.from_progress(
            self.database.value.worker_progress, self.now, is_kafka_available=not self.kafka.error
        )
        if self.max_silence_horizon is None:
            return scoring
        horizon = min(scoring.silence_horizon, self.max_silence_horizon)
        return scoring._replace(silence_horizon=horizon)

    @cached_property
    def warnings(self) -> list[StalenessWarning]:
        """The reasons why the state may be out of date. An outage hides those that it causes."""
        warnings = []
        if self.kafka.error:
            cause = capitalize_first(self.kafka.error)
            detail = f"Nothing is being scored, and actions cannot be sent. {cause}"
            remedy = "Start Kafka, or restore the connection to it."
            warnings.append(StalenessWarning("Kafka is down.", detail, self.kafka.read_at, remedy))
        if self.database.error:
            detail = f"Conditions and trends are not known. {self.database.error}"
            remedy, as_of = (
                "Start InfluxDB, or restore the connection to it.",
                self.database.read_at,
            )
            warnings.append(StalenessWarning("InfluxDB is down.", detail, as_of, remedy))
        if warnings:
            return warnings
        as_of = self.database.value.scored_until
        if as_of is None or not self.scoring.is_running:
            detail = "Nothing is being scored, so a machine may have got worse without an alarm."
            return [
                StalenessWarning("No worker is reporting.", detail, as_of, "Start the workers.")
            ]
        if (lag := self.now - as_of) > MAX_WORKER_LAG:
            headline = f"The workers are {format_duration(lag)} behind."
            detail, remedy = "Newer data is not scored yet.", "Wait for the workers, or add some."
            return [StalenessWarning(headline, detail, as_of, remedy)]
        return []

    @property
    def as_of(self) -> int | None:
        """The time up to which all of the state is current, or None if a source was never read."""
        if not self.is_complete:
            return None
        times = self.kafka.read_at, self.database.read_at, *(item.as_of for item in self.warnings)
        return min(filter(None, times))

    def require_scored(self, time: int) -> None:
        """Raise ``JudderError`` if scoring has stopped before ``time``."""
        scored_until = self.database.value.scored_until
        if not self.scoring.is_running and time > (scored_until or 0):
            since = f" since {format_time(scored_until)}" if scored_until else ""
            raise JudderError(f"{self.warnings[0].headline} Nothing has been scored{since}.")

    def require_current(self) -> None:
        """Raise ``JudderError`` if Kafka or InfluxDB is down."""
        if error := self.kafka.error or self.database.error:
            raise JudderError(error)

    def get_settings(self, machine: str) -> MachineSettings:
        return self.kafka.value.plant.get_settings(machine)

    def get_machine_condition(self, machine: str) -> MachineCondition:
        """Return the current condition of ``machine``, which need not be among ``machines``."""
        return build_machine_condition(
            machine,
            self.get_settings(machine),
            self.database.value.statuses.get(machine),
            self.open_alarms.get(machine),
            self.now,
            scoring=self.scoring,
            is_status_current=not self.database.error,
            is_alarm_current=not self.kafka.error,
        )

    def compare_with_peers(self, machine: str) -> list[PeerComparison]:
        """Return the comparisons of ``machine``, the highest ratio first."""
        coverage = self.coverage.value
        outlier = coverage.outliers.get(machine)
        is_strict = outlier is None or outlier.is_strict
        return compare_machine(coverage.peers, machine, is_strict=is_strict)

    def list_alarms(self, machine: str) -> list[Alarm]:
        """Return the alarms of ``machine``, the newest first."""
        alarms = self._get_alarms_by_start(machine).values()
        return sorted(alarms, key=lambda alarm: (alarm.end is not None, -(alarm.end or 0)))

    def list_actions(self, machine: str) -> list[OperatorAction]:
        """Return the scored and pending actions on ``machine``, the oldest first."""
        if machine not in self._actions_by_machine:
            database = self.database.value
            pending = (event for event in self.pending_events if event.machine == machine)
            keys = database.event_keys.get(machine, ())
            self._actions_by_machine[machine] = merge_actions(database, keys, pending)
        return self._actions_by_machine[machine]

    def iter_closed_alarms(
        self, since: int = 0, is_match: Callable[[str], bool] = bool, skip_count: int = 0
    ) -> Iterator[Alarm]:
        """Yield the alarms that ended from ``since`` on, the newest first, building each on demand.

        ``is_match`` selects machines by name, and the first ``skip_count`` matches are omitted.
        """
        recent = takewhile(lambda key: key[0] >= since, reversed(self.kafka.value.episodes.closed))
        matches = (
            (machine, start)
            for _, machine, start in recent
            if self._is_selected(machine) and is_match(machine)
        )
        for machine, start in islice(matches, skip_count, None):
            yield self._get_alarms_by_start(machine)[start]

    def has_results(self, machine: str) -> bool:
        """Return whether ``machine`` belongs to this site and has a status or an open alarm."""
        condition = self.machines.get(machine)
        return condition is not None and bool(condition.status or condition.alarm)

    def _is_selected(self, machine: str) -> bool:
        return self.selection is None or machine in self.selection

    def _get_alarms_by_start(self, machine: str) -> dict[int, Alarm]:
        if machine not in self._alarms_by_machine:
            episodes = self.kafka.value.episodes.by_machine.get(machine, ())
            alarms = self._build_alarms(machine, episodes)
            self._alarms_by_machine[machine] = {alarm.start: alarm for alarm in alarms}
        return self._alarms_by_machine[machine]

    def _build_alarms(self, machine: str, episodes: Sequence[Episode]) -> list[Alarm]:
        settings, actions = self.get_settings(machine), self.list_actions(machine)
        alarms = build_machine_alarms(episodes, settings, self.database.value, actions, self.now)
        for alarm in alarms:
            alarm.are_actions_known = self.are_results_known
        return alarms
