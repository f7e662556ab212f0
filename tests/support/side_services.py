"""The gateways, notifier and backfills that run beside the workers in the fault suite.

Each class has ``find_differences``, which describes how its output departs from the reference run.
"""

import shutil
import threading
import time
from collections import Counter

from kafka.partitioner.default import murmur2
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from judder.backfill.journal import BackfillJournal
from judder.gateway import Gateway
from judder.records.chunk import Chunk
from judder.records.times import MINUTE
from judder.records.wire import encode_record
from judder.services.open_alarms import find_open_alarms
from judder.simulation import RotatingMachine, Sampling
from judder.storage.kafka.decoding import decode_records
from tests.support.endpoints import Webhook
from tests.support.influx_proxy import InfluxProxy
from tests.support.mqtt_brokers import Mosquitto
from tests.support.reference_run import find_row_differences


class GatewayDriver:
    """Publishes by two routes: a gateway, and the MQTT bridge with its default spool.

    About a third of the machines use the bridge.
    """

    def __init__(self, site, partition_count):
        self.site, self.sent_keys = site, set()
        self._gateway = Gateway(settings=site.settings, spool=site.directory / "spool")
        self._mosquitto = Mosquitto(shutil.which("mosquitto"), site.directory)
        self._mosquitto.start("max_queued_messages 0\n")
        self.process = site.start("bridge", "mqtt", env=self._mosquitto.env)
        site.wait_until(lambda: "Subscribed" in self.process.log.read_text(), "the bridge")
        self._mqtt_topic = f"{site.settings.prefix}/chunks/all"
        self._mqtt_client = Client(CallbackAPIVersion.VERSION2)
        self._mqtt_client.connect("127.0.0.1", self._mosquitto.port)
        self._mqtt_client.loop_start()
        # One canary machine for each combination of partition and route.
        canary_names = {}
        for name in map("canary {}".format, range(100 * partition_count)):
            partition = (murmur2(name.encode()) & 0x7FFFFFFF) % partition_count
            canary_names.setdefault((partition, _is_bridged(name)), name)
        sampling = Sampling(every=MINUTE, window=1024)
        self._canary_streams = [
            RotatingMachine(name, sampling=sampling).chunks() for name in canary_names.values()
        ]
        self._send_lock = threading.Lock()

    def send(self, records):
        with self._send_lock:
            self._gateway.publish(
                *(record for record in records if not _is_bridged(record.machine))
            )
            for record in records:
                if _is_bridged(record.machine):
                    self._mqtt_client.publish(self._mqtt_topic, encode_record(record), qos=1)
            self.sent_keys |= {
                _get_row_key(record) for record in records if isinstance(record, Chunk)
            }

    def measure_row_latency(self, timeout):
        """Send a chunk of every canary, and return the seconds until all have their rows."""
        started_at = time.monotonic()
        chunks = [next(stream) for stream in self._canary_streams]
        self.send(chunks)
        query = "SELECT state FROM health WHERE run = 'live' AND machine =~ /^canary/ AND time = $t"
        self.site.wait_until(
            lambda: len(self.site.query(query, {"t": chunks[0].time})) == len(chunks),
            "rows in every partition",
            timeout,
        )
        return time.monotonic() - started_at

    def find_differences(self, reference_rows):
        missing_keys = self.sent_keys - set(map(_get_row_key, reference_rows))
        return [f"the chunk {key} did not reach Kafka" for key in missing_keys]

    def close(self):
        self._gateway.close()
        self._mqtt_client.disconnect()
        self._mqtt_client.loop_stop()
        self._mosquitto.stop()


