"""Validation of HTTP server URLs and tokens, so that no later error message can quote a secret."""

from urllib.parse import urlsplit

from judder.errors import InputError


def validate_url(setting: str, url: str) -> str:
    """Return ``url`` without trailing slashes. ``setting`` names its source in error messages."""
    if "@" in url or "?" in url:
        raise InputError(
            f"{setting} must not contain credentials or a query string",
            "Pass the login in its own settings.",
        )
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"{setting} must be an http or https URL, got {url!r}", "Write it as http://HOST:PORT."
        )
    return url.rstrip("/")


def validate_token(setting: str, token: str) -> str:
    """Return ``token`` if it is valid in an HTTP header. ``setting`` names its source."""
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{setting} must contain only printable ASCII characters")
    return token
