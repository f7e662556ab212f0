"""The console's FastAPI application, and the mapping of errors to HTTP responses."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect

from judder import __version__
from judder.console.routes import (
    api,
    charts,
    login,
    pages,
    peers,
    plant_api,
    records,
    settings_files,
    settings_forms,
    settings_pages,
    signals,
    spectra,
    trend_charts,
    trends,
)
from judder.console.routes.responses import build_json_response, render_page
from judder.console.schemas import Failure
from judder.console.security.authentication import Authenticator
from judder.console.security.middleware import SecurityMiddleware
from judder.console.security.sensor_owners import ForeignSensorError
from judder.console.security.users import UnreadableUsersFileError, UsersFile
from judder.console.settings_form.parsing import InvalidDraftError
from judder.console.validation_messages import describe_parameter_error
from judder.errors import InputError, JudderError
from judder.registry.model_index import ModelIndex
from judder.services.errors import AlarmConflictError, NotFoundError
from judder.services.live.cache import SiteStateCache
from judder.services.plant_settings.editor import OutdatedEditError, PlantEditor
from judder.services.signals.windows import WindowCache
from judder.settings import Settings

log = logging.getLogger("judder")


def build_app(settings: Settings) -> FastAPI:
    """Build the application. It starts even if Kafka or InfluxDB is down, to report the outage."""
    cache, users = SiteStateCache(settings), UsersFile(settings.users_file)
    users.read()  # raises at startup if the file is invalid

    @asynccontextmanager
    async def run_pollers(_: FastAPI) -> AsyncIterator[None]:
        cache.start()
        yield
        cache.stop()

    # FastAPI's documentation pages are disabled: they load remote scripts and need no login.
    app = FastAPI(title="Judder", version=__version__, openapi_url=None, lifespan=run_pollers)
    app.state.settings = settings
    app.state.cache = cache
    app.state.window_cache = WindowCache()
    app.state.plant_editor = PlantEditor(cache.get_registry)
    app.state.model_index = ModelIndex(settings)
    app.state.authenticator = Authenticator(users)
    app.state.record_forwarder = records.RecordForwarder(settings, users)
    for module in (
        api,
        peers,
        trends,
        trend_charts,
        charts,
        signals,
        spectra,
        records,
        pages,
        login,
    ):
        app.include_router(module.router)
    for module in (plant_api, settings_forms, settings_files, settings_pages):
        app.include_router(module.router)
    for error_type in (HTTPException, JudderError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(error_type, _handle_error)
    app.add_exception_handler(InvalidDraftError, settings_forms.handle_invalid_draft)
    app.add_middleware(GZipMiddleware, minimum_size=100_000, compresslevel=1)
    app.add_middleware(SecurityMiddleware)
    return app


def _handle_error(request: Request, error: Exception) -> Response:
    """Respond with JSON to a request of the API, and with a page to any other."""
    status_code, message = _describe_error(error)
    url = request.url
    if url.path.startswith(("/api/", "/openapi")):
        response = build_json_response(Failure(message), status_code)
    elif status_code == 401:
        target = f"{url.path}?{url.query}" if url.query else url.path
        response = login.render_login_page(request, target if request.method == "GET" else "/")
    else:
        response = render_page(
            request, "error.html", None, status_code, error_code=status_code, message=message
        )
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _describe_error(error: Exception) -> tuple[int, str]:
    """Return the status code and the message for ``error``."""
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case UnreadableUsersFileError():
            log.error("%s", error)
            return 503, "The console cannot read its users file. Its log has the cause."
        case RequestValidationError():
            return 400, " ".join(map(describe_parameter_error, error.errors()))
        case InputError() | ClientDisconnect():
            return 400, str(error)
        case ForeignSensorError():
            return 403, str(error)
        case NotFoundError():
            return 404, str(error)
        case AlarmConflictError():
            return 409, str(error)
        case OutdatedEditError():
            return 412, str(error)
        case _:
            return 503, str(error)
