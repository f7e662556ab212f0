"""The one pipeline: (state, models, records) → (rows, alarm changes, new state).

A machine's results follow from its ordered records and the catalog alone, however they are batched.
`RecordScorer.score` lists the stages. `steady/` runs them in compiled code while nothing happens.
"""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from judder.errors import RecordError
from judder.pipeline.admission.clock import compute_delay
from judder.pipeline.admission.quota import MachineQuota
from judder.pipeline.admission.streams import WAVEFORM, Streams
from judder.pipeline.admission.tracks import adopt_baseline, create_sensor
from judder.pipeline.baseline.files import read_baselines
from judder.pipeline.catalog import Catalog, MachineConfig
from judder.pipeline.episode.events import apply_event
from judder.pipeline.extract.feature_batch import FeatureBatch
from judder.pipeline.extract.indicators import ADDITIONAL_INDICATORS, Indicator
from judder.pipeline.extract.observation import Features
from judder.pipeline.extract.overall_values import extract_overall_features
from judder.pipeline.extract.spectrum import extract_spectrum_features
from judder.pipeline.extract.waveform import add_skipped_indicators, extract_waveform_features
from judder.pipeline.output.reporting import Reporter, get_report_times
from judder.pipeline.policy import POLICY, Policy
from judder.pipeline.scoring import RecordScorer, ScoredRecord
from judder.pipeline.snapshot import copy_sensor, decode_snapshot, encode_snapshot, is_retired
from judder.pipeline.state import MachineState, SensorState
from judder.pipeline.steady.batch import RecordBatch
from judder.pipeline.steady.eligibility import compute_bounds, is_steady
from judder.pipeline.steady.sensors import MachineKey, SteadySensors
from judder.records.chunk import Chunk, Event, LogEntry, Measurement
from judder.records.limits import MAX_CLOCK_LEAD, MAX_SAMPLE_MAGNITUDE
from judder.records.model_file import ModelFile
from judder.records.results import RejectedEntry, Results, Row
from judder.records.spectrum import SpectrumRecord
from judder.records.times import format_duration, format_time


