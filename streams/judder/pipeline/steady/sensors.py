"""Moves sensors between Python and the compiled loop, and builds the rows of steady records."""

from collections.abc import Hashable, Sequence
from operator import is_
from typing import Any

import msgspec
import numpy as np

from judder.pipeline.baseline.prediction import Predictor, build_predictor
from judder.pipeline.episode.sensor_condition import build_sensor_condition
from judder.pipeline.extract.component_sampling import is_between_samples
from judder.pipeline.output.rows import set_measured_fields
from judder.pipeline.policy import Policy
from judder.pipeline.scoring import ScoredRecord
from judder.pipeline.state import MachineState, SensorState, Track
from judder.pipeline.steady.batch import RecordBatch
from judder.pipeline.steady.loop import (
    NO_SLOT,
    create_array_list,
    score_steady_records,
    set_slot_arrays,
)
from judder.pipeline.steady.slots import (
    BOUNDS,
    STATE,
    Bounds,
    SlotArrays,
    get_sample,
    read_state,
    write_state,
)
from judder.pipeline.step import STEP_INPUT, compile_policy
from judder.records.chunk import Chunk, LogEntry
from judder.records.results import Row
from judder_models.health.space import classify_stage

type MachineKey = tuple[int, str]  # its partition and its name


class _SteadySensor(msgspec.Struct):
    """A sensor that has a slot."""

    slot: int
    series_key: Hashable
    sensor: SensorState
    tracks: list[Track]  # `sensor.tracks`, which is replaced when a track is removed
    track: Track
    template: Row  # has the fields that all its rows share
    last_row: Row | None = None  # set while the slot is ahead of the structs