class NotifierDriver:
    """Runs ``judder notify`` with one webhook as its receiver."""

    def __init__(self, site):
        self.site, self._webhook = site, Webhook()
        self.process = site.start(
            "notify", "--group", "1s", env={"JUDDER_NOTIFY_URLS": self._webhook.url}
        )
        site.wait_until(lambda: "Watching" in self.process.log.read_text(), "the notifier")

    def find_differences(self, reference_alarms):
        """Wait until the receiver knows which alarms are open, and report duplicate notices."""
        expected_machines = set(find_open_alarms(reference_alarms))
        assert expected_machines
        self.site.wait_until(
            lambda: self._get_machines_with_open_notice() == expected_machines,
            "the notices of the open alarms",
        )
        id_counts = Counter(
            notice["id"] for body in self._webhook.accepted for notice in body["notices"]
        )
        return [
            f"the notice {id} was sent {count} times"
            for id, count in id_counts.items()
            if count > 1
        ]

    def close(self):
        self._webhook.close()

    def _get_machines_with_open_notice(self):
        latest_kinds = {
            machine: kind
            for kind, machine in self._webhook.list_notices()
            if kind in ("watch", "alarm", "cleared")
        }
        return {machine for machine, kind in latest_kinds.items() if kind != "cleared"}


class BackfillDriver:
    """Runs backfills consecutively. Their writes are slowed so that each overlaps some faults.

    Every second one is promoted. That must change nothing, because it has no overrides.
    """

    def __init__(self, site):
        self.site, self.run_names, self.process = site, [], None
        self._proxy = InfluxProxy(site.settings.influx_url)
        self._proxy.fault = "slow"
        self.promoted_names, self._killed_names = [], set()

    def ensure_running(self):
        """Start a backfill unless one is running. It can start only while the services are up."""
        if self.process and self.process.poll() is None:
            self._interrupt_promotion()
            return
        self._assert_not_failed()
        run_name = f"run {len(self.run_names)}"
        self.run_names.append(run_name)
        if len(self.run_names) % 2 == 0:
            self.promoted_names.append(run_name)
        self._start(run_name)

        def has_plan():
            self._assert_not_failed()
            return self._read_plan(run_name) is not None

        self.site.wait_until(has_plan, "a backfill's plan")

    def finish(self):
        """Wait for the current backfill, and for one that is promoted if there was none yet."""
        self._proxy.fault = None
        self.process.wait(600)
        if not self.promoted_names:
            self.ensure_running()
            self.process.wait(600)
        self._assert_not_failed()

    def find_differences(self, reference_rows):
        """Check each unpromoted run's row count against its plan, and the last one's rows."""
        run_names = [name for name in self.run_names if name not in self.promoted_names]
        entries, _ = decode_records(self.site.read("chunks"))
        differences = []
        for run_name in run_names:
            end_offsets = {
                partition: end for partition, (_, end) in self._read_plan(run_name).spans.items()
            }
            planned_keys = {
                _get_row_key(entry.record)
                for entry in entries
                if isinstance(entry.record, Chunk)
                and entry.offset < end_offsets.get(entry.partition, 0)
            }
            if (row_count := self.site.count_rows(run_name)) != len(planned_keys):
                differences.append(f"{run_name} has {row_count} of {len(planned_keys)} rows")
        expected_rows = [row for row in reference_rows if _get_row_key(row) in planned_keys]
        return differences + find_row_differences(self.site, expected_rows, run_names[-1])

    def close(self):
        self._proxy.close()

    def _start(self, run_name):
        promotion = ("--time-order", "--promote") if run_name in self.promoted_names else ()
        options = ("--run", run_name, "--processes", 1, *promotion)
        env = {"JUDDER_INFLUX_URL": self._proxy.url}
        self.process = self.site.start("backfill", *options, env=env)

    def _interrupt_promotion(self):
        """Kill each run once while it is being promoted, and repeat its command."""

        def is_promoting():
            self._assert_not_failed()
            return "Promoting" in self.process.log.read_text()

        if self.run_names[-1] not in self._killed_names and is_promoting():
            self._killed_names.add(self.run_names[-1])
            self.process.kill()
            self.process.wait()
            self._start(self.run_names[-1])
            self.site.wait_until(is_promoting, "the promotion to resume")

    def _read_plan(self, run_name):
        return BackfillJournal(self.site.influx, self.site.settings.prefix, run_name).read().plan

    def _assert_not_failed(self):
        assert not (self.process and self.process.poll()), self.process.log.read_text()


def _is_bridged(machine):
    return sum(machine.encode()) % 3 == 0


def _get_row_key(chunk_or_row):
    return chunk_or_row.machine, chunk_or_row.sensor, chunk_or_row.time
