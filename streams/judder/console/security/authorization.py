"""FastAPI dependencies that identify the caller, and check their role and the CSRF token."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from judder.console.security.authentication import Authenticator, Caller
from judder.console.security.users import ENGINEER_ROLES, PLANNER_ROLES, VIEWER_ROLES, Role

_BEARER = HTTPBearer(auto_error=False, description="A token from `judder users token`.")


def require_role(*roles: Role) -> Callable[..., Awaitable[Caller]]:
    """Build a dependency that returns the caller, and stores it in `request.state.caller`.

    The dependency responds with 401 if there is no valid token or session. It responds with 403 if
    the caller's role is not in `roles`, or if a session's write request lacks its CSRF token.
    """

    async def authorize_request(
        request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
    ) -> Caller:
        authenticator = get_authenticator(request)
        if bearer:
            caller = authenticator.authenticate_token(bearer.credentials)
        else:
            caller = authenticator.authenticate_session(get_session_cookie(request))
        if caller is None:
            message = "Log in, or send a valid token as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        request.state.caller = caller
        if caller.role not in roles:
            raise HTTPException(
                403, f"This request requires the role {' or '.join(roles)}, got {caller.role}."
            )
        if caller.csrf_token and request.method not in ("GET", "HEAD"):
            await _verify_csrf_token(request, caller.csrf_token)
        return caller

    return authorize_request


REQUIRE_VIEWER = Depends(require_role(*VIEWER_ROLES))
REQUIRE_PLANNER = Depends(require_role(*PLANNER_ROLES))
REQUIRE_ENGINEER = Depends(require_role(*ENGINEER_ROLES))
REQUIRE_GATEWAY = Depends(require_role("gateway"))


def require_same_origin(request: Request) -> None:
    """Reject a cross-origin request. This protects the login form, which has no CSRF token."""
    fetch_site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if fetch_site:
        is_same_origin = fetch_site in ("same-origin", "none")
    else:
        console_host = urlsplit(request.app.state.settings.console_url).netloc
        allowed_hosts = request.headers.get("host"), console_host
        is_same_origin = not origin or _parse_origin_host(origin) in allowed_hosts
    if not is_same_origin:
        raise HTTPException(403, "The form was sent from another origin. Use the console's page.")


def get_authenticator(request: Request) -> Authenticator:
    authenticator: Authenticator = request.app.state.authenticator
    return authenticator


def get_session_cookie_name(request: Request) -> str:
    """Return a name that is unique to the topic prefix.

    Cookies ignore ports, so two consoles on one host would otherwise share their cookie.
    """
    return f"{request.app.state.settings.prefix}-session"


def get_session_cookie(request: Request) -> str:
    """Return the value of the session cookie, or "" if the request has none."""
    return request.cookies.get(get_session_cookie_name(request), "")


async def read_form(request: Request) -> dict[str, str]:
    """Parse the request body as a URL-encoded form."""
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


async def _verify_csrf_token(request: Request, expected_token: str) -> None:
    token = request.headers.get("x-csrf-token") or (await read_form(request)).get("csrf", "")
    if not hmac.compare_digest(token.encode(), expected_token.encode()):
        raise HTTPException(403, "The CSRF token does not match this session. Reload the page.")


def _parse_origin_host(origin: str) -> str:
    """Return the host and port of an Origin header, or "opaque" for the origin `null`."""
    return origin.partition("://")[2] or "opaque"
