"""ASGI middleware that limits the size of request bodies and adds security headers to responses."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 64_000
MAX_RECORDS_BODY_BYTES = 16_000_000
RECORDS_PATH = "/api/records"
# These also get the larger limit: they receive asset lists and whole machines.
_SETTINGS_PATHS = ("/api/settings/", "/api/plant/")
_SECURITY_HEADERS = {
    # Plotly sets inline styles. Scripts may only come from the console's static files.
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class SecurityMiddleware:
    """Rejects oversized request bodies with 413, and adds the default security headers.

    The size is checked when a route reads the body, which is after the caller's role is checked.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_large = scope["path"] == RECORDS_PATH or scope["path"].startswith(_SETTINGS_PATHS)
        max_bytes = MAX_RECORDS_BODY_BYTES if is_large else MAX_BODY_BYTES
        declared_bytes = int(Headers(scope=scope).get("content-length", 0))
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            if declared_bytes <= max_bytes:
                message = await receive()
                received_bytes += len(message.get("body", b""))
                if received_bytes <= max_bytes:
                    return message
            raise HTTPException(
                413, f"The request body is too large; the limit is {max_bytes:,} bytes."
            )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        return await self._app(scope, receive_within_limit, send_with_headers)
