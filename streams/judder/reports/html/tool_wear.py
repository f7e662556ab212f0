"""Charts of tool wear by cut number, in which the current tool life overlays the earlier ones."""

from collections.abc import Iterator

import numpy as np

from judder.records.results import Row
from judder.reports.html.axes import build_linear_axis
from judder.reports.html.charts import (
    Chart,
    ChartMarker,
    ChartSeries,
    build_value_axis,
    downsample_by_maximum,
)

_MAX_LIVES = 8  # per regime
_MAX_REGIMES = 12
_MAX_CUTS = 2000  # per tool life; when it is exceeded, every second cut is dropped


class ToolWearHistory:
    """The wear of one sensor's most recent tool lives in each regime."""

    def __init__(self) -> None:
        # The wear in each cut's last row, by regime, tool life and cut number.
        self._lives: dict[str | None, dict[str, dict[int, float]]] = {}
        # The current tool's first cut in each condition, by regime.
        self._first_cuts: dict[str | None, dict[str, int]] = {}

    def add(self, row: Row) -> None:
        """Record the wear in `row`, if it has any."""
        if row.wear is None or row.life is None or row.life_cut is None:
            return
        lives = self._lives.setdefault(row.regime, {})
        if row.life not in lives:
            self._first_cuts[row.regime] = {}
            if len(lives) == _MAX_LIVES:
                del lives[next(iter(lives))]
        cuts = lives.setdefault(row.life, {})
        cuts[row.life_cut] = row.wear
        if len(cuts) > _MAX_CUTS:
            lives[row.life] = dict(list(cuts.items())[::2])
        if row.condition in ("watch", "alarm") and row.fault != "chatter":
            self._first_cuts[row.regime].setdefault(row.condition, row.life_cut)

    def build_charts(self, max_points: int) -> Iterator[Chart]:
        """Yield one chart per regime, in descending order of wear."""

        def get_latest_wear(regime: str | None) -> float:
            return list(list(self._lives[regime].values())[-1].values())[-1]

        for regime in sorted(self._lives, key=get_latest_wear, reverse=True)[:_MAX_REGIMES]:
            yield self._build_chart(regime, max_points)

    def _build_chart(self, regime: str | None, max_points: int) -> Chart:
        *earlier, (x, y) = curves = [
            (np.array(list(cuts), float), np.array(list(cuts.values())))
            for cuts in self._lives[regime].values()
        ]
        series = [
            ChartSeries(
                *downsample_by_maximum(*curve, max_points // len(curves)),
                "earlier tools" * (index == 0),
                "reference",
            )
            for index, curve in enumerate(earlier)
        ]
        series.append(
            ChartSeries(*downsample_by_maximum(x, y, max_points), "this tool" * bool(earlier))
        )
        end_points = [(cuts[-1], wear[-1]) for cuts, wear in earlier]
        caption = f"Cut {x[-1]:,.0f} is at {y[-1]:+.0f}%.".replace("-", "−")
        if end_points:
            changes = ", ".join(f"{cut:,.0f} ({wear:+.0f}%)" for cut, wear in end_points)
            caption += f" × marks where a tool was changed: after cut {changes}.".replace("-", "−")
        return Chart(
            f"Tool wear in {regime}" if regime else "Tool wear",
            "% over the fresh tool",
            series,
            build_linear_axis(0, max(5, *(cuts[-1] for cuts, _ in curves)), extend_to_ticks=True),
            build_value_axis(series, (0, 10)),
            "cut",
            [
                ChartMarker(cut, name, name == "alarm")
                for name, cut in self._first_cuts[regime].items()
            ],
            caption=caption,
            size="wide",
            annotations=[(cut, wear, "×") for cut, wear in end_points],
        )
