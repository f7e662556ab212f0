"""Generates the load for the worker benchmarks: healthy machines that already have baselines."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.snapshot import decode_snapshot, encode_snapshot
from judder.records.chunk import Chunk, LogEntry
from judder.records.times import MINUTE, SECOND
from judder.records.wire import encode_record
from judder.registry.activations import apply_plant
from judder.registry.topic import Registry
from judder.simulation import Duty, OperatingPoint, RotatingMachine, Sampling
from judder.storage.kafka.snapshots import SnapshotId
from judder.storage.kafka.topics import DEFAULT_PARTITIONS
from tests.support.servers import IsolatedSite, LocalStack, get_external_server_env

SAMPLE_RATE = 25_600.0
WINDOW_LENGTH = 4096
WINDOW_DURATION = round(WINDOW_LENGTH / SAMPLE_RATE * SECOND)
RPM = 3550  # so that a window holds the 8 revolutions that fault identification needs
_POOL_SIZE = 251  # distinct windows, which are sent in rotation
_MAX_BATCH_SIZE = 2000
# The chunks include the speed, which changes every 24 windows.
_VARIABLE_SPEED_DUTY = Duty(
    points=tuple(OperatingPoint(speed=speed) for speed in (1.0, 1.1, 0.95, 1.2, 0.9)),
    change_every=4 * MINUTE,
)
PLANT_WITH_SPEED = f"[defaults]\nrpm = {RPM}"
PLANT_WITH_GEOMETRY = f"""{PLANT_WITH_SPEED}
bearings = [{{ rollers = 9, roller_diameter = 7.94, pitch_diameter = 39.04 }}]
"""
PLANT_WITH_DRIVETRAIN = f"""{PLANT_WITH_SPEED}
drivetrain = [
  {{ type = "motor", poles = 2, line_frequency = 60, bearings = [{{ designation = "6309" }}] }},
  {{ type = "gear_stage", name = "stage 1", teeth = [23, 71] }},
  {{ type = "gear_stage", name = "stage 2", teeth = [19, 83] }},
  {{ type = "shaft", name = "roll", bearings = [{{ bpfo = 9.81, bpfi = 12.19 }}] }},
]
"""


@contextmanager
def open_isolated_site(partitions: int = DEFAULT_PARTITIONS) -> Iterator[IsolatedSite]:
    """Open a site on the servers that the environment names, or else on a new local stack."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server_env = (
            get_external_server_env() or stack.enter_context(LocalStack(directory / "stack")).env
        )
        yield stack.enter_context(IsolatedSite(server_env, directory, partitions))


class StreamedPlant:
    """Sends the chunks of healthy single-sensor pumps, round-robin.

    One pump learns its baseline in this process, and its state is stored under every pump's name.
    `interval` is the nanoseconds between a pump's windows, which are contiguous by default.
    """

    def __init__(
        self,
        site: IsolatedSite,
        machine_count: int,
        *,
        interval: int = WINDOW_DURATION,
        plant: str = "",
        has_tachometer: bool = False,
        has_variable_speed: bool = False,
        stores_state: bool = True,
    ) -> None:
        self._site = site
        self._interval = interval
        self.sent_count = 0
        self.achieved_rate = 0.0  # chunks per second in the last `send_at_rate`
        self.machine_names = [f"pump-{index}" for index in range(machine_count)]
        pump = RotatingMachine(
            rpm=RPM,
            sampling=Sampling(10 * SECOND, rate=SAMPLE_RATE, window=WINDOW_LENGTH),
            duty=_VARIABLE_SPEED_DUTY if has_variable_speed else Duty(labels="none"),
        )
        history = list(pump.chunks(60 * MINUTE))
        self._pool = list(islice(pump.chunks(since=60 * MINUTE), _POOL_SIZE))
        if has_tachometer:
            pulse_count = int(WINDOW_LENGTH / SAMPLE_RATE * RPM / 60) + 1
            pulses = tuple(index * 60 / RPM for index in range(pulse_count))
            history = [replace(chunk, pulses=pulses) for chunk in history]
            self._pool = [replace(chunk, pulses=pulses) for chunk in self._pool]
        with Registry(site.settings) as registry:
            if plant:
                apply_plant(registry, plant)
            catalog = Catalog.from_plant(registry.view.get_plant())
        if stores_state:
            self._store_learned_state(Pipeline(catalog), history)

    def send_chunks(self, chunk_count: int) -> None:
        end = self.sent_count + chunk_count
        while self.sent_count < end:
            batch_end = min(self.sent_count + _MAX_BATCH_SIZE, end)
            self._site.send(map(self._build_record, range(self.sent_count, batch_end)))
            self.sent_count = batch_end

    def send_at_rate(self, chunks_per_second: float, seconds: float) -> None:
        start_time, start_count = time.monotonic(), self.sent_count
        while (elapsed := time.monotonic() - start_time) < seconds:
            due_count = start_count + round(elapsed * chunks_per_second) - self.sent_count
            self.send_chunks(min(500, due_count))
            time.sleep(0.02)
        self.achieved_rate = (self.sent_count - start_count) / seconds

    def send_probe(self) -> Chunk:
        """Send and return a chunk of the extra machine "probe", with the current time."""
        now = time.time_ns()
        chunk = replace(self._pool[now % _POOL_SIZE], machine="probe", time=now)
        self._site.publish([chunk])
        return chunk

    def _store_learned_state(self, pipeline: Pipeline, history: list[Chunk]) -> None:
        """Score `history`, and write the resulting snapshot for every machine."""
        last_row = pipeline.process([LogEntry(chunk) for chunk in history]).rows[-1]
        assert last_row.condition == "ok", last_row
        state = decode_snapshot(pipeline.snapshot(0, last_row.machine))
        records = []
        for index, name in enumerate(self.machine_names):
            data = encode_snapshot(replace(state, name=name))
            snapshot_id = SnapshotId.from_data(name, "", 0, 0, data)
            records += snapshot_id.build_records(index % DEFAULT_PARTITIONS, data)
        self._site.send(records, "state")

    def _build_record(self, record_index: int) -> dict:
        window_index, machine_index = divmod(record_index, len(self.machine_names))
        name = self.machine_names[machine_index]
        chunk = replace(
            self._pool[(window_index + machine_index) % _POOL_SIZE],
            machine=name,
            time=self._pool[0].time + window_index * self._interval,
        )
        partition = machine_index % DEFAULT_PARTITIONS
        return {"key": name.encode(), "value": encode_record(chunk), "partition": partition}
