"""The API of the comparison of machines with their peers."""

from fastapi import APIRouter, Response

from judder.console.openapi import describe_route
from judder.console.routes.responses import CacheDependency, build_json_response
from judder.console.schemas import PeerLevel
from judder.console.security.authorization import REQUIRE_VIEWER
from judder.errors import JudderError
from judder.services.errors import NotFoundError

router = APIRouter(dependencies=[REQUIRE_VIEWER])


@router.get("/api/peers", **describe_route("peers", list[PeerLevel]))
def list_peer_levels(cache: CacheDependency, machine: str | None = None) -> Response:
    """List the machines that are far above their peers, or all comparisons of one `machine`."""
    state = cache.get_state(refresh_coverage=True)
    state.require_current()
    if error := state.coverage.error or state.coverage.value.plant_error:
        raise JudderError(error)
    if machine is None:
        comparisons = [job.comparison for job in state.peer_jobs.values()]
    elif machine in state.machines:
        comparisons = state.compare_with_peers(machine)
    else:
        raise NotFoundError(f"There is no machine {machine!r}.")
    return build_json_response(
        [PeerLevel.from_comparison(item, state.peer_jobs.get(item.machine)) for item in comparisons]
    )
