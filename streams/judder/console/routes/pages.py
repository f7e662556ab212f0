"""The HTML pages. During an outage, each shows the data that is available under a warning."""

from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse

from judder.console.routes.filters import FilterDependency
from judder.console.routes.pagination import PageParameter, select_page
from judder.console.routes.responses import CacheDependency, parse_time_parameter, render_page
from judder.console.security.authorization import REQUIRE_VIEWER
from judder.console.static_files import STATIC_FILES, compute_static_version
from judder.records.times import parse_duration
from judder.services.details import read_alarm_details, read_machine_details
from judder.services.live.site_state import SiteState
from judder.services.machine_filter import MachineFilter, list_filter_choices
from judder.services.period_report import PeriodReport
from judder.services.work_list import (
    MachineGroup,
    build_work_list,
    count_by_group,
    list_peer_jobs,
    select_group,
)

router = APIRouter(dependencies=[REQUIRE_VIEWER], include_in_schema=False)


@router.get("/")
def show_work_list(request: Request, cache: CacheDependency, filters: FilterDependency) -> Response:
    state = cache.get_state()
    selected = filters.apply(state)
    return render_page(
        request,
        "work_list.html",
        selected,
        alarms_by_stage=build_work_list(state, selected, filters),
        peer_jobs=list_peer_jobs(selected),
        counts=count_by_group(selected.machines.values()),
        **_build_filter_context(state, filters),
    )


@router.get("/alarm")
def show_alarm(
    request: Request, cache: CacheDependency, machine: str, episode: str | None = None
) -> Response:
    state, start = cache.get_state(), parse_time_parameter(episode) if episode else None
    details = read_alarm_details(state, cache.db, machine, start)
    return render_page(request, "alarm.html", state, **details._asdict())


@router.get("/machines")
def show_machines(
    request: Request,
    cache: CacheDependency,
    filters: FilterDependency,
    condition: Literal[MachineGroup, ""] = "",
    page: PageParameter = 1,
) -> Response:
    """Show the machines of the group ``condition``, by default all that are in service."""
    state = cache.get_state()
    selected = filters.apply(state)
    group = "retired" if filters.state == "retired" else condition or None
    machines = select_group(selected, group)
    return render_page(
        request,
        "machines.html",
        selected,
        page=select_page(machines, page),
        machine_count=len(machines),
        counts=count_by_group(selected.machines.values()),
        group=group,
        **_build_filter_context(state, filters),
    )


@router.get("/machine")
def show_machine(request: Request, cache: CacheDependency, machine: str) -> Response:
    state = cache.get_state()
    details = read_machine_details(state, cache.db, machine)
    return render_page(request, "machine.html", state, **details._asdict())


@router.get("/blind-spots")
def show_blind_spots(
    request: Request, cache: CacheDependency, filters: FilterDependency
) -> Response:
    state = cache.get_state(refresh_coverage=True)
    context = _build_filter_context(state, filters)
    return render_page(request, "blind_spots.html", filters.apply(state), **context)


@router.get("/report")
def show_report(
    request: Request, cache: CacheDependency, filters: FilterDependency, since: str = "7d"
) -> Response:
    state = cache.get_state(refresh_coverage=True)
    report = PeriodReport(filters.apply(state), parse_duration(since))
    context = _build_filter_context(state, filters)
    return render_page(request, "report.html", report.state, report=report, since=since, **context)


@router.get("/static/{version}/{name}")
def get_static_file(version: str, name: str) -> Response:
    if name not in STATIC_FILES:
        raise HTTPException(404, f"There is no static file {name!r}.")
    # A page that was loaded before an upgrade still asks for the previous version.
    is_current = version == compute_static_version()
    cache_control = "private, max-age=31536000, immutable" if is_current else "no-store"
    return FileResponse(STATIC_FILES[name], headers={"cache-control": cache_control})


def _build_filter_context(state: SiteState, filters: MachineFilter) -> dict[str, Any]:
    """Return the variables of ``filter_form.html``, from the unfiltered ``state``."""
    return {"filters": filters, "filter_choices": list_filter_choices(state, filters)}
