"""Relabelling of a chart's axes in the reader's units. Its data stays in the stored units."""

import math
from dataclasses import replace

from judder.records.display_units import DisplayUnits
from judder.records.units import UnitConversion
from judder.reports.html.axes import ChartAxis, build_linear_axis, build_log_axis
from judder.reports.html.charts import Chart

_DECIBEL_PREFIX = "dB re 1 "


def convert_chart(chart: Chart, units: DisplayUnits) -> Chart:
    """Return `chart` with ticks at round numbers of `units`, and with their names."""
    if units.system == "metric":
        return chart
    unit = chart.unit.removeprefix(_DECIBEL_PREFIX)
    label, conversion = units.get_label(unit), units.get_conversion(unit)
    if unit != chart.unit:
        label = _DECIBEL_PREFIX + label
        conversion = UnitConversion(1.0, 20 * math.log10(conversion.factor))
    return replace(
        chart,
        unit=label,
        y_axis=_convert_axis(chart.y_axis, conversion),
        x_title=units.get_label(chart.x_title),
        x_axis=_convert_axis(chart.x_axis, units.get_conversion(chart.x_title)),
    )


def _convert_axis(axis: ChartAxis, conversion: UnitConversion) -> ChartAxis:
    """Give `axis` the ticks of the unit from which `conversion` gives the stored one."""
    if conversion == UnitConversion(1.0):
        return axis
    factor, offset = conversion
    low, high = ((bound - offset) / factor for bound in (axis.low, axis.high))
    build_axis = build_log_axis if axis.is_logarithmic and not offset else build_linear_axis
    shown = build_axis(low, high)
    ticks = [(value * factor + offset, text) for value, text in shown.ticks if low <= value <= high]
    return axis._replace(ticks=ticks)
