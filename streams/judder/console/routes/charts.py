"""``GET /api/waveform``: the samples of a stored window."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from judder.console.openapi import describe_route
from judder.console.routes.responses import (
    CacheDependency,
    build_json_response,
    parse_time_parameter,
)
from judder.console.schemas import JsonChunk
from judder.console.security.authorization import REQUIRE_VIEWER
from judder.records.chunk import Chunk
from judder.records.times import MILLISECOND
from judder.services.errors import NotFoundError
from judder.services.waveforms import (
    explain_missing_waveform,
    find_nearest_window,
    find_only_sensor,
)

TimeParameter = Annotated[str | None, Query(description="RFC 3339 or nanoseconds. Default: now.")]
router = APIRouter(prefix="/api", dependencies=[REQUIRE_VIEWER])


@router.get("/waveform", **describe_route("waveform", JsonChunk))
def get_waveform(
    cache: CacheDependency, machine: str, sensor: str | None = None, at: TimeParameter = None
) -> Response:
    """Get the stored window nearest to a time. `sensor` is optional if the machine has only one."""
    target_time = parse_time_parameter(at) if at else time.time_ns()
    sensor = sensor or find_only_sensor(cache.db, machine)
    chunk = sensor and find_nearest_window(
        cache.settings,
        cache.db,
        machine,
        sensor,
        target_time,
        is_kafka_available=cache.is_kafka_available,
    )
    if not isinstance(chunk, Chunk):
        raise NotFoundError(explain_missing_waveform(cache.db, machine, sensor))
    if abs(chunk.time - target_time) > MILLISECOND:
        cache.get_state().require_scored(target_time)
    return build_json_response(JsonChunk.from_chunk(chunk))
