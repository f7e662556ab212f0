"""What a scored record gives besides its row: annotations, spectra, alarms, statuses, waveforms."""

from msgspec.structs import replace

from judder.pipeline.baseline.files import build_baseline_model
from judder.pipeline.catalog import MachineConfig
from judder.pipeline.diagnosis.trained.diagnosis_queue import DiagnosisQueue, discard_diagnosis
from judder.pipeline.episode.episodes import SUMMARY_INTERVAL, update_episode
from judder.pipeline.model_cache import ModelCache
from judder.pipeline.output.archiving import ArchiveSelector
from judder.pipeline.output.level_averages import add_row_levels, restart_averaging
from judder.pipeline.output.rows import add_note
from judder.pipeline.output.statuses import StatusCollector
from judder.pipeline.policy import Policy
from judder.pipeline.scoring import ScoredRecord
from judder.pipeline.state import MachineState, SensorCondition, SensorState
from judder.records.chunk import LogEntry, Measurement
from judder.records.machine_settings import MachineSettings
from judder.records.results import (
    Annotation,
    LearnedBaseline,
    Results,
    Row,
    SelectedWaveform,
    Spectrum,
)
from judder.records.silence import MAX_MISSED_INTERVALS
from judder.records.times import HOUR

SPECTRUM_INTERVAL = 6 * HOUR


class Reporter:
    """Adds the results of scored records to those of their batch."""

    def __init__(self, policy: Policy, model_cache: ModelCache, diagnoses_all: bool) -> None:
        self.statuses = StatusCollector(policy)
        self._onset_db, self._model_cache = policy.band.watch, model_cache
        self._diagnosing = DiagnosisQueue(diagnoses_all)

    def report(
        self,
        results: Results,
        entry: LogEntry,
        record: Measurement,
        config: MachineConfig,
        machine: MachineState,
        sensor: SensorState,
        scored: ScoredRecord,
        previous: SensorCondition,
        previous_time: int,
        previous_interval: int | None,
    ) -> None:
        """Report one live record. The last three arguments describe its sensor before it."""
        row, status, time = scored.row, sensor.status, record.time
        results.rows.append(row)
        is_new_condition = (
            status.condition != previous.condition or status.urgent != previous.urgent
        )
        features = scored.observation.features
        window, signal = features.waveform, features.signal
        if window and config.diagnosis_model is not None:
            diagnoser = self._model_cache.get_diagnoser(config.diagnosis_model)
            self._diagnosing.enqueue_if_due(diagnoser, window, row, sensor, is_new_condition)
        elif window and sensor.classes:
            discard_diagnosis(sensor)
        is_spectrum_due = is_new_condition or time - sensor.spectrum_at >= SPECTRUM_INTERVAL
        if signal and is_spectrum_due and row.state in ("running", "learning"):
            sensor.spectrum_at = time
            results.spectra.append(_build_spectrum(scored))
        if scored.announcement:
            _announce_baseline(results, entry, scored, scored.announcement)

        has_changed = (
            is_new_condition or status.state != previous.state or status.fault != previous.fault
        )
        previous_summary = machine.summary
        summary_deadline = machine.summary_time + SUMMARY_INTERVAL
        if has_changed or time >= summary_deadline or machine.summary[1] == "silent":
            if machine.episode or status.condition in ("watch", "alarm"):
                self.flush_diagnoses()
            update_episode(machine, config.settings, time, results)

        arrival_time = entry.appended
        if arrival_time is None:  # a recording has neither statuses nor an archive
            return
        missing_time = 0
        if previous_interval:
            missing_time = time - previous_time - MAX_MISSED_INTERVALS * previous_interval
        sensor.coverage.add_row(row.state, time, sensor.cadence.time_per_record or 0, missing_time)
        if sensor.clock.shift is not None:
            add_note(row, sensor.clock.note)
        # Levels and reasons vary with each record, so they wait for the heartbeat. So does an
        # unconfirmed clock offset, which comes and goes while a backlog arrives.
        clock, streams = sensor.clock, sensor.streams
        status_key = (
            row.trend, row.note is None, clock.offset == 0, clock.shift,
            streams.battery.low_since if streams else None,
        )  # fmt: skip
        is_status_due = (
            has_changed
            or status_key != sensor.status_key
            or machine.summary != previous_summary
            or _is_heartbeat_due(sensor, time, arrival_time)
        )
        if scored.decision.baseline_action or previous.condition == "alarm" != status.condition:
            restart_averaging(sensor.level_averages)
        # The compiled loop skips the other records. A cut's level depends on the workpiece.
        if (is_status_due or streams) and scored.decision.state == "running" and not sensor.cuts:
            add_row_levels(sensor.level_averages, row, sensor.cadence, config.settings)
        if is_status_due:
            sensor.status_key = status_key
            self.statuses.add_row(machine, row, config.settings, arrival_time)
        if signal:
            learned_id = scored.learned.id if scored.learned else None
            is_onset = scored.record_excess >= self._onset_db
            archive = sensor.archive
            if features.source:
                archive = sensor.source_archives.setdefault(features.source, ArchiveSelector())
            if reason := archive.select(row, status.condition, status.urgent, learned_id, is_onset):
                signal = signal if signal.time == time else replace(signal, time=time)
                results.waveforms.append(
                    SelectedWaveform(signal, entry, reason, row.condition, row.rpm, row.state)
                )

    def report_steady_row(
        self,
        results: Results,
        row: Row,
        arrival_time: int | None,
        settings: MachineSettings,
        machine: MachineState,
    ) -> None:
        """Add the summary and the heartbeat that are due at a row that changes nothing."""
        sensor, previous_summary = machine.sensors[row.sensor], machine.summary
        if row.time >= machine.summary_time + SUMMARY_INTERVAL:
            if machine.episode:
                self.flush_diagnoses()
            update_episode(machine, settings, row.time, results)
        if arrival_time is not None and (
            machine.summary != previous_summary or _is_heartbeat_due(sensor, row.time, arrival_time)
        ):
            add_row_levels(sensor.level_averages, row, sensor.cadence, settings)
            self.statuses.add_row(machine, row, settings, arrival_time)

    def get_deadline(
        self,
        entry: LogEntry,
        config: MachineConfig,
        machine: MachineState,
        sensor: SensorState,
        row: Row,
    ) -> int:
        """Return the record time from which a row like `row` needs `report`."""
        deadline = sensor.spectrum_at + SPECTRUM_INTERVAL
        if machine.summary[1] == "silent":
            deadline = row.time
        if config.diagnosis_model is not None:
            diagnoser = self._model_cache.get_diagnoser(config.diagnosis_model)
            deadline = min(deadline, self._diagnosing.get_deadline(diagnoser, sensor))
        if entry.appended is None:
            return deadline
        return min(deadline, sensor.archive.get_deadline(row))

    def flush_diagnoses(self) -> None:
        """Compute the queued trained diagnoses. Call this before an episode reads them."""
        self._diagnosing.flush()

    def flush(self, results: Results) -> None:
        """Compute the batch's trained diagnoses, and add its statuses."""
        self.flush_diagnoses()
        self.statuses.flush(results)


