"""Creates or updates the data source and the dashboards through Grafana's HTTP API."""

from pathlib import Path
from urllib.parse import urlsplit

import requests
from grafana_api.grafana_api import GrafanaAPI, GrafanaException

from judder.addresses import validate_token, validate_url
from judder.errors import InputError, JudderError
from judder.outputs.grafana.dashboards import build_dashboards
from judder.outputs.grafana.layout import DATA_SOURCE, GrafanaJson
from judder.settings import Settings

_GRAFANA_FOLDER = {"uid": "judder", "title": "Judder"}
_LOGIN_FIX = (
    "Set JUDDER_GRAFANA_TOKEN to the token of a service account with the Admin role, or set "
    "JUDDER_GRAFANA_USER and JUDDER_GRAFANA_PASSWORD."
)
_URL_FIX = "Check that Grafana is running, and that --grafana is its URL."


def push_dashboards(url: str, settings: Settings) -> list[str]:
    """Create or replace the data source and the dashboards in the Grafana at `url`. Idempotent.

    Return the URLs of the dashboards, which are in the Grafana folder Judder.
    """
    url = validate_url("--grafana", url)
    data_source = _build_data_source(settings)
    dashboards = build_dashboards(settings.console_url)
    parts = urlsplit(url)
    token = validate_token("JUDDER_GRAFANA_TOKEN", settings.grafana_token)
    # Pass UTF-8 bytes, because requests encodes a string as Latin-1.
    auth = token or (settings.grafana_user.encode(), settings.grafana_password.encode())
    api = GrafanaAPI(auth, host=parts.netloc + parts.path, protocol=parts.scheme, timeout=30)
    try:
        # grafana-api's data source methods use numeric ids, which Grafana 13 has disabled.
        path = f"/datasources/uid/{data_source['uid']}"
        if _has_resource(api, path):
            api.PUT(path, json=data_source)
        else:
            api.POST("/datasources", json=data_source)
        if not _has_resource(api, f"/folders/{_GRAFANA_FOLDER['uid']}"):
            api.POST("/folders", json=_GRAFANA_FOLDER)
        for dashboard in dashboards:
            options = {"folderUid": _GRAFANA_FOLDER["uid"], "overwrite": True}
            api.POST("/dashboards/db", json={"dashboard": dashboard, **options})
    except GrafanaException as error:
        raise _convert_api_error(url, error) from None
    except requests.exceptions.SSLError:
        raise JudderError(
            f"The TLS connection to Grafana at {url} failed",
            "Check the URL. For a private CA, set REQUESTS_CA_BUNDLE to its PEM file.",
        ) from None
    # grafana-api raises TypeError for an error page that is not JSON and has the word "message".
    except requests.JSONDecodeError, TypeError:
        raise JudderError(f"The response from {url} is not Grafana's JSON", _URL_FIX) from None
    except requests.RequestException:
        raise JudderError(f"Grafana at {url} is unreachable", _URL_FIX) from None
    return [f"{url}/d/{dashboard['uid']}" for dashboard in dashboards]


def _has_resource(api: GrafanaAPI, path: str) -> bool:
    try:
        api.GET(path)
    except GrafanaException as error:
        # Grafana may return 403 for a missing resource. A real 403 also fails the next call.
        if error.status_code in (403, 404):
            return False
        raise
    return True


def _convert_api_error(url: str, error: GrafanaException) -> JudderError:
    """Return an error with Grafana's status and message, and the fix that they suggest."""
    message = str(error.response.get("message", "")) if isinstance(error.response, dict) else ""
    if "provisioned" in message or "read-only" in message:
        fix = "This Grafana loads Judder from provisioning files. Update those files instead."
    elif error.status_code == 409:
        fix = "Rename the data source or folder that is already called Judder."
    else:
        fix = _LOGIN_FIX if error.status_code in (401, 403) else _URL_FIX
    return JudderError(f"Grafana at {url} returned {error.status_code} {message}".strip(), fix)


def _build_data_source(settings: Settings) -> GrafanaJson:
    """Build the InfluxDB data source. It never gets Judder's own credentials, which can write."""
    # Use POST, because a query that lists a site's machines is too long for a URL.
    options: GrafanaJson = {"version": "InfluxQL", "dbName": settings.influx_db, "httpMode": "POST"}
    secrets = {}
    if settings.grafana_influx_token:
        options["httpHeaderName1"] = "Authorization"
        secrets["httpHeaderValue1"] = f"Token {settings.grafana_influx_token}"
    elif settings.grafana_influx_password:
        secrets["password"] = settings.grafana_influx_password
    elif settings.influx_token or settings.influx_password:
        raise InputError(
            "Grafana needs separate InfluxDB credentials, because its viewers can send any query",
            "Create read-only credentials. Set JUDDER_GRAFANA_INFLUX_TOKEN, or "
            "JUDDER_GRAFANA_INFLUX_USER and JUDDER_GRAFANA_INFLUX_PASSWORD.",
        )
    if settings.influx_ca:
        options["tlsAuthWithCACert"] = True
        try:
            secrets["tlsCACert"] = Path(settings.influx_ca).read_text(encoding="utf-8")
        except OSError, UnicodeError:
            raise InputError(f"JUDDER_INFLUX_CA ({settings.influx_ca}) cannot be read") from None
    url = settings.grafana_influx_url or settings.influx_url
    return DATA_SOURCE | {
        "name": "Judder",
        "access": "proxy",
        "url": validate_url("JUDDER_GRAFANA_INFLUX_URL", url),
        "user": settings.grafana_influx_user,
        "jsonData": options,
        "secureJsonData": secrets,
    }
