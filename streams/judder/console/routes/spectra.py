"""``GET /api/spectrum``: the spectra that a sensor has computed itself."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from judder.console.openapi import describe_route
from judder.console.routes.responses import (
    CacheDependency,
    build_json_response,
    parse_time_parameter,
)
from judder.console.schemas import JsonSpectrum
from judder.console.security.authorization import REQUIRE_VIEWER
from judder.services.errors import NotFoundError
from judder.services.spectra import find_nearest_spectrum

router = APIRouter(prefix="/api", dependencies=[REQUIRE_VIEWER])


@router.get("/spectrum", **describe_route("spectrum", JsonSpectrum))
def get_spectrum(
    cache: CacheDependency,
    machine: str,
    sensor: str,
    at: Annotated[str | None, Query(description="RFC 3339 or nanoseconds. Default: now.")] = None,
    unit: Annotated[str | None, Query(description="g, mm/s or um. Default: any.")] = None,
) -> Response:
    """Get the archived spectrum nearest to a time, of a sensor that sends spectra."""
    target_time = parse_time_parameter(at) if at else time.time_ns()
    stream = f"spectrum {unit}" if unit else None
    record = find_nearest_spectrum(cache.db, machine, sensor, target_time, stream)
    if record is None:
        raise NotFoundError(f"No such spectrum of the sensor {sensor!r} of {machine!r} is stored.")
    return build_json_response(JsonSpectrum.from_record(record))
