"""The API for other programs: conditions, alarms and events.

A page shows stale data under a warning. A program would not notice that, so it gets a 503 instead.
"""

import time
from itertools import islice
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from judder.console.openapi import build_openapi_document, describe_route
from judder.console.routes.filters import FilterDependency
from judder.console.routes.responses import CacheDependency, build_json_response
from judder.console.schemas import Episode, MachineNow, NewEvent, SentEvent
from judder.console.security.authentication import Caller
from judder.console.security.authorization import REQUIRE_PLANNER, REQUIRE_VIEWER
from judder.console.validation_messages import describe_body_error
from judder.errors import InputError
from judder.pipeline.episode.events import build_annotation
from judder.records.chunk import Event
from judder.records.times import parse_duration, parse_time
from judder.records.versioning import DECODE_ERRORS
from judder.services.alarms import OperatorAction
from judder.services.operator_actions import submit_event
from judder.services.work_list import filter_alarms, select_group

_SEND_TIMEOUT_SECONDS = 10.0  # short, because a person is waiting for the response
_MAX_COUNT = 10**9
_SERVER_KEYS = ("v", "time", "by")  # of an event; a client's values are ignored
router = APIRouter()


@router.get("/openapi.json", dependencies=[REQUIRE_VIEWER], include_in_schema=False)
def get_openapi_document(request: Request) -> Response:
    return build_json_response(build_openapi_document(request.app))


@router.get(
    "/api/machines", dependencies=[REQUIRE_VIEWER], **describe_route("machines", list[MachineNow])
)
def list_machines(cache: CacheDependency, filters: FilterDependency) -> Response:
    """List each machine's current condition, the worst first.

    Retired machines are listed only with `state=retired`.
    """
    state = cache.get_state()
    state.require_current()
    is_stale = bool(state.warnings)
    machines = select_group(filters.apply(state), "retired" if filters.state == "retired" else None)
    return build_json_response(
        [MachineNow.from_condition(machine, is_stale) for machine in machines]
    )


@router.get("/api/alarms", dependencies=[REQUIRE_VIEWER], **describe_route("alarms", list[Episode]))
def list_alarms(
    request: Request,
    cache: CacheDependency,
    filters: FilterDependency,
    machine: str | None = None,
    is_open: Annotated[bool | None, Query(alias="open")] = None,
    since: Annotated[
        str | None, Query(description="Only episodes that were open in this period, such as 7d.")
    ] = None,
    limit: Annotated[
        int | None, Query(ge=1, le=_MAX_COUNT, description="The page size. Default: all.")
    ] = None,
    offset: Annotated[int, Query(ge=0, le=_MAX_COUNT, description="Episodes to skip.")] = 0,
) -> Response:
    """List the open episodes in work list order, and then the closed ones, the newest first.

    If more follow a page, the header `Link` has the next page's URL.
    """
    state = cache.get_state()
    state.require_current()
    start = state.now - parse_duration(since) if since else 0
    alarms = filter_alarms(
        state, filters, machine=machine, is_open=is_open, since=start, offset=offset
    )
    response = build_json_response([Episode.from_alarm(alarm) for alarm in islice(alarms, limit)])
    if limit and next(alarms, None):
        next_url = request.url.include_query_params(offset=offset + limit)
        response.headers["link"] = f'<{next_url.path}?{next_url.query}>; rel="next"'
    return response


@router.post("/api/events", **describe_route("send_event", SentEvent, request=NewEvent))
async def send_event(
    request: Request,
    cache: CacheDependency,
    caller: Annotated[Caller, REQUIRE_PLANNER],
    seen_revision: Annotated[str | None, Query(alias="seen", include_in_schema=False)] = None,
) -> Response:
    """Acknowledge, snooze or close an alarm, or send another event for a machine.

    The response is sent once Kafka has acknowledged the event.
    """
    event = _parse_event(await request.body(), caller.name)
    await run_in_threadpool(
        submit_event,
        cache.settings,
        event,
        timeout=_SEND_TIMEOUT_SECONDS,
        cache=cache,
        seen_revision=seen_revision,
    )
    action = OperatorAction(build_annotation(event), is_pending=True)
    return build_json_response(SentEvent.from_action(action))


def _parse_event(body: bytes, sender: str) -> Event:
    """Parse a ``NewEvent``. Empty text counts as absent, because a form sends all its fields."""
    try:
        items = msgspec.json.decode(body, type=dict[str, object]).items()
    except DECODE_ERRORS:
        raise InputError(
            "the event is malformed",
            'Send a JSON object such as {"machine": "pump-7", "event": "ack"}.',
        ) from None
    client_items = {key: value for key, value in items if key not in _SERVER_KEYS}
    try:
        fields = msgspec.convert(client_items, NewEvent)
    except msgspec.ValidationError as error:
        raise InputError(describe_body_error(error, client_items, NewEvent)) from None
    now = time.time_ns()
    until = now if fields.until == "now" else fields.until
    return Event(
        fields.machine,
        now,
        fields.event,
        sensor=fields.sensor or None,
        regime=fields.regime or None,
        note=fields.note or None,
        by=sender,
        work_order=fields.work_order or None,
        finding=fields.finding or None,
        fault=(fields.fault or "").strip() or None,
        until=parse_time(until, require_zone=True) if isinstance(until, str) else until,
    )
