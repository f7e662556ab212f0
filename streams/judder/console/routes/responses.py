"""What the routes share: the state cache, time parameters, and JSON and HTML responses."""

from time import time_ns
from typing import Annotated

import msgspec
from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from judder.console.rendering import render_template
from judder.console.security.users import ENGINEER_ROLES, PLANNER_ROLES
from judder.records.display_units import DisplayUnits
from judder.records.times import DAY, check_time, parse_time
from judder.services.live.cache import SiteStateCache
from judder.services.live.site_state import SiteState

_MAX_TIMESTAMP_DIGITS = 19
_DEFAULT_PERIOD = 30 * DAY


async def _get_cache(request: Request) -> SiteStateCache:
    cache: SiteStateCache = request.app.state.cache
    return cache


CacheDependency = Annotated[SiteStateCache, Depends(_get_cache)]


def get_display_units(request: Request) -> DisplayUnits:
    """Return the units that the caller has chosen, or else those of the plant file."""
    caller = getattr(request.state, "caller", None)
    if caller and caller.unit_system:
        return DisplayUnits(caller.unit_system)
    cache: SiteStateCache = request.app.state.cache
    return cache.plant.get_display_units()


def build_json_response(body: object, status_code: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status_code, media_type="application/json")


def render_page(
    request: Request,
    template: str,
    state: SiteState | None = None,
    status_code: int = 200,
    **context: object,
) -> Response:
    """Render a page with the variables that ``base.html`` needs, and with ``context``.

    A page that is given a ``state`` also shows that state's age and its staleness warnings.
    """
    caller = getattr(request.state, "caller", None)
    page = render_template(
        template,
        get_display_units(request),
        caller=caller,
        may_act=caller is not None and caller.role in PLANNER_ROLES,
        may_configure=caller is not None and caller.role in ENGINEER_ROLES,
        state=state,
        status_code=status_code,
        is_refreshable=request.method == "GET",
        path=request.url.path,
        query=request.query_params,
        grafana_url=request.app.state.settings.grafana_url,
        **context,
    )
    return HTMLResponse(page.encode(errors="replace"), status_code)


def parse_time_parameter(text: str) -> int:
    """Parse RFC 3339 text, or an integer of nanoseconds since 1970."""
    is_integer = text.isascii() and text.isdigit() and len(text) <= _MAX_TIMESTAMP_DIGITS
    time = int(text) if is_integer else parse_time(text)
    check_time(time)
    return time


def parse_period(start: str | None, end: str | None) -> tuple[int, int]:
    """Parse the parameters ``from`` and ``to``. The default is the 30 days up to now."""
    end_time = parse_time_parameter(end) if end else time_ns()
    return parse_time_parameter(start) if start else end_time - _DEFAULT_PERIOD, end_time
