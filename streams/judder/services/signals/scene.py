"""The traces that a URL of the signal page selects, with their axes and the visible range."""

from collections.abc import Sequence
from typing import NamedTuple

from judder.errors import InputError
from judder.records.display_units import DisplayUnits
from judder.records.result_text import convert_reason
from judder.reports.frequency_markers import FrequencyMarker
from judder.services.signals.axes import PositionAxis, build_frequency_axis, build_time_axis
from judder.services.signals.options import SignalOptions
from judder.services.window_analysis import (
    AxisUnit,
    FrequencyBand,
    SignalTrace,
    VibrationQuantity,
    WindowAnalyzer,
)

# The multiple of a marker's frequency that the default zoom includes.
_MULTIPLE_BY_KIND = {"outer_race": 3.3, "inner_race": 3.3, "mesh": 1.2, "vane_pass": 1.2}
_DEFAULT_ORDER_COUNT = 12
_DEFAULT_MAX_FREQUENCY = 1000.0  # Hz, without a speed
_DEFAULT_MIN_LINE_COUNT = 40


class PlottedWindow(NamedTuple):
    """One curve of the chart. Each has its own ``axis``, since it has its own speed."""

    analyzer: WindowAnalyzer
    trace: SignalTrace
    axis: PositionAxis


class SignalScene:
    """The traces of ``main`` and of ``others``: its reference, or the other rows of a waterfall.

    Attributes:
        windows: The curves in drawing order. A waterfall's are in time order.
        frequency_axis: The axis of the cursor, which keeps its position while a waveform is shown.
        band_axis: The axis of the envelope's band, which is never in orders.
        band: The band that all envelopes demodulate, or None for another view.
        markers: The forcing frequencies of the selected component, or else all.
        low, high: The visible range of the main window, in Hz or seconds.
        notes: A sentence for each option that could not be followed.
    """

    def __init__(
        self,
        options: SignalOptions,
        units: DisplayUnits,
        main: WindowAnalyzer,
        others: Sequence[WindowAnalyzer] = (),
    ) -> None:
        self.options, self.units = options, units
        self.notes: list[str] = []
        self.quantity: VibrationQuantity = options.quantity or main.default_quantity
        self.frequency_axis = build_frequency_axis(options.axis, main.speed.frequency, units)
        self.band_axis = build_frequency_axis("hz", main.speed.frequency, units)
        self.band = self._select_band(main, others) if options.trace_type == "envelope" else None
        self._is_in_orders = options.axis == "orders" and bool(main.speed.rpm)
        if options.axis == "orders" and not self._is_in_orders:
            self.notes.append("Orders and turns need the window's speed. Enter it in rpm.")
        self.main = self._plot_window(main)
        self.windows = [*self._plot_other_windows(others), self.main]
        if self.is_waterfall:
            self.windows.sort(key=lambda window: window.analyzer.record.time)
        selected = [marker for marker in main.markers if options.component in marker.components]
        self.markers: list[FrequencyMarker] = selected or main.markers
        self.low, self.high = self._select_range()

    @property
    def is_waterfall(self) -> bool:
        return self.options.view == "waterfall"

    @property
    def needs_every_speed(self) -> bool:
        """False for a waterfall in Hz, since the speed is slow to measure for each of its rows."""
        return self._is_in_orders or not self.is_waterfall

    @property
    def zoom_axis(self) -> PositionAxis:
        """The axis of the URL's `low` and `high`."""
        if self.options.trace_type == "waveform":
            return build_time_axis(self.options.axis, self.main.analyzer.speed.frequency)
        return self.frequency_axis

    @property
    def reference(self) -> PlottedWindow | None:
        return self.windows[0] if len(self.windows) > 1 and not self.is_waterfall else None

    @property
    def end(self) -> float:
        """The end of the longest curve, as a position of the main window."""
        return max(window.trace.end / self.get_shift(window) for window in self.windows)

    def get_shift(self, window: PlottedWindow) -> float:
        """Return the factor from a position of the main window to the one drawn there."""
        return self.main.axis.scale / window.axis.scale

    def get_visible_slice(self, window: PlottedWindow) -> slice:
        """Return the indices of the values of ``window`` that cover the visible range."""
        lines_per_unit = self.get_shift(window) / window.trace.step
        stop = min(int(self.high * lines_per_unit) + 2, len(window.trace.values))
        return slice(min(int(self.low * lines_per_unit), stop), stop)

    def _select_band(self, main: WindowAnalyzer, others: Sequence[WindowAnalyzer]) -> FrequencyBand:
        """Return the entered band. The default is that of the strongest impacts in any window."""
        low = self.band_axis.parse_position(self.options.band_low)
        high = self.band_axis.parse_position(self.options.band_high)
        if low is not None and high is not None:
            return low, high
        impact_bands = (
            analyzer.impact_band
            for analyzer in (main, *others)
            if (analyzer.unit, analyzer.record.rate) == (main.unit, main.record.rate)
        )
        default_low, default_high = max(impact_bands, key=lambda item: item.level).band
        # An entered edge beyond the default band extends it to that end of the spectrum.
        if low is not None:
            return low, default_high if low < default_high else main.record.rate / 2
        if high is not None:
            return default_low if default_low < high else 0.0, high
        return default_low, default_high

    def _plot_window(self, analyzer: WindowAnalyzer) -> PlottedWindow:
        trace_type = self.options.trace_type
        shaft_frequency = analyzer.speed.frequency if self.needs_every_speed else None
        if self._is_in_orders and not shaft_frequency:
            raise InputError("its speed is not known")
        axis_unit: AxisUnit = "orders" if self._is_in_orders else "hz"
        try:
            trace = analyzer.compute_trace(trace_type, self.quantity, axis_unit, self.band)
        except InputError as error:
            raise InputError(convert_reason(error.cause, self.units)) from None
        if trace_type == "waveform":
            return PlottedWindow(analyzer, trace, build_time_axis(axis_unit, shaft_frequency))
        axis = build_frequency_axis(axis_unit, shaft_frequency, self.units)
        return PlottedWindow(analyzer, trace, axis)

    def _plot_other_windows(self, others: Sequence[WindowAnalyzer]) -> list[PlottedWindow]:
        """Plot each window that is comparable with the main one, and note why the rest are not."""
        windows, causes = [], []
        for analyzer in others:
            try:
                window = self._plot_window(analyzer)
            except InputError as error:
                causes.append(error.cause)
                continue
            if window.trace.unit == self.main.trace.unit:
                windows.append(window)
            else:
                causes.append(f"it is in {analyzer.unit}, not in {self.main.analyzer.unit}")
        if causes and self.is_waterfall:
            self.notes.append(f"Windows omitted: {len(causes)}, the last because {causes[-1]}.")
        elif causes:
            self.notes.append(f"The compared window is not shown, because {causes[0]}.")
        return windows

    def _select_range(self) -> tuple[float, float]:
        low = self.zoom_axis.parse_position(self.options.low) or 0.0
        high = self.zoom_axis.parse_position(self.options.high)
        if high is not None and high <= low:
            self.notes.append("The end of the range is ignored, as it is not above the start.")
        candidates = (high or 0.0, self._compute_default_high(), self.end, 2 * low)
        high = next(candidate for candidate in candidates if candidate > low)
        return low, max(high, low + self.main.trace.step)

    def _compute_default_high(self) -> float:
        """Return the default end of the range.

        Envelope and velocity spectra are diagnosed at low frequencies, so they show 12 orders of
        the fastest marked shaft, three harmonics of each ball pass, and each mesh and vane pass.
        """
        trace, trace_type = self.main.trace, self.options.trace_type
        is_integrated = trace_type == "spectrum" and trace.unit.startswith(("mm/s", "um"))
        if trace_type != "envelope" and not is_integrated:
            return trace.end
        if not (shaft_frequency := self.main.analyzer.speed.frequency):
            return min(trace.end, _DEFAULT_MAX_FREQUENCY)
        markers = [item for item in self.markers if is_integrated or item.kind != "mesh"]
        shaft_order = max((item.order for item in markers if item.kind == "shaft"), default=1.0)
        orders = [_MULTIPLE_BY_KIND.get(item.kind, 0.0) * item.order for item in markers]
        max_frequency = max([_DEFAULT_ORDER_COUNT * shaft_order, *orders]) * shaft_frequency
        return min(trace.end, max(max_frequency, _DEFAULT_MIN_LINE_COUNT * trace.step))
