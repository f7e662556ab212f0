"""A scene's traces in the units that are shown: as the points of a chart, and as CSV."""

import io
import math

import msgspec
import numpy as np

from judder.records.chunk import Chunk
from judder.records.times import format_time
from judder.reports.html.charts import downsample_by_maximum
from judder.services.signals.scene import PlottedWindow, SignalScene
from judder_models.arrays import Float64Array, FloatArray

_MIN_AMPLITUDE = 1e-30  # prevents log(0)
_AXIS_NAMES = {"s": "time", "turns": "position", "orders": "position"}


class WindowCurve(msgspec.Struct):
    """The visible points of one window, and what its caption says."""

    time: str
    x: list[float]
    y: list[float]
    rpm: float | None  # None also in a waterfall that needs no speed
    rpm_source: str
    regime: str | None
    sample_count: int | None  # None for a spectrum record
    rate: float


def build_curve(scene: SignalScene, window: PlottedWindow) -> WindowCurve:
    """Reduce a window to the extremes of each pixel column, which draws the same line.

    A row of a waterfall keeps the maximum of every two columns, so each peak keeps its height.
    """
    x, y = _get_visible_points(scene, window)
    indices = np.arange(len(x))
    if len(x) > 2 * scene.options.width:
        extremes = [y] if scene.is_waterfall else [y, -y]
        bucket_count = math.ceil(scene.options.width / (2 if scene.is_waterfall else 1))
        selections = [downsample_by_maximum(indices, item, bucket_count) for item in extremes]
        indices = np.unique(np.concatenate([selection[0] for selection in selections]))
    analyzer, record = window.analyzer, window.analyzer.record
    has_speed = scene.needs_every_speed or window is scene.main
    rpm, rpm_source = analyzer.speed[:2] if has_speed else (None, "")
    return WindowCurve(
        time=format_time(record.time),
        x=_round_values(x[indices], 8),
        y=_round_values(apply_scale(scene, y[indices]), 6),
        rpm=rpm,
        rpm_source=rpm_source,
        regime=record.regime,
        sample_count=record.length if isinstance(record, Chunk) else None,
        rate=record.rate,
    )


def is_decibel_scale(scene: SignalScene) -> bool:
    return scene.options.scale == "db" and scene.options.trace_type != "waveform"


def apply_scale(scene: SignalScene, amplitudes: FloatArray) -> FloatArray:
    """Convert amplitudes in the shown unit to the y axis, which may be in dB."""
    return 20 * np.log10(amplitudes + _MIN_AMPLITUDE) if is_decibel_scale(scene) else amplitudes


def format_y_unit(scene: SignalScene) -> str:
    unit = scene.units.get_label(scene.main.trace.unit)
    return f"dB re 1 {unit}" if is_decibel_scale(scene) else unit


def format_scene_csv(scene: SignalScene) -> str:
    """Format every visible value. With several windows, each row starts with its window's time."""
    x_unit, has_times = scene.main.axis.unit, scene.is_waterfall or len(scene.windows) > 1
    buffer = io.StringIO()
    buffer.write("time," * has_times)
    buffer.write(f"{_AXIS_NAMES.get(x_unit, 'frequency')} ({x_unit}),")
    buffer.write(f"amplitude ({format_y_unit(scene)})\n")
    for window in scene.windows:
        x, y = _get_visible_points(scene, window)
        prefix = f"{format_time(window.analyzer.record.time)}," * has_times
        np.savetxt(buffer, np.column_stack([x, apply_scale(scene, y)]), f"{prefix}%.9g,%.7g")
    return buffer.getvalue()


def _get_visible_points(
    scene: SignalScene, window: PlottedWindow
) -> tuple[Float64Array, Float64Array]:
    trace, visible = window.trace, scene.get_visible_slice(window)
    x = np.arange(visible.start, visible.stop, dtype=np.float64) * trace.step * window.axis.scale
    return x, trace.values[visible].astype(np.float64) * scene.units.convert_value(1.0, trace.unit)


def _round_values(values: FloatArray, digit_count: int) -> list[float]:
    """Round to ``digit_count`` digits of the largest value, which shortens their JSON."""
    magnitude = np.log10(np.abs(values).max(initial=_MIN_AMPLITUDE))
    rounded: list[float] = np.round(values, digit_count - int(magnitude)).tolist()
    return rounded
