"""A machine's baseline and open alarm survive a change of partition and a corrupt snapshot."""

import itertools
from contextlib import ExitStack, closing
from functools import cache

import pytest
from kafka import TopicPartition

from judder.backfill.run import BackfillRequest, run_backfill
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.overall_values import OverallValues
from judder.records.rejection import decode_rejection
from judder.records.times import MINUTE
from judder.records.wire import encode_record
from judder.registry.topic import Registry
from judder.services.live.episode_log import EpisodeLog
from judder.services.open_alarms import find_open_alarms
from judder.simulation import START, Fault, RotatingMachine, Sampling
from judder.storage.kafka.clients import call_admin
from judder.storage.kafka.history import read_history
from judder.storage.kafka.result_topics import read_alarms
from judder.storage.kafka.snapshots import parse_snapshot_key
from judder.worker.assignment import PartitionAssignment
from judder.worker.connections import WorkerConnections
from judder.worker.metrics import WorkerCounters
from tests.support.notifier_process import start_notifier
from tests.support.reference_run import (
    find_alarm_differences,
    find_row_differences,
    read_stored_rows,
)
from tests.support.worker_process import WorkerProcess

# Chunk indices. The pump learns, is in alarm from before index 260 until after 340, and eases.
IN_ALARM, STILL_IN_ALARM, END = 260, 300, 460


@cache
def generate_chunks():
    fault = Fault("outer_race", begins=200 * MINUTE, grows=20 * MINUTE, ends=340 * MINUTE)
    pump = RotatingMachine("pump", sampling=Sampling(every=MINUTE, window=1024), faults=(fault,))
    return list(pump.chunks(END * MINUTE))


def build_ack(before_index):
    return Event("pump", START + before_index * MINUTE - 1, "ack")


class WorkerHarness:
    """Runs workers' scoring without a consumer group, so that a test chooses the order."""

    def __init__(self, site, stack):
        self.site, self.stack, self.sent = site, stack, []
        self.positions = dict.fromkeys(range(4), 0)

    def start_worker(self):
        return PartitionAssignment(
            self.stack.enter_context(closing(WorkerConnections(self.site.settings))),
            WorkerCounters(),
        )

    def send(self, partition, records):
        """Send chunks to ``partition``, and events to every partition as `judder event` does."""
        self.sent += records
        self.site.send(
            {"key": b"pump", "value": encode_record(record), "partition": target}
            for record in records
            for target in (range(4) if isinstance(record, Event) else [partition])
        )

    def score(self, worker, *partitions):
        batch = {}
        for record in self.site.read("chunks"):
            if record.partition in partitions and record.offset >= self.positions[record.partition]:
                batch.setdefault(record.partition, []).append(record)
        worker.process_batch(batch)
        self.positions |= {
            partition: records[-1].offset + 1 for partition, records in batch.items()
        }
        return worker

    def find_differences(self):
        expected = Pipeline(Catalog()).process([LogEntry(record) for record in self.sent])
        changes = [change.change for change in expected.alarms]
        assert (changes[0], changes[-1]) == ("raised", "eased")
        assert self.site.count_rows("late") == 0
        return find_row_differences(self.site, expected.rows) + find_alarm_differences(
            self.site, expected.alarms
        )

    def read_rejection_reasons(self):
        return [decode_rejection(record.value).reason for record in self.site.read("rejected")]

    def corrupt_snapshots(self, value):
        self.site.send(
            (
                {"key": record.key, "value": value, "partition": record.partition}
                for record in self.site.read("state")
                if parse_snapshot_key(record.key)[0].machine == "pump"
            ),
            "state",
        )

    def delete_records(self, partition, before_offset):
        key = TopicPartition(self.site.settings.get_topic_name("chunks"), partition)
        call_admin(self.site.settings, lambda admin: admin.delete_records({key: before_offset}))


@pytest.fixture
def harness(site):
    with ExitStack() as stack:
        yield WorkerHarness(site, stack)


