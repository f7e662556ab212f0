"""The routes for logging in, logging out and changing the caller's password and units."""

import logging
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from judder.console.routes.responses import render_page
from judder.console.security.authentication import SESSION_TTL_SECONDS, Caller, LoginThrottledError
from judder.console.security.authorization import (
    REQUIRE_VIEWER,
    get_authenticator,
    get_session_cookie,
    get_session_cookie_name,
    read_form,
    require_same_origin,
)
from judder.console.security.users import Credential
from judder.errors import InputError
from judder.records.display_units import parse_unit_system

router = APIRouter(include_in_schema=False)
Form = Annotated[dict[str, str], Depends(read_form)]
logger = logging.getLogger("judder")


def render_login_page(
    request: Request, target: str, error: str = "", status_code: int = 401
) -> Response:
    """Render the login form, which redirects to the path `target` after a successful login."""
    has_logins = bool(get_authenticator(request).users.read().logins)
    return render_page(
        request, "login.html", None, status_code, target=target, error=error, has_logins=has_logins
    )


@router.get("/login")
def show_login_page(request: Request) -> Response:
    return render_login_page(request, "/", status_code=200)


@router.post("/login", dependencies=[Depends(require_same_origin)])
def log_in(request: Request, form: Form) -> Response:
    target = form.get("target", "/")
    if not _is_local_path(target):
        target = "/"
    try:
        login = _verify_password(request, form.get("name", ""), form.get("password", ""))
    except LoginThrottledError as error:
        return render_login_page(request, target, str(error), 429)
    if login is None:
        return render_login_page(request, target, "The name or the password is wrong.")
    return _redirect_with_new_session(request, login, target)


@router.post("/logout", dependencies=[REQUIRE_VIEWER])
def log_out(request: Request) -> Response:
    get_authenticator(request).close_session(get_session_cookie(request))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(get_session_cookie_name(request))
    return response


@router.get("/account", dependencies=[REQUIRE_VIEWER])
def show_account_page(request: Request) -> Response:
    return render_page(request, "account.html", error="")


@router.post("/account")
def change_password(
    request: Request, caller: Annotated[Caller, REQUIRE_VIEWER], form: Form
) -> Response:
    """Set the caller's password. That ends all their sessions, so start a new one."""
    users = get_authenticator(request).users
    if caller.csrf_token is None:
        raise HTTPException(403, "Changing a password requires a login session, got a token.")
    try:
        if not _verify_password(request, caller.name, form.get("password", "")):
            raise InputError("the current password is wrong")
        if form.get("new") != form.get("again"):
            raise InputError("the two new passwords differ")
        users.set_password(caller.name, form.get("new", ""))
    except (InputError, LoginThrottledError) as error:
        return render_page(request, "account.html", None, 400, error=str(error))
    login = users.read().find_login(caller.name)
    assert login is not None
    return _redirect_with_new_session(request, login, "/account?changed=1")


@router.post("/account/units")
def change_units(
    request: Request, caller: Annotated[Caller, REQUIRE_VIEWER], form: Form
) -> Response:
    """Set the caller's unit system. Without the field `units`, they follow the plant file."""
    if caller.csrf_token is None:
        raise HTTPException(403, "Choosing units requires a login session, got a token.")
    unit_system = parse_unit_system(form["units"]).system if "units" in form else None
    get_authenticator(request).users.set_unit_system(caller.name, unit_system)
    return RedirectResponse("/account?units-changed=1", 303)


def _is_local_path(target: str) -> bool:
    """Return whether a redirect to `target` stays on this host, to prevent open redirects."""
    return target.startswith("/") and target[1:2] not in ("/", "\\") and target.isprintable()


def _verify_password(request: Request, name: str, password: str) -> Credential | None:
    client_address = request.client.host if request.client else ""
    login = get_authenticator(request).verify_password(name, password, client_address)
    if login is None:
        # The name is not logged, because it may be a password typed into the wrong field.
        logger.warning("A login from %s failed.", client_address)
    return login


def _redirect_with_new_session(request: Request, login: Credential, target: str) -> Response:
    response = RedirectResponse(target, 303)
    response.set_cookie(
        get_session_cookie_name(request),
        get_authenticator(request).open_session(login),
        max_age=SESSION_TTL_SECONDS,
        httponly=True,
        samesite="lax",  # so that a link in a notification opens without another login
        secure=request.url.scheme == "https",
    )
    return response