class SteadySensors:
    """The slots of one pipeline. Call `write_back` before reading a machine's structs."""

    def __init__(self, policy: Policy) -> None:
        self._policy = compile_policy(policy)
        self._by_machine: dict[MachineKey, dict[str, _SteadySensor]] = {}
        self._by_series_key: dict[Hashable, _SteadySensor] = {}
        self._free_slots: list[int] = []  # the most recently freed one is taken first
        # By machine and sensor, the newest time of each that samples its component indicators.
        self._sampling_times: dict[tuple[str, str], int] = {}
        # By slot.
        self._states, self._bounds = np.zeros(0, STATE), np.zeros(0, BOUNDS)
        self._step_inputs, self._report_times = np.zeros(0, STEP_INPUT), np.zeros((0, 2), np.int64)
        self._array_list: Any = None
        self._array_sources: dict[int, tuple[tuple[object, ...], tuple[float, int]]] = {}
        # By series of the current batch.
        self._series_by_key: dict[Hashable, int] = {}
        self._sensors: list[_SteadySensor | None] = []
        self._slots = np.zeros(0, np.int64)

    def predict_skipped_chunks(self, entries: Sequence[LogEntry]) -> set[int]:
        """Return the indices, among the chunks, of those that should need no component indicators.

        A wrong prediction changes no result: the chunk is then completed and scored in Python.
        """
        times, skipped = self._sampling_times, set[int]()
        if not times:
            return skipped
        chunks = [entry.record for entry in entries if isinstance(entry.record, Chunk)]
        for index, chunk in enumerate(chunks):
            if previous_time := times.get(key := (chunk.machine, chunk.sensor)):
                times[key] = chunk.time
                if is_between_samples(chunk.time, previous_time):
                    skipped.add(index)
        return skipped

    def begin_batch(self, batch: RecordBatch) -> None:
        self._series_by_key = batch.series_by_key
        self._sensors = list(map(self._by_series_key.get, batch.keys))
        self._slots = np.array([steady.slot if steady else NO_SLOT for steady in self._sensors])

    def score_run(
        self, batch: RecordBatch, start: int, rows: list[Row]
    ) -> tuple[int, dict[int, Row]]:
        """Append the rows of the steady records from `start` on.

        Return the index after them, and by index the rows that are past their report times.
        """
        sensors, features = self._sensors, batch.features
        if sensors[batch.series[start]] is None:
            return start, {}
        end = score_steady_records(
            start, batch.records, self._slots, features.scalars, features.levels, features.values,
            features.tones, features.ar_matrices, features.coarse_power, self._states,
            self._bounds, self._report_times, self._step_inputs, self._array_list, self._policy,
            batch.scores,
        )  # fmt: skip
        due_rows = {}
        for index, scores in enumerate(batch.scores[start:end].tolist(), start):
            steady: Any = sensors[batch.series[index]]
            record: Any = batch.entries[index].record
            row = steady.last_row = steady.template.__copy__()
            position = batch.feature_rows[index]
            set_measured_fields(
                row, record, features.speeds[position], features.row_values[position]
            )
            row.iso_zone, indicators = features.iso_zones[position], features.indicators[position]
            row.interval, row.md, row.cv, row.severity, row.trend_rate, is_skipped, is_due = scores
            if indicators and not is_skipped:
                row.indicators = indicators.label_values(features.values[position])
            row.stage = classify_stage(row.cv)
            rows.append(row)
            if is_due:
                due_rows[index] = row
        return end, due_rows

    def set_report_times(self, series: int, times: tuple[int, int]) -> None:
        """Set the record time and the arrival time after which `series` has a report due."""
        self._report_times[self._slots[series]] = times

    def add_sensor(
        self,
        key: MachineKey,
        series_key: Hashable,
        sensor: SensorState,
        scored: ScoredRecord,
        bounds: Bounds,
    ) -> None:
        """Give a slot to `sensor`, whose newest record was `scored`."""
        if not self._free_slots:
            self._add_slots()
        slot, track, row = self._free_slots.pop(), scored.selection.track, scored.row
        self._states[slot], self._bounds[slot] = read_state(sensor, track), bounds
        self._step_inputs[slot : slot + 1] = scored.step_input
        self._set_arrays(slot, sensor, scored)
        template = msgspec.structs.replace(
            row, diagnosis=None, confidence=None, diagnosis_model=None, indicators=None
        )
        steady = _SteadySensor(slot, series_key, sensor, sensor.tracks, track, template)
        self._by_machine.setdefault(key, {})[row.sensor] = steady
        self._by_series_key[series_key] = steady
        if bounds.samples_components:
            self._sampling_times[row.machine, row.sensor] = row.time
        series = self._series_by_key[series_key]
        self._sensors[series], self._slots[series] = steady, slot

    def write_back(self, key: MachineKey, released: str | None = None) -> None:
        """Bring the structs of a machine up to date, and free the slot of the sensor `released`."""
        sensors = self._by_machine.get(key)
        if not sensors:
            return
        for steady in sensors.values():
            if steady.last_row:
                state = self._states.item(steady.slot)
                write_state(state, steady.sensor, steady.track)
                steady.sensor.status = build_sensor_condition(steady.last_row)
                steady.last_row = None
        if released in sensors:
            self._free_slot(sensors.pop(released))

    def release_affected(self, key: MachineKey, machine: MachineState | None) -> None:
        """Free the machine's slots if a record of another sensor has affected them."""
        sensors = self._by_machine.get(key)
        if (
            sensors
            and machine
            and (
                machine.summary[1] == "silent"  # then every record updates the summary
                or any(
                    machine.sensors.get(name) is not steady.sensor
                    or steady.sensor.tracks is not steady.tracks
                    for name, steady in sensors.items()
                )
            )
        ):
            self.release_machine(key)

    def release_machine(self, key: MachineKey) -> None:
        """Bring the structs of a machine up to date, and free its slots."""
        self.write_back(key)
        for steady in self._by_machine.pop(key, {}).values():
            self._free_slot(steady)

    def release_all(self, partition: int | None = None) -> None:
        """Release every machine, or those of `partition`."""
        for key in [key for key in self._by_machine if partition in (None, key[0])]:
            self.release_machine(key)

    def _free_slot(self, steady: _SteadySensor) -> None:
        self._free_slots.append(steady.slot)
        del self._by_series_key[steady.series_key]
        self._sampling_times.pop((steady.template.machine, steady.template.sensor), None)
        if series := self._series_by_key.get(steady.series_key):
            self._sensors[series], self._slots[series] = None, NO_SLOT

    def _add_slots(self) -> None:
        count = len(self._states)
        new_count = 2 * count + 1
        self._states, self._bounds, self._step_inputs = (
            np.resize(array, new_count) for array in (self._states, self._bounds, self._step_inputs)
        )
        self._report_times = np.resize(self._report_times, (new_count, 2))
        self._free_slots += range(new_count - 1, count - 1, -1)

    def _set_arrays(self, slot: int, sensor: SensorState, scored: ScoredRecord) -> None:
        """Give the slot the sensor's arrays, unless it still has them from its previous run."""
        assert scored.prediction is not None
        baseline, track = scored.prediction.baseline, scored.selection.track
        features = scored.observation.features
        shared = (
            sensor.conditions.states,
            track.conditions.states,
            track.history.indicators,
            track.history.track,
            get_sample(track).spectrum_sum,
        )
        sources = (*shared, baseline, scored.rule_table)
        sampling = features.rate, features.sample_count
        previous, previous_sampling = self._array_sources.get(slot, ((), None))
        if sampling == previous_sampling and all(map(is_, previous, sources, strict=True)):
            return
        predictor = build_predictor(
            baseline, scored.observation, scored.selection.model is not None
        )
        predictor = Predictor._make(map(_make_uniform, predictor))
        extents = _make_uniform(baseline.levels)
        arrays = SlotArrays(predictor, scored.rule_table.compiled, extents, *shared)
        if self._array_list is None:
            self._array_list = create_array_list(arrays)
        set_slot_arrays(self._array_list, slot, arrays)
        self._array_sources[slot] = sources, sampling


def _make_uniform(value: Any) -> Any:
    """Give an array the one type that all elements of a compiled list must share."""
    if isinstance(value, np.ndarray) and not (value.dtype == float and value.flags.carray):
        return np.array(value, float, order="C")
    return value