@pytest.mark.parametrize("checkpointed_count", [0, 230, IN_ALARM])
def test_state_follows_a_moved_machine_however_much_was_checkpointed(harness, checkpointed_count):
    if checkpointed_count:
        harness.send(0, generate_chunks()[:checkpointed_count])
        harness.score(harness.start_worker(), 0).finish()
        harness.delete_records(0, checkpointed_count)
    harness.send(0, generate_chunks()[checkpointed_count:IN_ALARM])
    harness.send(2, generate_chunks()[IN_ALARM:])

    # The worker of the new partition is ahead of the other, and even stores its state first.
    harness.score(harness.start_worker(), 2).finish()
    harness.score(harness.start_worker(), 0)

    assert harness.find_differences() == []
    assert harness.read_rejection_reasons() == []


def test_a_machine_that_returns_to_a_partition_does_not_use_its_stale_state(harness):
    first, second = harness.start_worker(), harness.start_worker()
    harness.send(0, generate_chunks()[:180])
    harness.score(first, 0, 1)
    for partition, worker, records in [
        (2, second, generate_chunks()[180:IN_ALARM]),
        (2, second, [build_ack(IN_ALARM)]),
        (0, first, generate_chunks()[IN_ALARM:STILL_IN_ALARM]),
        (2, second, generate_chunks()[STILL_IN_ALARM:]),
    ]:
        harness.send(partition, records)
        harness.score(worker, partition)
        harness.score(first, 0, 1)
        harness.score(second, 2, 3)

    assert harness.find_differences() == []


def test_an_event_applies_once_in_the_current_partition_of_its_machine(harness):
    harness.send(0, generate_chunks()[:IN_ALARM])
    harness.send(1, generate_chunks()[IN_ALARM:STILL_IN_ALARM])
    harness.score(harness.start_worker(), 0, 1).finish()
    harness.send(1, [build_ack(STILL_IN_ALARM)])
    harness.score(harness.start_worker(), 0)
    assert not any(b"acknowledged" in record.value for record in harness.site.read("alarms"))

    harness.send(1, generate_chunks()[STILL_IN_ALARM:])
    harness.score(harness.start_worker(), 1)

    assert harness.find_differences() == []


def test_moves_within_one_batch_and_a_crash_after_them_change_nothing(harness):
    for partition, start, end in [
        (3, 0, 150),
        (1, 150, IN_ALARM),
        (3, IN_ALARM, 320),
        (0, 320, END),
    ]:
        harness.send(partition, generate_chunks()[start:end])
    harness.score(harness.start_worker(), 0, 1, 3)
    assert harness.find_differences() == []

    harness.positions = dict.fromkeys(range(4), 0)
    for partition in (0, 3, 1):
        harness.score(harness.start_worker(), partition)

    assert harness.find_differences() == []


def test_export_backfill_and_the_registry_handle_a_moved_machine(harness):
    harness.send(3, generate_chunks()[:IN_ALARM])
    harness.send(1, generate_chunks()[IN_ALARM:])
    harness.score(harness.start_worker(), 1, 3)
    site = harness.site

    times = [chunk.time for chunk in read_history(site.settings, "pump", None, None)]
    run_backfill(site.settings, BackfillRequest("again", machines=["pump"]), 1)

    assert times == [chunk.time for chunk in generate_chunks()]
    rows = read_stored_rows(site, "again")
    assert len(rows) == END
    assert (
        rows["pump", generate_chunks()[0].sensor, generate_chunks()[STILL_IN_ALARM].time][
            "condition"
        ]
        == "alarm"
    )
    with Registry(site.settings) as registry:
        assert (bool(list(registry.read_baselines())), registry.problems) == (True, [])


def test_chunks_scattered_over_all_partitions_are_reported_and_keep_the_baseline(harness):
    harness.send(0, generate_chunks()[:IN_ALARM])
    for index in range(IN_ALARM, STILL_IN_ALARM):
        harness.send(index % 4, generate_chunks()[index : index + 1])

    harness.score(harness.start_worker(), 0, 1, 2, 3)

    (report,) = harness.read_rejection_reasons()
    assert "partitioner" in report
    rows = list(read_stored_rows(harness.site).values())
    assert [row["condition"] for row in rows[IN_ALARM:]] == ["alarm"] * (STILL_IN_ALARM - IN_ALARM)


