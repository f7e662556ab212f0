"""The fault suite: it streams a simulated plant while workers, Kafka and InfluxDB fail."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

from judder.records.chunk import Event
from judder.records.times import MINUTE
from judder.settings import TOPIC_NAMES
from judder.simulation import START, Fault, RotatingMachine, Sampling, merge_by_time
from tests.support.cluster import BROKER_IDS, OFFSETS_TOPIC
from tests.support.influx_proxy import InfluxProxy
from tests.support.reference_run import (
    compute_reference_results,
    find_alarm_differences,
    find_row_differences,
)
from tests.support.servers import IsolatedSite
from tests.support.side_services import BackfillDriver, GatewayDriver, NotifierDriver

WORKER_FAULT_KINDS = ("kill", "join", "freeze", "leave")
KAFKA_FAULT_KINDS = (
    "stop_coordinator",
    "move_leaders",
    "kill_leader",
    "kill_coordinator",
    "freeze_broker",
    "lose_quorum",
    "roll_brokers",
    "restart_kafka",
)
# Each kind's value for `InfluxProxy.fault`.
PROXY_FAULTS = {
    "slow": "slow",
    "disconnect": "disconnect",
    "429": 429,
    "500": 500,
    "401": 401,
    "400": 400,
}
FAULT_KINDS = (*WORKER_FAULT_KINDS, *KAFKA_FAULT_KINDS, "restart_influxdb", *PROXY_FAULTS)
PARTITION_COUNT = 8
MAX_WORKER_COUNT = 3
# An estimate that only sets the publishing rate, so that records flow during every fault.
ESTIMATED_SECONDS_PER_FAULT = 15
PUBLISH_INTERVAL_SECONDS = 0.2
# The product's goal is 30 s. This limit only ends a run in which rows never resume.
RECOVERY_TIMEOUT_SECONDS = 150


class FaultSuiteResult(NamedTuple):
    row_count: int
    alarm_count: int
    fault_counts: Counter
    backfill_count: int
    # The seconds until every partition had a new row, each with the fault that preceded it.
    recovery_times: list[tuple[float, str]]
    differences: list[str]  # from the reference run; empty if the suite passed


def build_fault_schedule(count, seed):
    """Return ``count`` fault kinds in random order, with every kind and extra worker kills.

    The first is always a kill, so that one happens while the machines are still learning.
    """
    kinds = list(islice(cycle((*FAULT_KINDS[1:], "kill", "kill")), count - 1))
    random.Random(seed).shuffle(kinds)
    return ["kill", *kinds]


def run_fault_suite(
    cluster, directory, machine_count, window_count, kinds, seed=0, on_recovery=lambda *_: None
):
    """Inject the faults in ``kinds`` while a plant streams, and compare with a reference run.

    ``cluster`` is a ``KafkaCluster`` that nothing else uses. ``on_recovery`` receives each item of
    ``recovery_times``. A process that exits by itself fails the run, and is never restarted.
    """
    records = list(merge_by_time(*_generate_streams(machine_count, window_count, seed)))
    with (
        IsolatedSite(cluster.env, directory, PARTITION_COUNT) as site,
        InfluxProxy(cluster.env["JUDDER_INFLUX_URL"]) as proxy,
        closing(GatewayDriver(site, PARTITION_COUNT)) as gateways,
        closing(NotifierDriver(site)) as notifier,
        closing(BackfillDriver(site)) as backfills,
    ):
        injector = _FaultInjector(cluster, site, proxy, gateways, seed, on_recovery)
        injector.side_processes = [gateways.process, notifier.process]
        remaining_kinds = list(kinds)
        publisher = threading.Thread(
            target=_publish_gradually, args=(gateways, records, remaining_kinds), daemon=True
        )
        injector.add_worker()
        publisher.start()
        gateways.measure_row_latency(RECOVERY_TIMEOUT_SECONDS)
        while remaining_kinds:
            backfills.ensure_running()
            injector.sleep_randomly(0, 2)
            injector.inject_fault(remaining_kinds[0])
            del remaining_kinds[0]
        publisher.join()
        site.wait_for_rows(len(gateways.sent_keys), timeout=600)
        backfills.finish()
        reference = compute_reference_results(site)
        differences = notifier.find_differences(reference.alarms)
        injector.stop_workers()
        differences += [
            *gateways.find_differences(reference.rows),
            *find_row_differences(site, reference.rows),
            *find_alarm_differences(site, reference.alarms),
            *backfills.find_differences(reference.rows),
            *(f"rejected: {record.value}" for record in site.read("rejected")),
        ]
    return FaultSuiteResult(
        row_count=len(reference.rows),
        alarm_count=len(reference.alarms),
        fault_counts=Counter(kinds),
        backfill_count=len(backfills.run_names),
        recovery_times=injector.recovery_times,
        differences=differences,
    )


def _generate_streams(machine_count, window_count, seed):
    """Yield streams of chunks and events. Staggered starts keep some machine always learning."""
    for index in range(machine_count):
        start = START + index * window_count // machine_count * MINUTE
        onset = (170 + index * 7 % max(1, window_count - 260)) * MINUTE
        kind = ("outer_race", "inner_race", "flat")[index % 3]
        end = onset + (45 if index % 4 else window_count) * MINUTE  # some alarms stay open
        faults = (Fault(kind, begins=onset, grows=20 * MINUTE, ends=end),)
        sampling = Sampling(every=MINUTE, window=1024, start=start)
        machine = RotatingMachine(f"Pumpe Süd {index}", seed, sampling=sampling, faults=faults)
        yield machine.chunks(window_count * MINUTE)
        yield [Event(machine.name, start + onset + 40 * MINUTE + 1, "ack")]
        if index % 2:
            yield [Event(machine.name, start + onset + 70 * MINUTE + 1, "relearn")]


def _publish_gradually(gateways, records, remaining_kinds):
    """Spread ``records`` over the faults in ``remaining_kinds``, which another thread shortens."""
    sent_count, target_count = 0, 0.0
    while remaining_kinds and sent_count < len(records):
        remaining_seconds = ESTIMATED_SECONDS_PER_FAULT * (len(remaining_kinds) + 1)
        target_count += PUBLISH_INTERVAL_SECONDS * (len(records) - sent_count) / remaining_seconds
        gateways.send(records[sent_count : int(target_count)])
        sent_count = int(target_count)
        time.sleep(PUBLISH_INTERVAL_SECONDS)
    gateways.send(records[sent_count:])


class _FaultInjector:
    """Owns the worker processes, injects one fault at a time, and waits for the recovery."""

    def __init__(self, cluster, site, proxy, gateways, seed, on_recovery):
        self._cluster, self._site, self._proxy, self._gateways = cluster, site, proxy, gateways
        self._random = random.Random(seed)
        self._on_recovery = on_recovery
        self._workers = []
        self.side_processes = []  # like the workers, these must never exit
        self.recovery_times = []
        self._actions_by_kind = {
            "kill": self._kill_worker,
            "join": self.add_worker,
            "freeze": self._freeze_worker,
            "leave": self._remove_worker,
            "stop_coordinator": self._stop_coordinator,
            "move_leaders": self._move_leaders,
            "kill_leader": self._kill_leader,
            "kill_coordinator": self._kill_coordinator,
            "freeze_broker": self._freeze_broker,
            "lose_quorum": self._lose_quorum,
            "roll_brokers": self._roll_brokers,
            "restart_kafka": partial(self._restart_server, "kafka", "kill"),
            "restart_influxdb": self._restart_influxdb,
            **{kind: partial(self._degrade_influx, fault) for kind, fault in PROXY_FAULTS.items()},
        }

    def inject_fault(self, kind):
        self._actions_by_kind[kind]()
        self._wait_for_rows(kind)
        self._wait_for_workers()
        if kind in KAFKA_FAULT_KINDS:
            self._cluster.wait_for_replicas()

    def add_worker(self):
        self._start_worker()
        self._wait_for_workers()

    def stop_workers(self):
        self._assert_all_running()
        for worker in self._workers:
            worker.terminate()
            worker.wait(120)

    def sleep_randomly(self, min_seconds, max_seconds):
        time.sleep(self._random.uniform(min_seconds, max_seconds))

    def _remove_worker(self):
        if len(self._workers) == 1:
            self.add_worker()
        worker = self._pop_random_worker()
        worker.terminate()
        worker.wait(120)

    def _kill_worker(self):
        self._pop_random_worker().kill()
        self._start_worker()

    def _freeze_worker(self):
        """Suspend a worker until another has taken its partitions and advanced their state."""
        worker = self._pop_random_worker()
        worker.send_signal(signal.SIGSTOP)
        self._start_worker()
        self._wait_for_rows("freeze, while it lasts")
        self.sleep_randomly(0, 6)
        worker.send_signal(signal.SIGCONT)
        self._workers.append(worker)

    def _stop_coordinator(self):
        """Stop the group's coordinator, and force a rebalance while it is down."""
        broker_id = self._cluster.find_coordinator()
        self._cluster.apply_broker_action("stop", broker_id)
        self.add_worker()
        self._wait_for_rows("stop_coordinator, while it lasts")
        self._cluster.apply_broker_action("start", broker_id)

    def _move_leaders(self):
        """Move the leaders of the registry topic, and of four topics chosen at random."""
        get_topic_name = self._site.settings.get_topic_name
        topics = [OFFSETS_TOPIC, *map(get_topic_name, TOPIC_NAMES)]
        selected_topics = {get_topic_name("models"), *self._random.sample(topics, 4)}
        self._cluster.move_leaders(sorted(selected_topics))

    def _kill_leader(self):
        suffix = self._random.choice(("chunks", "state", "models"))
        broker_id = self._cluster.find_leader(self._site.settings.get_topic_name(suffix))
        self._run_without_broker(broker_id, "kill", "start", "kill_leader")

    def _kill_coordinator(self):
        broker_id = self._cluster.find_coordinator()
        self._run_without_broker(broker_id, "kill", "start", "kill_coordinator")

    def _freeze_broker(self):
        """Simulate a dead host: the broker stops responding, but closes no connection."""
        broker_id = self._random.choice(BROKER_IDS)
        self._run_without_broker(broker_id, "suspend", "resume", "freeze_broker")

    def _lose_quorum(self):
        for broker_id in self._random.sample(BROKER_IDS, 2):
            self._cluster.apply_broker_action("kill", broker_id)
        self.sleep_randomly(5, 20)
        self._cluster.run("start", "kafka")

    def _roll_brokers(self):
        for broker_id in self._random.sample(BROKER_IDS, len(BROKER_IDS)):
            self._cluster.wait_for_replicas()
            self._cluster.apply_broker_action("stop", broker_id)
            self._cluster.apply_broker_action("start", broker_id)

    def _restart_influxdb(self):
        self._restart_server("influxdb", self._random.choice(("stop", "kill")))

    def _degrade_influx(self, fault):
        """Make writes fail. With a probability of 1/3, the group also rebalances meanwhile."""
        initial_count, self._proxy.fault = self._proxy.faulted_write_count, fault
        self._site.wait_until(
            lambda: self._proxy.faulted_write_count > initial_count, "a faulted write"
        )
        if self._random.random() < 1 / 3:
            self.add_worker()
        self.sleep_randomly(0, 2)
        self._proxy.fault = None

    def _restart_server(self, server, stop_action):
        self._cluster.run(stop_action, server)
        self.sleep_randomly(0, 12)
        self._cluster.run("start", server)

    def _run_without_broker(self, broker_id, action, undo_action, kind):
        self._cluster.apply_broker_action(action, broker_id)
        self._wait_for_rows(f"{kind}, while it lasts")
        self._cluster.apply_broker_action(undo_action, broker_id)

    def _start_worker(self):
        if len(self._workers) == MAX_WORKER_COUNT:
            self._remove_worker()
        self._workers.append(self._site.start_worker(env={"JUDDER_INFLUX_URL": self._proxy.url}))

    def _pop_random_worker(self):
        return self._workers.pop(self._random.randrange(len(self._workers)))

    def _wait_for_rows(self, label):
        seconds = self._gateways.measure_row_latency(RECOVERY_TIMEOUT_SECONDS)
        self.recovery_times.append((seconds, label))
        self._on_recovery(seconds, label)
        self._assert_all_running()

    def _wait_for_workers(self):
        """Wait until every worker has joined, as one that starts during an outage would exit."""

        def have_all_joined():
            self._assert_all_running()
            return all("Scoring" in worker.log.read_text() for worker in self._workers)

        self._site.wait_until(have_all_joined, "the workers to join the group")

    def _assert_all_running(self):
        for process in (*self._workers, *self.side_processes):
            assert process.poll() is None, process.log.read_text()
