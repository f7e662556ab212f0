"""All that the signal page draws for one URL. Its script only lays this out."""

import math

import msgspec

from judder.records.units import VIBRATION_UNITS
from judder.services.signals.axes import PositionAxis
from judder.services.signals.curves import (
    WindowCurve,
    build_curve,
    format_y_unit,
    is_decibel_scale,
)
from judder.services.signals.readings import SceneReader, SpectrumReadings
from judder.services.signals.scene import SignalScene

type UrlChanges = dict[str, str | None]  # None deletes a parameter


class PositionInput(msgspec.Struct):
    """The numbers of a field for a position, in the unit that is shown."""

    value: float | None  # as entered
    default: float | None


class BandArea(msgspec.Struct):
    """A band of the plant file, on the chart's x axis."""

    name: str
    low: float
    high: float


class SignalChart(msgspec.Struct):
    url_changes: UrlChanges  # after which the URL gives this view to any reader, at any time
    notes: list[str]
    is_incomplete: bool  # whether a retry may find a nearer window
    curves: list[WindowCurve]  # in drawing order
    main_index: int
    x_unit: str
    y_unit: str
    is_decibel_scale: bool
    frequency_unit: str
    amplitude_unit: str
    quantity: str | None  # None if the trace cannot be converted to another one
    low: float
    high: float
    end: float  # of the longest curve
    resolution: float
    cutoff: float  # in ``frequency_unit``; lower frequencies are not shown
    inputs: dict[str, PositionInput]  # by URL parameter
    components: list[str]
    readings: SpectrumReadings
    bands: list[BandArea]
    band_query: dict[str, str] | None  # the visible range, for the page that tries a new band


def build_signal_chart(
    scene: SignalScene, url_changes: UrlChanges, notes: list[str], *, is_incomplete: bool = False
) -> SignalChart:
    """Describe ``scene``. The other arguments come from the search for its windows."""
    options, main, units, scale = scene.options, scene.main, scene.units, scene.main.axis.scale
    reader = None if options.trace_type == "waveform" else SceneReader(scene)
    band_low, band_high = scene.band or (None, None)
    fields: dict[str, tuple[PositionAxis, float | None]] = {
        "low": (scene.zoom_axis, scene.low),
        "high": (scene.zoom_axis, scene.high),
        "x": (scene.frequency_axis, None),
        "spacing": (scene.frequency_axis, main.analyzer.speed.frequency),
        "band_low": (scene.band_axis, band_low),
        "band_high": (scene.band_axis, band_high),
    }
    inputs, url_changes = {}, dict(url_changes)
    for key, (axis, default) in fields.items():
        value = axis.parse_position(getattr(options, key))
        if reader and key == "x":
            value = reader.cursor_frequency
        shown = (None if item is None else item * axis.scale for item in (value, default))
        inputs[key] = PositionInput(*shown)
        if value is not None:
            url_changes[key] = axis.format_position(value)
    is_convertible = main.analyzer.unit in VIBRATION_UNITS and options.trace_type != "envelope"
    names = (name for marker in main.analyzer.markers for name in marker.components)
    return SignalChart(
        url_changes=url_changes,
        notes=notes + scene.notes,
        is_incomplete=is_incomplete,
        curves=[build_curve(scene, window) for window in scene.windows],
        main_index=[window is main for window in scene.windows].index(True),
        x_unit=main.axis.unit,
        y_unit=format_y_unit(scene),
        is_decibel_scale=is_decibel_scale(scene),
        frequency_unit=units.get_label("Hz"),
        amplitude_unit=units.get_label(main.trace.unit),
        quantity=scene.quantity if is_convertible else None,
        low=scene.low * scale,
        high=scene.high * scale,
        end=scene.end * scale,
        resolution=main.trace.step * scale,
        cutoff=units.convert_value(main.trace.cutoff, "Hz"),
        inputs=inputs,
        components=list(dict.fromkeys(names)),
        readings=reader.read_spectra() if reader else SpectrumReadings(),
        bands=_list_bands(scene),
        band_query=_build_band_query(scene),
    )


def _get_band_quantity(scene: SignalScene) -> str | None:
    """Return the quantity of the bands that belong on this chart, or None if none do."""
    if scene.options.trace_type == "waveform" or scene.main.analyzer.unit not in VIBRATION_UNITS:
        return None
    return "envelope" if scene.options.trace_type == "envelope" else scene.quantity


def _list_bands(scene: SignalScene) -> list[BandArea]:
    analyzer, areas = scene.main.analyzer, []
    for band in analyzer.kinematics.bands:
        bounds = band.frequency_range or band.order_range
        hertz_per_unit = 1.0 if band.frequency_range else analyzer.speed.frequency
        if bounds and hertz_per_unit and band.quantity == _get_band_quantity(scene):
            low, high = (bound * hertz_per_unit * scene.main.axis.scale for bound in bounds)
            areas.append(BandArea(band.name, low, high))
    return areas


def _build_band_query(scene: SignalScene) -> dict[str, str] | None:
    if (quantity := _get_band_quantity(scene)) is None:
        return None
    axis = scene.main.axis
    is_in_orders = axis.unit == "orders"
    scale = axis.scale if is_in_orders else 1.0
    low, high = scene.low * scale, scene.high * scale
    # Three digits of the width are as exact as a pointer is.
    decimals = max(2 - math.floor(math.log10(high - low)), 0)
    return {
        "machine": scene.options.machine,
        "sensor": scene.options.sensor,
        "quantity": quantity,
        "axis": "orders" if is_in_orders else "hz",
        "low": f"{low:.{decimals}f}",
        "high": f"{high:.{decimals}f}",
    }