class Pipeline:
    """Holds the machines of each partition, and scores their records.

    `diagnose_all` lifts the trained diagnosis models' limit on how often they run. Without `learn`,
    a baseline comes only from a model or from `adopt`. The limit on machines is divided among
    `partitions`.
    """

    def __init__(
        self,
        catalog: Catalog,
        *,
        diagnose_all: bool = False,
        learn: bool = True,
        partitions: int = 1,
        policy: Policy = POLICY,
        indicators: tuple[Indicator, ...] = ADDITIONAL_INDICATORS,
    ) -> None:
        self.quota = MachineQuota(catalog, partitions)
        self._catalog, self._policy, self._indicators = catalog, policy, indicators
        self._scorer = RecordScorer(policy, indicators, learns=learn)
        self._late_scorer = RecordScorer(policy, indicators, learns=False)
        self._reporter = Reporter(policy, self._scorer.model_cache, diagnose_all)
        self._machines: dict[MachineKey, MachineState] = {}
        self._steady, self._catalog_revision = SteadySensors(policy), catalog.revision

    def extract_features(
        self, entries: Sequence[LogEntry], skipped: Container[int] = ()
    ) -> FeatureBatch:
        """Compute the stateless features of the chunks in `entries`. Thread-safe.

        `skipped` has the indices, among the chunks, of those that get no component indicators.
        """
        chunks, settings, get_config = [], [], self._catalog.get_config
        for entry in entries:
            if isinstance(chunk := entry.record, Chunk):
                chunks.append(chunk)
                settings.append(get_config(chunk.machine, entry.appended).settings)
        return extract_waveform_features(chunks, settings, self._indicators, skipped)

    def process(self, entries: Sequence[LogEntry], features: FeatureBatch | None = None) -> Results:
        """Score `entries` in order. `features` is the result of `extract_features`, if known."""
        if self._catalog_revision != self._catalog.revision:
            self._catalog_revision = self._catalog.revision
            self._steady.release_all()
        if features is None:
            features = self.extract_features(entries, self._steady.predict_skipped_chunks(entries))
        batch = RecordBatch(entries, features)
        self._steady.begin_batch(batch)
        results, index = Results(), 0
        while index < len(entries):
            index, due_rows = self._steady.score_run(batch, index, results.rows)
            for due_index, row in due_rows.items():
                self._report_steady_row(batch, due_index, row, results)
            if not due_rows and index < len(entries):
                try:
                    self._process_entry(batch, index, results)
                except RecordError as error:
                    results.rejected_entries.append(RejectedEntry(entries[index], str(error)))
                index += 1
        self._reporter.flush(results)
        return results

    def get_machine_state(self, partition: int, machine: str) -> MachineState | None:
        """Return the state of `machine` for serialization. The caller must not change it."""
        self._steady.write_back((partition, machine))
        return self._machines.get((partition, machine))

    def snapshot(self, partition: int, machine: str) -> bytes | None:
        """Return the state of `machine`, or None if it has none."""
        state = self.get_machine_state(partition, machine)
        return encode_snapshot(state) if state else None

    def restore(self, partition: int, machine: str, data: bytes) -> None:
        """Replace the state of `machine` by a snapshot. Raise `RecordError` if that is unusable."""
        self._steady.release_machine((partition, machine))
        self._machines[partition, machine] = state = decode_snapshot(data)
        if state.sensors:
            self.quota.active_machines[partition].add(machine)

    def reserve(self, partition: int, snapshots: Mapping[str, bytes]) -> None:
        """Count these machines towards the limit, although they are restored only when needed."""
        active = {machine for machine, data in snapshots.items() if not is_retired(data)}
        self.quota.active_machines[partition] |= active

    def drop(self, partition: int) -> None:
        """Forget all machines of `partition`."""
        self._steady.release_all(partition)
        self._machines = {
            key: state for key, state in self._machines.items() if key[0] != partition
        }
        self.quota.active_machines.pop(partition, None)

    def adopt(self, partition: int, machine: str, model: ModelFile) -> None:
        """Install a baseline that the machine once learned, as if it had just learned it."""
        self._steady.release_machine((partition, machine))
        state = self._machines.setdefault((partition, machine), MachineState(machine))
        for baseline in read_baselines(model):
            sensor = state.sensors.setdefault(baseline.sensor, SensorState(baseline.first))
            adopt_baseline(sensor, baseline)

    def _report_steady_row(
        self, batch: RecordBatch, index: int, row: Row, results: Results
    ) -> None:
        """Add the periodic outputs that are due at `row`, which is the newest of its machine."""
        entry = batch.entries[index]
        key, arrival_time = (entry.partition, row.machine), entry.appended
        machine = self._machines[key]
        settings = self._catalog.get_config(row.machine, arrival_time).settings
        self._steady.write_back(key)
        self._reporter.report_steady_row(results, row, arrival_time, settings, machine)
        times = get_report_times(machine, machine.sensors[row.sensor], arrival_time is not None)
        self._steady.set_report_times(batch.series[index], times)
        if machine.summary[1] == "silent":
            self._steady.release_machine(key)

    def _process_entry(self, batch: RecordBatch, index: int, results: Results) -> None:
        """Process one entry in Python. If that leaves its sensor steady, give the sensor a slot."""
        entry = batch.entries[index]
        record, key = entry.record, (entry.partition, entry.record.machine)
        config = self._catalog.get_config(record.machine, entry.appended)
        if entry.appended is not None and record.time > entry.appended + MAX_CLOCK_LEAD:
            raise _build_future_time_error(record.time, entry.appended)
        if isinstance(record, Event):
            self._steady.release_machine(key)
            self._process_event(entry, record, config, results)
            return
        if isinstance(record, Chunk):
            features = batch.features[row := batch.feature_rows[index]]
            if row in batch.features.skipped:
                add_skipped_indicators(features, record)
        elif isinstance(record, SpectrumRecord):
            features = extract_spectrum_features(record, config.settings, self._indicators)
        else:
            features = extract_overall_features(record, config.settings, self._policy)
        if not features.peak <= MAX_SAMPLE_MAGNITUDE:
            raise _build_magnitude_error(features.peak)

        self._steady.write_back(key, released=record.sensor)
        try:
            scored = self._process_measurement(entry, record, features, config, results)
        finally:
            self._steady.release_affected(key, self._machines.get(key))
        if scored is None:
            return
        machine = self._machines[key]
        sensor = machine.sensors[record.sensor]
        if is_steady(sensor, scored):
            deadline = self._reporter.get_deadline(entry, config, machine, sensor, scored.row)
            series, is_live = batch.series[index], entry.appended is not None
            if bounds := compute_bounds(sensor, scored, config, deadline, is_live):
                self._steady.add_sensor(key, batch.keys[series], sensor, scored, bounds)
                self._steady.set_report_times(series, get_report_times(machine, sensor, is_live))

    def _process_measurement(
        self,
        entry: LogEntry,
        record: Measurement,
        features: Features,
        config: MachineConfig,
        results: Results,
    ) -> ScoredRecord | None:
        """Date a record, and score it. A duplicate or late record changes no condition."""
        key = entry.partition, record.machine
        machine = self._machines.get(key) or MachineState(record.machine)
        if is_new := not machine.sensors:
            self.quota.check_capacity(*key, entry.appended)
        sensor = machine.sensors.get(record.sensor) or create_sensor(machine, record.time)
        if features.stream != WAVEFORM and not sensor.streams:
            sensor.streams = Streams()
        cadence = leading = sensor.cadence
        if sensor.streams:
            cadence = sensor.streams.get_cadence(features.stream, leading)
        status, last_time, interval = sensor.status, leading.last_time, leading.interval

        if entry.appended is not None:
            time = record.time + (sensor.clock.shift or 0)
            if cadence is leading:  # only the leading stream shows the sensor's clock
                delay = compute_delay(
                    record.time, entry.appended, features.sample_count, features.rate
                )
                time = sensor.clock.assign_row_time(
                    record.time, delay, entry.appended, last_time, interval or 0
                )
            record = record if time == record.time else replace(record, time=time)
        if record.time == cadence.last_time:
            results.duplicate_count += 1
            return None
        if record.time < cadence.last_time:
            results.late_rows.append(self._score_late_record(sensor, record, features, config))
            return None

        if config.diagnosis_model is not None:  # an unusable model raises before any state changes
            self._scorer.model_cache.get_diagnoser(config.diagnosis_model)
        scored = self._scorer.score(machine, sensor, record, features, config)
        machine.sensors[record.sensor] = sensor
        if is_new:
            self._machines[key] = machine
            self.quota.active_machines[entry.partition].add(record.machine)
        self._reporter.report(
            results, entry, record, config, machine, sensor, scored, status, last_time, interval
        )
        return scored

    def _process_event(
        self, entry: LogEntry, event: Event, config: MachineConfig, results: Results
    ) -> None:
        machine = self._machines.get((entry.partition, event.machine))
        if machine is None:
            return
        before = {
            name: (sensor, sensor.status, sensor.level_averages)
            for name, sensor in machine.sensors.items()
        }
        self._reporter.flush_diagnoses()
        apply_event(machine, event, config.settings, self._policy, results)
        if not machine.sensors:
            self.quota.active_machines[entry.partition].discard(machine.name)
        if entry.appended is not None:
            changed_sensors = {
                name: sensor
                for name, (sensor, status, averages) in before.items()
                if name not in machine.sensors
                or sensor.status != status
                or sensor.level_averages is not averages
            }
            self._reporter.statuses.add_event(
                machine, changed_sensors, config.settings, entry.appended
            )

    def _score_late_record(
        self, sensor: SensorState, record: Measurement, features: Features, config: MachineConfig
    ) -> Row:
        """Score a record on a copy of its sensor. One record out of order gives no condition."""
        scored = self._late_scorer.score(
            MachineState(""), copy_sensor(sensor), record, features, config
        )
        row = scored.row
        row.condition, row.urgent, row.reason = "unknown", False, scored.decision.reason
        row.severity = row.fault = row.trend = row.trend_rate = row.learned = row.interval = None
        row.component = None
        row.cut = features.waveform.cut if features.waveform else None
        row.wear = row.life = row.life_cut = None
        return row


def _build_future_time_error(time: int, append_time: int) -> RecordError:
    lead = format_duration(time - append_time)
    return RecordError(
        f"its time, {format_time(time)}, is {lead} after it reached Kafka",
        "Check the gateway's clock.",
    )


def _build_magnitude_error(peak: float) -> RecordError:
    if peak > MAX_SAMPLE_MAGNITUDE:
        return RecordError(f"the samples reach {peak:.3g}; the limit is {MAX_SAMPLE_MAGNITUDE:g}")
    return RecordError("the samples are not finite: they hold NaN or infinity")
