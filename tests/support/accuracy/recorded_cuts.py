"""Evaluates cut detection and tool wear on public recordings of machine tools."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.stats import spearmanr

from judder.recordings import InputOptions, read_chunks
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from judder.records.times import SECOND
from judder.simulation import START
from tests.support.pipeline_driver import run_pipeline

_CUTTING_SETTINGS = MachineSettings(kind="cutting")
_CUT_SAMPLE_RATE = 1650
_BLOCK_LENGTH = 64  # samples per level of the ground truth
_AIR_CUT_MAX_RMS = 0.16  # m/s² over three axes; air cutting has 0.13, and the lightest cut 0.3
_TRANSIENT_SECONDS = 2.5  # the maximum duration of a cut's entry or exit
_COLUMNS = (
    *("time", "sensor", "state", "condition", "urgent"),
    *("reason", "fault", "cut", "wear", "md"),
)


@dataclass
class RecordedToolLife:
    """The result rows of one tool's life, and its measured flank wear."""

    tool: str
    flank_wear: np.ndarray  # in mm, after each cut
    rows: pd.DataFrame  # includes the zero-based column `cut_index`

    def compute_correlations(self, column):
        """Return each sensor's Spearman correlation of each cut's last value with flank wear."""
        cuts = self.rows.astype({column: float}).groupby(["sensor", "cut_index"])[column]
        values = cuts.last().dropna()
        return [
            spearmanr(series, self.flank_wear[series.index.get_level_values("cut_index")])[0]
            for _, series in values.groupby("sensor")
        ]

    @property
    def last_wear(self):
        """The last `wear` of each sensor."""
        return self.rows.groupby("sensor").wear.last().tolist()

    def find_flank_wear_at(self, *conditions):
        """Return the flank wear after the first cut that has any of ``conditions``, or None."""
        indices = self.rows.cut_index[self.rows.condition.isin(conditions)]
        return self.flank_wear[indices.min()] if len(indices) else None


@dataclass
class RecordedCut:
    """The pipeline's results for one recorded cut."""

    name: str
    is_detected: bool  # on every axis, all air cutting is idle and 90% of the steady part is not
    has_breakage_alarm: bool
    chatter_reason: str | None


def list_tools(data_directory):
    return pd.read_csv(data_directory / "tool-lives/wear.csv").tool.unique().tolist()


def evaluate_tool_life(data_directory, tool, window_length=None, named=True):
    """Score one tool's life. Without ``named``, its cuts form one stream with no names."""
    wear = pd.read_csv(data_directory / "tool-lives/wear.csv")
    options = InputOptions(rate=300, unit="Nm", cuts=True, window=window_length)
    chunks = list(read_chunks([data_directory / "tool-lives" / tool], options))
    index_by_time = {chunk.time: int(chunk.cut) - 1 for chunk in chunks}
    records = chunks if named else [replace(chunk, cut=None) for chunk in chunks]
    rows = _to_data_frame(run_pipeline(records, _CUTTING_SETTINGS).rows)
    rows["cut_index"] = rows.time.map(index_by_time)
    return RecordedToolLife(tool, wear[wear.tool == tool].flank_wear_mm.to_numpy(), rows)


def evaluate_cut(path, window_length=None, with_rpm=True, named=False):
    """Score one cut. With ``named``, the chunks carry the cut's name, as with ``--cuts``."""
    rpm = float(re.search(r"(\d+)RPM", path.name)[1]) if with_rpm else None
    options = InputOptions(
        _CUT_SAMPLE_RATE, "m/s2", window=window_length, start=START, rpm=rpm, cuts=named
    )
    chunks = list(read_chunks([path], options, plant=Plant(_CUTTING_SETTINGS)))
    rows = _to_data_frame(run_pipeline(chunks, _CUTTING_SETTINGS).rows)
    entry_time, exit_time = _find_true_cut(path)
    starts = (rows.time - START) / SECOND
    ends = starts + chunks[0].length / _CUT_SAMPLE_RATE
    is_idle = rows.state == "idle"
    is_air = (ends <= entry_time) | (starts >= exit_time)
    is_steady = (starts >= entry_time + _TRANSIENT_SECONDS) & (
        ends <= exit_time - _TRANSIENT_SECONDS
    )
    max_idle_fraction = is_idle[is_steady].groupby(rows.sensor).mean().max()
    is_detected = is_idle[is_air].all() and max_idle_fraction <= 0.1
    reasons = rows[rows.fault == "chatter"].groupby("sensor").reason.last()
    chatter_reason = "; ".join(f"{sensor} {reason}" for sensor, reason in reasons.items())
    return RecordedCut(
        path.stem, bool(is_detected), bool(rows.urgent.any()), chatter_reason or None
    )


def _find_true_cut(path):
    """Return the tool's entry and exit times in seconds, from all axes of the entire recording."""
    levels = np.sqrt(np.load(path).reshape(3, -1, _BLOCK_LENGTH).var(axis=2).mean(axis=0))
    blocks = np.flatnonzero(np.convolve(levels > _AIR_CUT_MAX_RMS, np.ones(5), "same") >= 3)
    first_block, end_block = blocks[0] - 1, blocks[-1] + 2
    return tuple(block * _BLOCK_LENGTH / _CUT_SAMPLE_RATE for block in (first_block, end_block))


def _to_data_frame(rows):
    return pd.DataFrame({name: [getattr(row, name) for row in rows] for name in _COLUMNS})
