"""``GET /api/trend``: one indicator over time, for other programs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from judder.console.openapi import describe_route
from judder.console.routes.responses import CacheDependency, build_json_response, parse_period
from judder.console.schemas import Trend, TrendPoint
from judder.console.security.authorization import REQUIRE_VIEWER
from judder.records.times import format_time
from judder.services.indicator_trends import read_indicator_trend

_TIME_FORMAT = "RFC 3339 or nanoseconds."
router = APIRouter(dependencies=[REQUIRE_VIEWER])


@router.get("/api/trend", **describe_route("trend", Trend))
def get_trend(
    cache: CacheDependency,
    machine: str,
    indicator: str,
    sensor: str | None = None,
    start: Annotated[
        str | None, Query(alias="from", description=f"{_TIME_FORMAT} Default: 30 days before `to`.")
    ] = None,
    end: Annotated[
        str | None, Query(alias="to", description=f"{_TIME_FORMAT} Default: now.")
    ] = None,
) -> Response:
    """Get one indicator over a period. `sensor` is optional if the machine has only one."""
    settings, period = cache.plant.get_settings(machine), parse_period(start, end)
    trend = read_indicator_trend(cache.db, settings, machine, sensor, indicator, period)
    points = [TrendPoint(format_time(point.time), point.value) for point in trend.points]
    for point, rollup in zip(points, trend.rollups, strict=False):
        point.min, point.mean, point.max = rollup.minimum, rollup.mean, rollup.maximum
        point.count, point.condition = rollup.value_count, rollup.condition
    return build_json_response(
        Trend(machine, trend.sensor, indicator, trend.unit, trend.downsampling_note, points)
    )
