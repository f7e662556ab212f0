"""``judder backup`` and ``restore``, between two sites on real Kafka and InfluxDB."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import closing

import pytest

from judder.backup import save
from judder.backup.restore import restore_backup
from judder.errors import InputError
from judder.gateway import Gateway
from judder.pipeline.training import train_health
from judder.records.alarm import decode_alarm
from judder.records.chunk import Event
from judder.records.times import HOUR, MINUTE
from judder.registry import activations
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.simulation import Fault, RotatingMachine, Sampling, merge_by_time
from judder.storage.kafka.clients import open_admin
from tests.support.endpoints import Webhook
from tests.support.reference_run import compute_reference_results, find_row_differences
from tests.support.scored_plant import PLANT_TEXT, read_end_offsets
from tests.support.servers import IsolatedSite

START_TIME = time.time_ns() - 16 * HOUR
CHECKPOINT_AT, BACKUP_AT, END_AT = 8 * HOUR, 10 * HOUR, 16 * HOUR
SAMPLING = Sampling(every=2 * MINUTE, window=1024, start=START_TIME)
MACHINES = [
    RotatingMachine("worn", sampling=SAMPLING, faults=(Fault("outer_race", 1.0, 5 * HOUR),)),
    # Its alarm is on the topic and was notified, but no snapshot contains it.
    RotatingMachine("fresh", sampling=SAMPLING, faults=(Fault("outer_race", 1.0, CHECKPOINT_AT),)),
    RotatingMachine("later", sampling=SAMPLING, faults=(Fault("inner_race", 1.0, 12 * HOUR),)),
    RotatingMachine("pump-7", sampling=SAMPLING),
]
ACK = Event("worn", START_TIME + BACKUP_AT, "ack")
# A worker that never takes a checkpoint stays in the state between two checkpoints.
WORKER_WITHOUT_CHECKPOINTS = (
    "-c",
    "from judder.worker.assignment import PartitionAssignment; "
    "PartitionAssignment._select_due_partitions = lambda self: []; "
    "from judder.cli.main import main; main()",
)


def generate_chunks(since, until):
    return list(merge_by_time(*(machine.chunks(until, since) for machine in MACHINES)))


def start_notifier(site, hook):
    return site.start("notify", "--group", "500ms", env={"JUDDER_NOTIFY_URLS": hook.url})


def publish_remaining_records(site):
    with Gateway(settings=site.settings) as gateway:
        for record in (ACK, *generate_chunks(BACKUP_AT, END_AT)):
            gateway.publish(record)


@pytest.fixture(scope="module")
def source(stack, tmp_path_factory):
    """A site that was backed up while running. ``expected`` has all its results, to the end."""
    with IsolatedSite(stack, tmp_path_factory.mktemp("old")) as site, Webhook() as hook:
        with Registry(site.settings) as registry:
            activations.apply_plant(registry, PLANT_TEXT)
            model = train_health(MACHINES[-1].chunks(3 * HOUR))
            activations.publish_model(registry, model, "machine", "pump-7")
        site.publish(generate_chunks(0, CHECKPOINT_AT))
        worker = site.start_worker()
        site.wait_for_rows(len(generate_chunks(0, CHECKPOINT_AT)))
        worker.terminate()
        assert worker.wait(120) == 0, site.read_logs()
        site.start("worker", program=WORKER_WITHOUT_CHECKPOINTS)
        site.publish(generate_chunks(CHECKPOINT_AT, BACKUP_AT))
        site.wait_for_rows(len(generate_chunks(0, BACKUP_AT)))
        notifier = start_notifier(site, hook)
        site.wait_until(
            lambda: sum(b"/alarm" in record.key for record in site.read("state")) == 2,
            "two notices",
        )
        site.backup = site.directory / "plant.backup"
        backup_process = site.start("backup", site.backup)
        assert backup_process.wait(120) == 0, site.read_logs()
        site.report, site.hook = backup_process.log.read_text(), hook
        notifier.kill()
        publish_remaining_records(site)
        site.expected = compute_reference_results(site)
        yield site
        hook.shutdown()


def test_backup_reports_its_contents_and_is_readable_only_by_its_owner(source):
    assert "4 machines, 2 open alarms" in source.report and "1 trained model" in source.report
    assert f"{len(generate_chunks(CHECKPOINT_AT, BACKUP_AT))} records" in source.report
    assert source.backup.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("partitions", [None, 7])
def test_restored_site_produces_the_same_results_and_repeats_no_notification(
    source, stack, tmp_path, judder, partitions
):
    """With ``partitions``, the target is already running with a different partition count."""
    source.hook.accepted.clear()
    with IsolatedSite(stack, tmp_path, partitions) as target:
        if partitions:
            target.start_worker()
            notifier = start_notifier(target, source.hook)
            target.wait_until(lambda: "Watching" in notifier.log.read_text(), "the notifier")
        judder("restore", source.backup, env=target.env)
        status = json.loads(judder("status", "--json", env=target.env).stdout)
        assert status["machines"] == {"alarm": 2, "watch": 0, "unknown": 0, "ok": 2}
        if not partitions:
            target.start_worker()
            start_notifier(target, source.hook)
        publish_remaining_records(target)
        rows = [row for row in source.expected.rows if row.time >= START_TIME + CHECKPOINT_AT]
        target.wait_for_rows(len(rows))
        assert find_row_differences(target, rows) == []
        assert {decode_alarm(record.value).id for record in target.read("alarms")} == {
            change.id for change in source.expected.alarms
        }
        target.wait_until(lambda: ("alarm", "later") in source.hook.list_notices(), "the new alarm")
        notices = [notice for body in source.hook.accepted for notice in body["notices"]]
        assert [
            notice for notice in notices if notice["machine"] != "later" and not notice["urgent"]
        ] == []
        before = read_end_offsets(target, "alarms")
        target.wait_until(
            lambda: json.loads(judder("status", "--json", env=target.env).stdout)["lag"] == 0
        )
        assert "in use" in judder("restore", source.backup, env=target.env, status=2).stderr
        assert read_end_offsets(target, "alarms") == before


def test_truncated_or_corrupt_backup_is_rejected_and_changes_nothing(
    source, stack, tmp_path, judder
):
    complete = source.backup.read_bytes()
    flipped = complete[:-2000] + bytes([complete[-2000] ^ 1]) + complete[-1999:]
    with IsolatedSite(stack, tmp_path, partitions=None) as target:
        for data in (b"", complete[:10], complete[: len(complete) // 2], complete[:-1], flipped):
            with pytest.raises(InputError, match=r"truncated|damaged|not a Judder backup"):
                restore_backup(target.settings, io.BytesIO(data))
        (tmp_path / "cut").write_bytes(complete[:-5])
        error = judder("restore", "cut", env=target.env, status=2).stderr
        assert "truncated" in error
        assert "absent" in judder("restore", "absent", env=target.env, status=2).stderr
        with closing(open_admin(target.settings)) as admin:
            assert not [name for name in admin.list_topics() if target.settings.prefix in name]
        assert {"name": target.settings.influx_db} not in target.query("SHOW DATABASES")


def test_restore_is_idempotent_and_both_commands_accept_a_pipe(source, site):
    def run(command, data=None):
        arguments = [sys.executable, "-m", "judder", command, "-"]
        env = os.environ | site.env
        return subprocess.run(arguments, input=data, env=env, capture_output=True, check=True)

    def count_records():
        return [len(site.read(topic)) for topic in ("models", "alarms", "chunks")]

    run("restore", source.backup.read_bytes())
    first_counts = count_records()
    second_backup = run("backup")
    assert second_backup.stderr.decode() == source.report
    run("restore", second_backup.stdout)
    assert count_records() == first_counts


def test_failed_or_empty_backup_does_not_replace_the_last_good_one(source, site, judder, tmp_path):
    (tmp_path / "kept").mkdir()
    (existing := tmp_path / "kept" / "plant.backup").write_bytes(source.backup.read_bytes())
    assert "judder restore" in judder("backup", existing, env=site.env, status=2).stderr
    judder("backup", existing, env=site.env | {"JUDDER_KAFKA": "no address"}, status=2)
    assert (
        list(existing.parent.iterdir()) == [existing]
        and existing.read_bytes() == source.backup.read_bytes()
    )


def test_backlog_or_database_outage_does_not_prevent_a_backup(site, monkeypatch, dead_address):
    monkeypatch.setattr(save, "MAX_UNSCORED_BYTES", 10_000)
    site.publish(MACHINES[0].chunks(20 * MINUTE))
    settings = Settings.from_environment(site.env | {"JUDDER_INFLUX_URL": f"http://{dead_address}"})
    summary = save.save_backup(settings, io.BytesIO())
    assert summary.unscored_count == 3
    assert "InfluxDB" in summary.warnings[0] and " 7 " in summary.warnings[1]
