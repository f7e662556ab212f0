"""Conversion of the maps in version 1 and 2 snapshots to the current structs of the same shape."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import inspect

from judder_models.arrays import FloatArray

# Maps the name of a current struct to {stored key: current field name}. A renamed field that is
# missing here is silently reset to its default.
RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "ArchiveSelector": {
        "newest": "last_time",
        "used": "used_quota",
        "worst": "max_rank",
        "following": "pending_count",
        "baselines": "baseline_ids",
    },
    "BaselineLearner": {
        "learner": "sample",
        "speed": "last_speed",
        "announced": "announced_speeds",
        "replaced": "replaced_levels",
        "fresh_tool": "began_at_tool_change",
    },
    "BaselineSample": {
        "windows": "record_count",
        "cuts": "cut_count",
        "first": "first_time",
        "last": "last_time",
        "running": "running_time",
        "share": "retained_fraction",
        "kept": "data",
        "waiting": "unscaled_matrices",
        "line_sums": "spectrum_sum",
    },
    "Cadence": {
        "last": "last_time",
        "usual": "median_gap",
        "count": "count_since_pause",
        "paused": "last_pause",
        "pause": "burst_pause",
        "burst": "burst_length",
    },
    "ChatterDetector": {
        "windows": "window_count",
        "time": "duration",
        "stable": "stable_count",
        "lead": "stable_count_at_onset",
    },
    "ClassScores": {"leader": "class_index", "end": "end_time"},
    "Cut": {
        "tool": "tool_key",
        "began": "start_time",
        "is_lone": "may_be_single_window",
        "until": "end_time",
        "met_metal": "has_engaged",
        "sustained": "established_level",
        "highest": "max_steady_level",
        "windows": "window_count",
        "chattering": "chatter_count",
        "every": "level_stride",
    },
    "CutTracker": {
        "number": "cut_number",
        "parts": "extra_vote_count",
        "heard_until": "last_end_time",
        "tool": "tool_key",
        "quiet": "air_plateau",
    },
    "Engagement": {
        "began": "start_time",
        "is_whole": "is_start_observed",
        "strays": "outlier_count",
        "has_stepped": "has_edge_step",
    },
    "EpisodeState": {"changes": "change_count"},
    "Evidence": {"turns": "revolutions", "is_named": "is_confirmed"},
    "FaultMemory": {"pace": "budget"},
    "GearReference": {"turns": "revolutions"},
    "OrderPattern": {
        "turns": "revolutions",
        "total": "total_power",
        "listed": "known_source_power",
        "belt": "belt_power",
        "ratios": "shaft_ratios",
        "halves": "half_order_powers",
    },
    "SearchBudget": {"spent": "used_revolutions", "searched": "searched_revolutions"},
    "SensorClock": {
        "time": "last_chunk_time",
        "arrived": "last_arrival_time",
        "suspect": "unconfirmed_offset",
        "since": "offset_since",
        "live": "live_delay",
        "late": "late_delay",
    },
    "Streams": {"judged": "evaluated"},
    "Tool": {
        "usual": "typical_level",
        "usual_windows": "typical_window_count",
        "cuts": "cut_count",
        "marked_cuts": "marked_cut_count",
        "ends_in_air": "has_air_cuts",
        "lengths": "engagement_durations",
        "named_length": "named_cut_duration",
        "chatter_lead": "stable_count_before_chatter",
        "breakage": "breakage_reason",
        "sound_cuts": "normal_cut_count",
        "sound_level": "level_before_breakage",
    },
    "ToolLife": {
        "first": "first_levels",
        "last": "last_levels",
        "cuts": "cut_count",
        "earlier": "previous_fresh_level",
        "changes": "wear_at_changes",
        "accepted": "accepted_wear",
    },
    "UploadDelay": {
        "began": "first_arrival_time",
        "delay": "first_delay",
        "least_delay": "min_delay",
        "time": "last_chunk_time",
        "arrived": "last_arrival_time",
        "uploads": "upload_count",
    },
    "WindowRun": {
        "recent": "recent_levels",
        "windows": "window_count",
        "began": "start_time",
        "until": "end_time",
        "toothed": "tooth_pass_count",
    },
}

_get_type_info: Callable[[type], inspect.Type] = cache(inspect.type_info)


def convert_stored[Value](stored: object, value_type: type[Value]) -> Value:
    """Return `stored` as a `value_type`. Keys that the current structs lack are ignored."""
    renamed = _rename_fields(stored, _get_type_info(value_type))
    return msgspec.convert(renamed, value_type, dec_hook=lambda _, array: decode_array(array))


def decode_array(stored: Sequence[Any]) -> FloatArray:
    """Decode an array, which these versions stored as its shape and its float64 data."""
    shape, data = stored
    if not isinstance(data, bytes) or math.prod(map(int, shape)) * 8 != len(data):
        raise ValueError(f"an array's data does not match its shape {shape}")
    return np.frombuffer(data, "<f8").reshape(shape).copy()


def _rename_fields(stored: object, info: inspect.Type) -> object:
    """Apply `RENAMED_FIELDS` recursively to `stored`, whose target type is `info`."""
    match info, stored:
        case inspect.StructType(), dict():
            names = RENAMED_FIELDS.get(info.cls.__name__, {})
            types = {field.name: field.type for field in info.fields}
            renamed = {names.get(key, key): value for key, value in stored.items()}
            return {
                key: _rename_fields(renamed[key], types[key])
                for key in types
                # Some fields that were nil when unset now have a default of their own type.
                if key in renamed
                and (renamed[key] is not None or isinstance(types[key], inspect.UnionType))
            }
        case inspect.UnionType(), dict() | list():
            present = (member for member in info.types if not isinstance(member, inspect.NoneType))
            return _rename_fields(stored, next(present))
        case inspect.DictType(), dict():
            return {key: _rename_fields(value, info.value_type) for key, value in stored.items()}
        case inspect.ListType(), list():
            return [_rename_fields(item, info.item_type) for item in stored]
    return stored
