"""Charts as inline SVG. Curves scale with the page width, while text keeps its size.

Series styles differ in line width or dash pattern as well as in colour, so that charts are legible
in greyscale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judder.reports.html.axes import ChartAxis, build_linear_axis, build_log_axis
from judder_models.arrays import FloatArray, IntArray

WIDTH, HEIGHT = 1000, 300  # size of the SVG coordinate grid, to which points are rounded
_CHARACTER_WIDTH = 0.03  # as a fraction of the width of the narrowest chart


class ChartSeries(NamedTuple):
    """A sequence of connected points. A NaN value creates a gap."""

    x: FloatArray
    y: FloatArray
    label: str = ""
    style: Literal["main", "reference", "range", "solid", "bar", "dots"] = "main"  # a CSS class
    lower: FloatArray | None = None  # if given, the area between `lower` and `y` is filled


class ChartMarker(NamedTuple):
    """A labelled vertical or horizontal line across a chart, at `value` on the axis."""

    value: float
    label: str
    is_highlighted: bool = False


@dataclass(frozen=True)
class Chart:
    """The contents of one chart, which the macro `render_chart` in `parts.html` draws."""

    title: str
    unit: str
    series: Sequence[ChartSeries]
    x_axis: ChartAxis
    y_axis: ChartAxis
    x_title: str = ""
    markers: Sequence[ChartMarker] = ()  # vertical lines
    limits: Sequence[ChartMarker] = ()  # horizontal lines
    caption: str = ""
    size: Literal["half", "wide", "tall", "low"] = "half"
    annotations: Sequence[tuple[float, float, str]] = ()  # (x, y, text)

    def render_path(self, series: ChartSeries) -> str:
        """Return the SVG path data of `series`, on the `WIDTH` × `HEIGHT` grid."""
        x = self.x_axis.normalize(series.x) * WIDTH
        y = (1 - self.y_axis.normalize(series.y)) * HEIGHT
        lower = y if series.lower is None else (1 - self.y_axis.normalize(series.lower)) * HEIGHT
        edges = np.flatnonzero(np.diff(np.isfinite(x + y + lower), prepend=False, append=False))
        subpaths = []
        for start, end in edges.reshape(-1, 2):
            points = np.column_stack([x[start:end], y[start:end]])
            if series.lower is not None:
                points = np.vstack([points, np.column_stack([x, lower])[start:end][::-1]])
            subpaths.append(_encode_path(np.rint(points).astype(int)))
        return "".join(subpaths)

    def render_grid(self) -> str:
        """Return the SVG path data of the grid lines at the ticks."""
        y_positions = (
            1 - self.y_axis.normalize([value for value, _ in self.y_axis.ticks])
        ) * HEIGHT
        x_positions = self.x_axis.normalize([value for value, _ in self.x_axis.ticks]) * WIDTH
        return "".join(
            [
                *(f"M0 {y:.0f}H{WIDTH}" for y in y_positions),
                *(f"M{x:.0f} 0V{HEIGHT}" for x in x_positions),
            ]
        )

    def format_x(self, value: float) -> str:
        """Return the position of `value` on the x-axis, as a percentage from the left."""
        return f"{100 * self.x_axis.normalize(value):.1f}%"

    def format_y(self, value: float) -> str:
        """Return the position of `value` on the y-axis, as a percentage from the top."""
        return f"{100 - 100 * self.y_axis.normalize(value):.1f}%"

    def arrange_markers(self) -> list[tuple[ChartMarker, int, bool]]:
        """Return (marker, row, is_leftward) for each visible marker, so that no labels overlap.

        `is_leftward` means that the label is to the left of the marker's line.
        """
        row_ends: list[float] = []
        layout = []
        for marker in sorted(
            marker for marker in self.markers if self.x_axis.low <= marker.value <= self.x_axis.high
        ):
            start = float(self.x_axis.normalize(marker.value))
            width = _CHARACTER_WIDTH * (len(marker.label) + 0.5)
            is_leftward = start + width > 1
            start -= width * is_leftward
            row = next((i for i, end in enumerate(row_ends) if end <= start), len(row_ends))
            row_ends[row : row + 1] = [start + width]
            layout.append((marker, row, is_leftward))
        return layout


def build_value_axis(
    all_series: Sequence[ChartSeries], include: Sequence[float] = (0,), log_ratio: float = 0
) -> ChartAxis:
    """Build a y-axis that covers `all_series` and the values in `include`.

    If `log_ratio` is not 0, the axis is logarithmic when the largest positive value exceeds
    `log_ratio` times the smallest.
    """
    arrays = [
        array for series in all_series for array in (series.y, series.lower) if array is not None
    ]
    values = np.concatenate([*arrays, include])
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if log_ratio and positive.size and positive.max() > log_ratio * positive.min():
        return build_log_axis(float(positive.min()), float(positive.max()))
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 1)
    return build_linear_axis(low, high, extend_to_ticks=True)


def downsample_by_maximum[X: np.generic](
    x: NDArray[X], y: FloatArray, max_points: int
) -> tuple[NDArray[X], FloatArray]:
    """Reduce a curve to at most `max_points` bucket maxima, which preserves its peaks."""
    bucket_size = max(1, -(-len(y) // max_points))
    buckets = np.pad(y, (0, -len(y) % bucket_size), constant_values=-np.inf).reshape(
        -1, bucket_size
    )
    indices = buckets.argmax(axis=1) + bucket_size * np.arange(len(buckets))
    return x[indices], y[indices]


def _encode_path(points: IntArray) -> str:
    """Encode `points` (point_count, 2) as compact SVG path data with relative coordinates."""
    steps = np.diff(points, axis=0)
    moves = steps[steps.any(axis=1)].ravel().tolist() or [0, 0]  # draws a single point as a dot
    return f"M{points[0, 0]} {points[0, 1]}l{' '.join(map(str, moves))}".replace(" -", "-")