def test_a_sensor_in_another_partition_does_not_clear_an_urgent_alarm(
    harness, open_webhook, monkeypatch
):
    def score_minutes(count, level_a, level_b):
        for minute in itertools.islice(minutes, count):
            for partition, level in enumerate((level_a, level_b)):
                time = START + minute * MINUTE + partition
                values = OverallValues("pump", "ab"[partition], time, level + minute % 3 / 100)
                harness.send(partition, [values])
        harness.score(harness.start_worker(), 0, 1).finish()
        changes = list(read_alarms(site.settings))
        open_alarm = find_open_alarms(changes).get("pump")
        assert EpisodeLog().update(changes).open.get("pump", [None])[-1] == open_alarm
        return open_alarm and (open_alarm.sensor, open_alarm.urgent)

    site, hook, minutes = harness.site, open_webhook(), itertools.count()
    site.apply_plant("[machines.pump]\niso_class = 'large-rigid'")
    start_notifier(site, hook.url)
    assert score_minutes(10, 1, 1) is None
    for level_b in (1, 5.5, 1):
        assert score_minutes(30, 30, level_b) == ("a", True)
    expected_notices = {("alarm", "pump"), ("scattered", "pump")}
    site.wait_until(lambda: set(hook.list_notices()) >= expected_notices, "the notices")
    assert ("cleared", "pump") not in hook.list_notices()

    # Once the period has passed, the states are merged, and only then may the alarm clear.
    monkeypatch.setattr("judder.storage.kafka.move_log.SCATTER_PERIOD", 0)
    assert score_minutes(1, 30, 1) == ("a", True)
    monkeypatch.undo()
    assert score_minutes(30, 1, 1) == ("a", True)
    monkeypatch.setattr("judder.storage.kafka.move_log.SCATTER_PERIOD", 0)
    assert score_minutes(1, 1, 1) is None


@pytest.mark.parametrize("snapshot", [b"\xc1 damaged", None])
def test_a_corrupt_or_deleted_snapshot_is_rebuilt_from_the_log(harness, snapshot):
    harness.send(1, [*generate_chunks()[:IN_ALARM], build_ack(IN_ALARM)])
    harness.score(harness.start_worker(), 1).finish()
    harness.corrupt_snapshots(snapshot)
    harness.send(1, generate_chunks()[IN_ALARM:])

    harness.score(harness.start_worker(), 1)

    assert harness.find_differences() == []
    (report,) = harness.read_rejection_reasons()
    assert "'pump'" in report and "unusable" in report
    assert f" {IN_ALARM} " in report  # the number of replayed chunks


@pytest.mark.parametrize("retained_count", [0, 25, 80])
def test_baseline_and_alarm_survive_the_loss_of_both_snapshot_and_log(harness, retained_count):
    harness.send(1, [*generate_chunks()[:IN_ALARM], build_ack(IN_ALARM)])
    harness.score(harness.start_worker(), 1).finish()
    harness.corrupt_snapshots(b"\xc1 damaged")
    harness.delete_records(1, IN_ALARM + 1 - retained_count)
    harness.send(1, generate_chunks()[IN_ALARM:])

    harness.score(harness.start_worker(), 1)

    rows = list(read_stored_rows(harness.site).values())
    assert {row["model"] for row in rows[IN_ALARM:]} == {rows[IN_ALARM - 1]["model"]}
    assert {row["condition"] for row in rows[IN_ALARM:STILL_IN_ALARM]} == {"alarm"}
    assert rows[-1]["condition"] == "watch"  # a named defect has alarmed, and no repair is recorded
    expected = Pipeline(Catalog()).process([LogEntry(record) for record in harness.sent]).alarms
    assert [change.id for change in read_alarms(harness.site.settings)] == [
        change.id for change in expected
    ]


def test_real_workers_follow_a_gateway_that_changes_its_partitioner(harness):
    site = harness.site
    processes = [WorkerProcess(site), WorkerProcess(site)]
    site.wait_until(
        lambda: all(process.read_metrics()["judder_partitions"] == 2 for process in processes)
    )
    harness.send(0, generate_chunks()[:IN_ALARM])
    site.wait_for_rows(IN_ALARM)
    harness.send(1, generate_chunks()[IN_ALARM:])
    site.wait_for_rows(END)

    assert harness.find_differences() == []
