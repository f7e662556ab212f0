"""The forcing frequencies of a bearing, from its figures or estimated from its designation."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from judder.pipeline.kinematics.model import DEFECT_KINDS, ForcingFrequency, MountedBearing
from judder.records.designations import find_deep_groove_dimensions
from judder.records.drivetrain import Bearing
from judder_models.features.bearings import DefectOrders, defect_orders

# In a deep-groove bearing, a ball's diameter is about this fraction of the outer diameter less
# the bore, and the balls fill about this fraction of the pitch circle.
_BALL_FRACTION, _BALL_FRACTION_ERROR = 0.3, 0.03
_FILL_FRACTION = 0.585
_OIL_WHIRL_ORDER, _OIL_WHIRL_TOLERANCE = 0.445, 0.102  # 0.40 to 0.49 of the shaft's speed


class _OrderSet(NamedTuple):
    """The defect orders of one possible geometry."""

    orders: DefectOrders
    roller_count: int
    tolerances: tuple[float, ...] = (0.0,) * 4  # relative, for each of `orders`
    is_alternative: bool = False


def compute_bearing_orders(bearing: Bearing) -> DefectOrders:
    """Return the defect frequencies of `bearing` in orders of its shaft, or NaN where unknown.

    Configured frequencies take precedence over those computed from the dimensions.
    """
    computed = [math.nan] * 4
    if bearing.rollers and bearing.roller_diameter and bearing.pitch_diameter:
        diameters = bearing.roller_diameter, bearing.pitch_diameter
        computed = list(defect_orders(bearing.rollers, *diameters, bearing.contact_angle))
    elif bearing.bpfo and bearing.bpfi:  # they sum to the number of rollers
        computed[3] = bearing.bpfo / (bearing.bpfo + bearing.bpfi)
    configured = bearing.bpfo, bearing.bpfi, bearing.bsf, bearing.ftf
    return DefectOrders(
        *(order or fallback for order, fallback in zip(configured, computed, strict=True))
    )


def iter_bearing_frequencies(bearing: Bearing, mount: MountedBearing) -> Iterator[ForcingFrequency]:
    """Yield the oil whirl or the defect frequencies of `bearing`, as far as they are known."""
    shaft = mount.shaft
    template = ForcingFrequency(
        "oil_whirl", mount.component, mount.part, shaft, 0.0, sensors=mount.sensors
    )
    if mount.is_sleeve:
        yield template._replace(
            order=_OIL_WHIRL_ORDER * shaft.ratio, tolerance=_OIL_WHIRL_TOLERANCE + shaft.tolerance
        )
        return
    for order_set in _list_order_sets(bearing):
        bpfo, bpfi, bsf, ftf = (order * shaft.ratio for order in order_set.orders)
        sidebands = {"inner_race": (shaft.ratio,), "roller": () if math.isnan(ftf) else (ftf,)}
        orders = bpfo, bpfi, 2 * bsf, ftf
        for kind, order, tolerance in zip(DEFECT_KINDS, orders, order_set.tolerances, strict=True):
            # The ball count changes only the frequencies of the races.
            is_duplicate = order_set.is_alternative and kind in ("roller", "cage")
            if not (math.isnan(order) or is_duplicate):
                yield template._replace(
                    kind=kind,
                    order=order,
                    tolerance=tolerance + shaft.tolerance,
                    sideband_orders=sidebands.get(kind, ()),
                    count=order_set.roller_count,
                    is_estimate=not bearing.has_figures,
                    is_alternative=order_set.is_alternative,
                )


def _list_order_sets(bearing: Bearing) -> list[_OrderSet]:
    """Return the orders from the bearing's figures, or an estimate for each likely ball count."""
    if bearing.has_figures:
        orders = compute_bearing_orders(bearing)
        race_sum = orders.bpfo + orders.bpfi
        return [_OrderSet(orders, bearing.rollers or (round(race_sum) if race_sum > 0 else 0))]
    dimensions = find_deep_groove_dimensions(bearing.designation or "")
    if dimensions is None:
        return []
    pitch = (dimensions.outer_diameter + dimensions.bore) / 2
    section = dimensions.outer_diameter - dimensions.bore
    likely_count = bearing.rollers or round(
        _FILL_FRACTION * math.pi * pitch / (_BALL_FRACTION * section)
    )
    # Manufacturers differ by one ball.
    counts = [likely_count, *([] if bearing.rollers else [likely_count - 1, likely_count + 1])]
    order_sets = []
    for count in counts:
        orders = defect_orders(count, _BALL_FRACTION * section, pitch)
        extremes = defect_orders(count, (_BALL_FRACTION - _BALL_FRACTION_ERROR) * section, pitch)
        tolerances = tuple(
            abs(extreme / order - 1) for order, extreme in zip(orders, extremes, strict=True)
        )
        order_sets.append(_OrderSet(orders, count, tolerances, count != likely_count))
    return order_sets