def get_report_times(machine: MachineState, sensor: SensorState, is_live: bool) -> tuple[int, int]:
    """Return the record time and the arrival time after which `report_steady_row` has output."""
    time = machine.summary_time + SUMMARY_INTERVAL - 1
    if is_live:
        time = min(time, sensor.status_row_time + sensor.status_lag)
    return time, sensor.status_time + sensor.status_lag


def _is_heartbeat_due(sensor: SensorState, time: int, arrival_time: int) -> bool:
    return (
        arrival_time - sensor.status_time > sensor.status_lag
        or time - sensor.status_row_time > sensor.status_lag  # a backlog arrives all at once
    )


def _announce_baseline(results: Results, entry: LogEntry, scored: ScoredRecord, text: str) -> None:
    row, learned = scored.row, scored.learned
    results.annotations.append(
        Annotation(
            row.time, row.machine, "learned" if learned else "model", row.sensor, row.regime, text
        )
    )
    if learned:
        model = build_baseline_model(row.machine, learned)
        results.learned.append(LearnedBaseline(row.machine, model, entry.partition, entry.offset))


def _build_spectrum(scored: ScoredRecord) -> Spectrum:
    row, features, prediction, expected = (
        scored.row,
        scored.observation.features,
        scored.prediction,
        None,
    )
    if prediction and prediction.baseline.point.has_rate(features.rate):
        expected = prediction.compute_coarse_spectrum().tolist()
    levels = features.compute_coarse_spectrum().tolist()
    return Spectrum(
        row.time, row.machine, row.sensor, features.rate, features.unit, levels, expected
    )
