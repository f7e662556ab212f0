"""The main loop of ``judder notify``. It shares nothing with the workers, so cannot block them."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from judder.errors import InputError, JudderError
from judder.notifier.alarm_notices import AlarmNotices
from judder.notifier.background_scan import BackgroundScan
from judder.notifier.blind_spot_notices import BlindSpotNotices
from judder.notifier.heartbeat import Heartbeat
from judder.notifier.lag_monitor import MAX_DEFERRAL, LagMonitor
from judder.notifier.message import NotificationMessage
from judder.notifier.notice import MISSED_SUBJECT, Notice, NotifiedState, is_due
from judder.notifier.sender import NotificationSender
from judder.notifier.state import NotifierState
from judder.records.plant import Plant
from judder.records.times import SECOND
from judder.services.coverage.blind_spots import BlindSpotKind
from judder.services.coverage.scanner import CoverageScan
from judder.settings import Settings
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.result_topics import AlarmFollower

log = logging.getLogger("judder.notify")

# The heartbeat stops once every remote receiver has failed for this long, because the notifier is
# then of no use.
DELIVERY_FAILURE_TIMEOUT_SECONDS = 300.0
_SHUTDOWN_TIMEOUT_SECONDS = 5  # for each message that is being sent


class Destination(NamedTuple):
    """A receiver, or the standard output."""

    derive_key: Callable[[str], str]  # maps a salt to a storage key that is the same in every run
    name: str
    send: Callable[[NotificationMessage], None]  # raises `JudderError` on failure
    is_remote: bool = True
    is_per_alarm: bool = False


class NotifierOptions(NamedTuple):
    """The options of ``judder notify``."""

    group_delay: int  # how long a notice waits for others to share its message, in ns
    max_lag: int  # how far behind the workers may be before that is notified, in ns
    includes_watch: bool  # whether the condition `watch` is notified


def run_notifier(
    settings: Settings,
    destinations: Sequence[Destination],
    options: NotifierOptions,
    heartbeat: Heartbeat | None,
    stop_event: threading.Event,
) -> None:
    """Notify ``destinations`` until ``stop_event`` is set.

    An outage of Kafka or InfluxDB does not end the loop; it is notified like any other problem.
    """
    poll_interval_seconds = min(1.0, options.group_delay / SECOND / 4)
    with ExitStack() as stack:
        loop = _NotifierLoop(settings, destinations, options, stack)
        while not stop_event.wait(poll_interval_seconds):
            loop.run_once()
            if heartbeat and loop.can_deliver():
                heartbeat.ping_if_due(time.monotonic())
        loop.finish()


class _NotifierLoop:
    """The notifier's connections and state. ``stack`` closes the connections."""

    def __init__(
        self,
        settings: Settings,
        destinations: Sequence[Destination],
        options: NotifierOptions,
        stack: ExitStack,
    ) -> None:
        self._settings, self._options = settings, options
        # Every run reads the alarms topic from its start: it is small, and shows what is open.
        self._alarm_follower = AlarmFollower(stack.enter_context(closing(KafkaReader(settings))))
        self._state = stack.enter_context(closing(NotifierState(settings)))
        scan_interval = options.group_delay / SECOND / 2
        self._background_scan = stack.enter_context(
            closing(BackgroundScan(settings, scan_interval, self._list_notified_subjects))
        )
        self._lag_monitor = LagMonitor(
            settings.prefix, options.max_lag, 2 * options.group_delay, time.time_ns()
        )
        self._alarms = AlarmNotices()
        self._blind_spots = BlindSpotNotices()
        self._plant = Plant()  # from the last scan
        self._peer_notices: list[Notice] = []
        self._senders = {
            destination: NotificationSender(
                destination.name,
                destination.send,
                self._build_message,
                options.group_delay / SECOND,
                is_per_alarm=destination.is_per_alarm,
            )
            for destination in destinations
        }
        self._receiver_keys: dict[Destination, str] = {}  # empty until the state is loaded
        # The state is loaded again before the first alarm or blind spot is sent, because a backup
        # may have been restored since the notifier started on empty topics.
        self._is_state_reloaded = False
        self._is_kafka_down = False
        self._failed_scan_kinds: set[BlindSpotKind] = set()
        self._has_deferred_alarms = False
        self._stored_cursors: dict[Destination, NotifiedState | None] = {}
        self._ended_read_time = 0  # when the newest ended alarm was read, in ns
        self._missed_since: dict[Destination, int] = {}  # when each began to have pending ones

    def run_once(self) -> None:
        """Run one iteration of the loop.

        1. Apply the result of a finished scan for lag and blind spots, and start one if it is due.
        2. Collect the results of the messages that have been sent in the background.
        3. Read new alarm changes, and store those results. This follows step 1, so that the alarms
           cover every row that the scan saw.
        4. Start sending whatever is due to each receiver.
        """
        self._apply_scan()
        if self._receiver_keys and not self._is_kafka_down:
            self._background_scan.start_if_due(
                self._lag_monitor.scored_until, is_awaited=self._has_deferred_alarms
            )

        self._collect_results()

        self._sync_with_kafka()

        notices = self._list_current_notices()
        for destination, sender in self._senders.items():
            includes_missed = self._can_send_missed(destination)
            sender.send_due_notices(notices, time.monotonic(), includes_missed=includes_missed)

    def can_deliver(self) -> bool:
        """Return False if every remote receiver has been failing for too long."""
        failure_start_times = [
            sender.failing_since
            for destination, sender in self._senders.items()
            if destination.is_remote
        ]
        if not failure_start_times:
            return True
        return time.monotonic() - max(failure_start_times) < DELIVERY_FAILURE_TIMEOUT_SECONDS

    def finish(self) -> None:
        """Wait for the messages that are being sent, and store their results."""
        self._collect_results(_SHUTDOWN_TIMEOUT_SECONDS)
        self._store_cursors()
        self._state.flush()

    def _build_message(self, notices: list[Notice]) -> NotificationMessage:
        settings = self._settings
        return NotificationMessage(notices, settings.grafana_url, settings.console_url, self._plant)

    def _apply_scan(self) -> None:
        result = self._background_scan.take_result()
        if result is None or self._is_kafka_down:
            return
        if result.scan is None:
            self._lag_monitor.record_influx_failure(result.time, result.error)
            self._blind_spots.notices, self._peer_notices = [], []
            return
        self._plant = result.scan.plant
        self._lag_monitor.record_progress(result.progress, result.time)
        self._lag_monitor.record_statuses(result.scan.sensors, result.time)
        self._update_blind_spots(result.scan, result.time)
        if result.peers:
            self._peer_notices = result.peers.notices
            self._drop_subjects(result.peers.dropped_subjects)

    def _update_blind_spots(self, scan: CoverageScan, now: int) -> None:
        for kind in scan.errors_by_kind.keys() - self._failed_scan_kinds:
            log.warning("Cannot check for `%s` blind spots: %s", kind, scan.errors_by_kind[kind])
        self._failed_scan_kinds = set(scan.errors_by_kind)
        unreliable_kinds = set(self._failed_scan_kinds)
        if not self._lag_monitor.can_detect_silence(now):
            unreliable_kinds |= {"silent", "never-sent"}
        notified_subjects = self._list_notified_subjects()
        self._blind_spots.update(
            scan.blind_spots, scan.sensors, notified_subjects, unreliable_kinds, now
        )
        self._blind_spots.add_labels(scan.plant)
        self._drop_subjects(self._blind_spots.dropped_subjects)

    def _list_notified_subjects(self) -> set[str]:
        return {subject for sender in self._senders.values() for subject in sender.notified}

    def _drop_subjects(self, subjects: Sequence[str]) -> None:
        for destination, receiver_key in self._receiver_keys.items():
            self._state.update(receiver_key, self._senders[destination].drop_subjects(subjects))

    def _collect_results(self, timeout: float = 0) -> None:
        for destination, sender in self._senders.items():
            changes = sender.collect_result(time.monotonic(), timeout)
            if destination in self._receiver_keys:
                self._state.update(self._receiver_keys[destination], changes)

    def _sync_with_kafka(self) -> None:
        """Read new alarm changes, load the state if needed, and store its changes.

        This makes one attempt, so that the loop can go on to notify receivers of an outage.
        """
        try:
            for change in self._alarm_follower.read_new_changes():
                self._alarms.add_change(change, time.time_ns())
            if ended := self._alarms.take_ended_alarms():
                self._ended_read_time = time.time_ns()
                for sender in self._senders.values():
                    sender.missed.add(ended)
            if not self._receiver_keys:
                self._load_state()
                topic = self._settings.get_topic_name("alarms")
                log.info("Watching %s. Receivers: %d.", topic, len(self._senders))
            elif self._should_reload_state():
                self._load_state()
                self._is_state_reloaded = True
                # These were derived from the previous state.
                self._blind_spots.notices, self._peer_notices = [], []
            for sender in self._senders.values():
                sender.discard_known_alarms(self._alarms.get_notice)
            self._store_cursors()
            self._state.flush()
        except InputError:
            raise
        except JudderError as error:
            if not self._is_kafka_down:
                log.warning("%s Trying again.", error)
            self._is_kafka_down = True
            problem = f"Kafka at {self._settings.kafka} is unavailable"
            self._lag_monitor.record_kafka_failure(time.time_ns(), problem)
        else:
            self._is_kafka_down = False

    def _load_state(self) -> None:
        """Merge what earlier runs notified with what this run notified while Kafka was down."""
        salt, states_by_receiver = self._state.load()
        self._receiver_keys = {
            destination: destination.derive_key(salt) for destination in self._senders
        }
        self._state.split_by_address(states_by_receiver, self._receiver_keys.values())
        for destination, sender in self._senders.items():
            receiver_key = self._receiver_keys[destination]
            stored = states_by_receiver[receiver_key]
            self._stored_cursors[destination] = stored.pop(MISSED_SUBJECT, None)
            sender.missed.seek(self._stored_cursors[destination])
            unsaved = {
                subject: state
                for subject, state in sender.notified.items()
                if subject not in stored
            }
            self._state.update(receiver_key, unsaved)
            sender.notified = stored | sender.notified

    def _store_cursors(self) -> None:
        for destination, receiver_key in self._receiver_keys.items():
            cursor = self._senders[destination].missed.state
            if cursor != self._stored_cursors[destination]:
                self._state.update(receiver_key, {MISSED_SUBJECT: cursor})
                self._stored_cursors[destination] = cursor

    def _can_send_missed(self, destination: Destination) -> bool:
        """Return False while a backlog is being scored, so that its alarms share one notice."""
        pending, now = self._senders[destination].missed.pending, time.time_ns()
        if not pending or not self._is_state_reloaded:
            self._missed_since.pop(destination, None)
            return False
        is_deferred = now - self._missed_since.setdefault(destination, now) < MAX_DEFERRAL and (
            self._lag_monitor.should_defer(
                pending[-1].machine, pending[-1].end, self._ended_read_time, now
            )
        )
        self._has_deferred_alarms |= is_deferred
        return not is_deferred

    def _should_reload_state(self) -> bool:
        """Return whether a notice may be due, and the state is not reloaded yet."""
        if self._is_state_reloaded:
            return False
        if any(sender.missed.pending for sender in self._senders.values()):
            return True
        notices = [*(alarm.notice for alarm in self._alarms), *self._blind_spots.notices]
        return any(is_due(notice, None) for notice in (*notices, *self._peer_notices))

    def _list_current_notices(self) -> list[Notice]:
        """Return each subject's current notice, except those that must be deferred."""
        monitoring_notices = [self._lag_monitor.notice] if self._lag_monitor.notice else []
        if self._should_reload_state():
            return monitoring_notices  # an earlier run may have sent any of the others
        now = time.time_ns()
        alarm_notices, self._has_deferred_alarms = [], False
        for notice, read_time in self._alarms:
            if self._lag_monitor.should_defer(notice.machine, notice.time, read_time, now):
                self._has_deferred_alarms = True
            elif self._options.includes_watch or notice.kind != "watch":
                alarm_notices.append(notice)
        return monitoring_notices + alarm_notices + self._peer_notices + self._blind_spots.notices
