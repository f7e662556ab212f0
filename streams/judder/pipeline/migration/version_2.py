"""Snapshots of version 2, from Judder 0.2.0. A machine continues exactly where it was."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from judder.pipeline.admission.cadence import Cadence
from judder.pipeline.admission.clock import SensorClock
from judder.pipeline.admission.streams import LEVEL_UNITS, WAVEFORM, Streams
from judder.pipeline.baseline.learner import BaselineLearner
from judder.pipeline.baseline.model import OperatingPoint
from judder.pipeline.diagnosis.defects import FaultSize, FaultState
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.trained.class_scores import ClassScores
from judder.pipeline.extract.cuts.tool_conditions import CHATTER, TOOL_CONDITIONS, WEAR
from judder.pipeline.extract.cuts.tracker import CutTracker
from judder.pipeline.extract.indicators import ORDER_3
from judder.pipeline.limits.grading import ALARM, OK
from judder.pipeline.limits.history import History
from judder.pipeline.limits.rules import BASELINE
from judder.pipeline.migration.fields import convert_stored, decode_array
from judder.pipeline.operating_state.gate import Gate, PendingTransition
from judder.pipeline.output.archiving import ArchiveSelector
from judder.pipeline.output.coverage import CoverageState
from judder.pipeline.persistence.conditions import ActiveCondition, ConditionSet
from judder.pipeline.persistence.smoothing import MAX_WINDOW
from judder.pipeline.state import EpisodeState, MachineState, SensorCondition, SensorState, Track

type Stored = dict[str, Any]

_MD_COLUMN = ORDER_3 + 1  # a stored history has the levels up to the shaft orders, and then MD
_STREAMS_BY_UNIT = {unit: stream for stream, unit in LEVEL_UNITS.items()}


def migrate_snapshot(stored: Stored) -> MachineState:
    """Return the state of a stored machine."""
    return convert_machine(
        stored, {name: _convert_sensor(sensor) for name, sensor in stored["sensors"].items()}
    )


def convert_machine(stored: Stored, sensors: dict[str, SensorState]) -> MachineState:
    """Convert the fields that both earlier versions have."""
    fields = {
        "name": stored["name"],
        "last_cleared_at": stored["last_episode"],
        "summary_time": stored["summarised_at"],
        "summary": stored["summary"],
        "last_event": stored["last_event"],
        "status_time": stored.get("reported", 0),
    }
    machine = convert_stored(fields, MachineState)
    machine.sensors = sensors
    for track in (track for sensor in sensors.values() if sensor.cuts for track in sensor.tracks):
        # Wear now measures what a machine tool's relative rules did, so it inherits their alarm.
        condition, wear = track.conditions.active.get(BASELINE), track.tool_conditions.get(WEAR)
        if condition and condition.level > (wear.level if wear else OK):
            track.tool_conditions[WEAR] = replace(condition, level=min(condition.level, ALARM))
    machine.episode = stored["episode"] and convert_stored(stored["episode"], EpisodeState)
    return machine


def convert_cadence(stored: Stored) -> Cadence:
    cadence = convert_stored(stored, Cadence)
    cadence.update_derived_fields()
    return cadence


def _convert_sensor(stored: Stored) -> SensorState:
    memory = convert_stored(stored["faults"], FaultMemory)
    dismissal = stored["dismissed"] and FaultSize(stored["dismissed"])
    status_time, status_row_time = map(int, stored["reported"])
    sensor = SensorState(
        first_time=int(stored["first"]),
        cadence=convert_cadence(stored["cadence"]),
        clock=convert_stored(stored["clock"], SensorClock),
        tracks=[_convert_track(track, stored["conditions"]) for track in stored["tracks"]],
        conditions=_convert_conditions(stored["conditions"]),
        faults=FaultState(memory, bool(stored["shaft_raised"]), dismissal=dismissal),
        diagnosed_at=int(stored["diagnosed_at"]),
        diagnosed_by=stored["diagnosed_by"],
        classes=stored["classes"] and convert_stored(stored["classes"], ClassScores),
        status=convert_stored(stored["status"], SensorCondition),
        coverage=convert_stored(stored["unjudged"], CoverageState),
        archive=convert_stored(stored["archiving"], ArchiveSelector),
        spectrum_at=int(stored["spectrum_at"]),
        status_time=status_time,
        status_row_time=status_row_time,
    )
    if stored["gate"]["type"] == "cutting":
        sensor.cuts = _convert_cut_tracker(stored)
    else:
        sensor.gates[WAVEFORM] = _convert_waveform_gate(stored["gate"])
    if streams := stored["streams"]:
        sensor.streams = convert_stored(streams, Streams)
        for cadence in sensor.streams.cadences.values():
            cadence.update_derived_fields()
        for unit, gate in streams["gates"].items():
            sensor.gates[_STREAMS_BY_UNIT[unit]] = _convert_overall_gate(unit, gate)
    for gate in sensor.gates.values():
        gate.longest_stop = max(sensor.coverage.stops, default=0)
        gate.stopped_at = sensor.coverage.idle_since or 0
    return sensor


def _convert_cut_tracker(sensor: Stored) -> CutTracker:
    tracker = convert_stored(sensor["gate"], CutTracker)
    for tool in tracker.tools.values():  # an engagement includes its exit
        tool.cutting_durations = [
            max(duration - tool.longest_excursion, 0) for duration in tool.engagement_durations
        ]
    for track in sensor["tracks"]:
        chatter = track["conditions"]["standing"].get(CHATTER)
        for tool in tracker.tools.values():
            if chatter and tool.regime == track["point"]["regime"]:
                tool.chatter_cut_number = int(chatter["cut"])
    return tracker


def _convert_waveform_gate(stored: Stored) -> Gate:
    reason, record_count, duration = stored["doubt"]
    fields = {
        "unit": stored["unit"],
        "running_level": stored["level"],
        "stop_level": stored["stop_level"],
        "running_count": stored["ran"],
        "stopped_count": stored["stopped"],
        "runs_faintly": stored["runs_faintly"],
        "has_restarted": stored["has_restarted"],
        "run_in_db": stored["run_in"],
        "last_rpm": stored["rpm"],
        "is_rpm_nameplate": stored["rpm_is_stated"],
    }
    gate = convert_stored(fields, Gate)
    gate.pending = reason and PendingTransition(str(reason), int(record_count), int(duration))
    return gate


def _convert_overall_gate(unit: str, stored: Stored) -> Gate:
    fields = {
        "unit": unit,
        "stop_level": stored["stop_level"],
        "running_count": int(stored["has_run"]),
        "stopped_count": stored["stopped"],
        "has_restarted": stored["has_restarted"],
        "has_sent_zero_rpm": stored["has_tachometer"],
        "repeated_values": {
            "values": stored["repeated"],
            "record_count": stored["repeats"],
            "first_time": stored["repeated_since"],
        },
    }
    return convert_stored(fields, Gate)


def _convert_track(stored: Stored, sensor_conditions: Stored) -> Track:
    track = Track.create(convert_stored(stored["point"], OperatingPoint), int(stored["last"]))
    track.learner = convert_stored(stored["learning"], BaselineLearner)
    track.replaced_learner = stored["former"] and convert_stored(stored["former"], BaselineLearner)
    track.model_id = stored["model"]
    track.conditions = _convert_conditions(stored["conditions"])
    debounces = stored["conditions"]["standing"]
    track.tool_conditions = {
        name: _convert_active_condition(debounces[name])
        for name in TOOL_CONDITIONS
        if name in debounces and debounces[name]["level"]
    }
    _convert_history(stored["history"], track.history)
    track.history.track["trend_lines"] = decode_array(stored["trend"]["lines"])
    track.history.track["intermittent_fraction"] = sensor_conditions["memory"].get(
        "intermittent", 0
    )
    return track


def _convert_history(stored: Stored, history: History) -> None:
    """Copy `stored` into `history`. Its rises were a ring buffer."""
    newest_first = (stored["windows"] - 1 - np.arange(MAX_WINDOW)) % MAX_WINDOW
    rises, accepted = decode_array(stored["rises"])[newest_first], decode_array(stored["accepted"])
    flagged = stored["flagged"] or np.zeros(_MD_COLUMN + 1)
    indicators, track = history.indicators[:_MD_COLUMN], history.track
    indicators["recent"], track["recent_danger_ratios"] = rises[:, :-1].T, rises[:, -1]
    indicators["flagged"], track["flagged_danger_ratio"] = flagged[:-1], flagged[-1]
    indicators["accepted_rise"], indicators["accepted_fall"] = accepted[:, :-1]
    track["accepted_danger_ratio"] = accepted[0, -1]
    track["comparison_count"], track["step_age"] = stored["windows"], stored["step_time"]
    track["excess_before_step"] = np.nan if stored["before_step"] is None else stored["before_step"]
    track["creep"] = stored["crept"]


def _convert_conditions(stored: Stored) -> ConditionSet:
    debounces = {
        name: debounce
        for name, debounce in stored["standing"].items()
        if name not in TOOL_CONDITIONS
    }
    recent_values = dict(stored["memory"])
    recent_values.pop("intermittent", None)
    reference = recent_values.pop("usual temperature", None)
    if reference:  # the two rules shared one median
        recent_values["heating"] = recent_values.get("temperature_limit", [])
    conditions = ConditionSet()
    conditions.set_names(tuple(debounces | recent_values))

    for name, values in recent_values.items():
        state = conditions.get_state(name)
        state["recent_values"][0, : len(values)], state["value_count"] = values[::-1], len(values)
    if reference:
        state = conditions.get_state("heating")
        state["reference"], state["reference_time"] = reference
    for name, debounce in debounces.items():
        if debounce["level"]:
            conditions.activate(name, _convert_active_condition(debounce))
        state, (record_count, *votes) = conditions.get_state(name), debounce["votes"]
        state["exceeded_for"], state["severity"] = debounce["above"], debounce["severity"]
        state["recovered_count"], state["recovered_for"] = (
            debounce["calm_windows"],
            debounce["calm"],
        )
        state["updated_at"], state["hold_time"] = debounce["seen"], debounce["lingers"]
        state["watch_cleared_at"] = debounce["watched_until"]
        state["cut_number"], state["cut_record_count"] = debounce["cut"], record_count
        state["raise_votes"], state["hold_votes"] = votes[:3], votes[3:]
    return conditions


def _convert_active_condition(debounce: Stored) -> ActiveCondition:
    return convert_stored(debounce, ActiveCondition)
