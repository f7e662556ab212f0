"""The query parameters that select machines, for the pages and for the API."""

from typing import Annotated, get_args

from fastapi import Depends, Query

from judder.errors import InputError
from judder.services.machine_conditions import DisplayState
from judder.services.machine_filter import MachineFilter

_MAX_SEARCH_LENGTH = 1000  # that of a work order


async def _parse_filter(
    site: Annotated[str, Query(description="Only machines with exactly this `site`.")] = "",
    line: Annotated[str, Query(description="Only machines with exactly this `line`.")] = "",
    machine_type: Annotated[
        str, Query(alias="type", description="Only machines with exactly this `type`.")
    ] = "",
    state: Annotated[str, Query(description="Only machines that are now in this `state`.")] = "",
    search: Annotated[
        str, Query(alias="find", description="Words of a name, a fault or a work order.")
    ] = "",
) -> MachineFilter:
    if state and state not in (states := get_args(DisplayState)):
        raise InputError(f"`state` must be one of {', '.join(states)}, got {state[:40]!r}")
    return MachineFilter(site, line, machine_type, state, search.strip()[:_MAX_SEARCH_LENGTH])


FilterDependency = Annotated[MachineFilter, Depends(_parse_filter)]
