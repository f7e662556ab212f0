"""Runs `judder setup --grafana` against a local mock of Grafana's documented HTTP API."""

import json
import os
import subprocess
import sys
import threading
from base64 import b64encode
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from judder.errors import InputError, JudderError
from judder.outputs.grafana import build_dashboards, push_dashboards
from judder.settings import Settings
from tests.support.doc_pages import build_page_script

SETTINGS = Settings(grafana_token="s3cret")
VALID_AUTHORIZATIONS = {"Bearer s3cret", f"Basic {b64encode('admin:s3cret€'.encode()).decode()}"}


class MockGrafanaServer(ThreadingHTTPServer):
    """Serves under the path /grafana. Like Grafana 13, it has no numeric data source ids."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockGrafanaHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/grafana"
        self.sources, self.grafana_folders, self.dashboards = {}, {}, {}
        self.fixed_response = None

    def handle_api_request(self, method, path, body):
        match method, path.removeprefix("/grafana/api/").split("/"):
            case "GET", ["datasources", "uid", uid] if uid in self.sources:
                return 200, {"uid": uid}
            case "PUT", ["datasources", "uid", uid] if uid in self.sources:
                self.sources[uid] = body
                return 200, {"message": "Datasource updated"}
            case "POST", ["datasources"]:
                if any(source["name"] == body["name"] for source in self.sources.values()):
                    return 409, {"message": "data source with the same name already exists"}
                self.sources[body["uid"]] = body
                return 200, {"message": "Datasource added"}
            case "GET", ["folders", uid] if uid in self.grafana_folders:
                return 200, self.grafana_folders[uid]
            case "POST", ["folders"]:
                if body["uid"] in self.grafana_folders:
                    return 409, {"message": "a folder with the same uid already exists"}
                self.grafana_folders[body["uid"]] = body
                return 200, body
            case "POST", ["dashboards", "db"]:
                uid = body["dashboard"]["uid"]
                if body["folderUid"] not in self.grafana_folders:
                    return 400, {"message": "folder not found"}
                if uid in self.dashboards and not body.get("overwrite"):
                    return 412, {"message": "The dashboard has been changed by someone else"}
                self.dashboards[uid] = body["dashboard"]
                return 200, {"uid": uid, "status": "success"}
        return 404, {"message": "Not found"}


class MockGrafanaHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        if self.headers["Authorization"] in VALID_AUTHORIZATIONS:
            response = self.server.fixed_response or self.server.handle_api_request(
                self.command, self.path, body
            )
        else:
            response = 401, {"message": "Invalid API key"}
        status, content = response
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def grafana():
    with MockGrafanaServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_setup_pushes_data_source_and_dashboards_idempotently(grafana, site, judder):
    env = site.env | {"JUDDER_GRAFANA_PASSWORD": "s3cret€"}
    judder("setup", "--grafana", grafana.url + "/", env=env)
    assert grafana.sources["judder"]["url"] == site.settings.influx_url
    env["JUDDER_GRAFANA_INFLUX_URL"] = "http://influxdb:8086"
    second_run = judder("setup", "--grafana", grafana.url, env=env)
    assert "s3cret" not in second_run.stdout + second_run.stderr
    assert list(grafana.dashboards.values()) == build_dashboards()
    (source,) = grafana.sources.values()
    assert source["url"] == "http://influxdb:8086"
    assert source["jsonData"]["dbName"] == site.settings.influx_db


def test_push_returns_dashboard_urls(grafana):
    assert push_dashboards(grafana.url, SETTINGS)[0] == f"{grafana.url}/d/judder-fleet"


def test_data_source_never_gets_write_credentials(grafana, tmp_path):
    writer_settings = replace(SETTINGS, influx_user="judder", influx_password="writes")
    with pytest.raises(InputError, match="JUDDER_GRAFANA_INFLUX_USER"):
        push_dashboards(grafana.url, writer_settings)
    assert not grafana.sources

    push_dashboards(
        grafana.url, replace(writer_settings, grafana_influx_user="g", grafana_influx_password="p")
    )
    source = grafana.sources["judder"]
    assert (source["user"], source["secureJsonData"]) == ("g", {"password": "p"})

    (tmp_path / "ca.pem").write_text("the authority")
    ca = str(tmp_path / "ca.pem")
    push_dashboards(
        grafana.url, replace(writer_settings, grafana_influx_token="reads", influx_ca=ca)
    )
    source = grafana.sources["judder"]
    assert source["jsonData"]["httpHeaderName1"] == "Authorization"
    assert source["secureJsonData"] == {
        "httpHeaderValue1": "Token reads",
        "tlsCACert": "the authority",
    }


@pytest.mark.parametrize(
    ("response", "keyword"),
    [
        ((401, {"message": "Invalid API key"}), "JUDDER_GRAFANA_TOKEN"),
        ((403, {"message": "Permissions needed: datasources:create"}), "Admin role"),
        ((403, {"message": "Cannot update read-only data source"}), "provisioning files"),
        ((400, {"message": "Cannot save provisioned dashboard"}), "provisioning files"),
        ((409, {"message": "data source with the same name already exists"}), "Rename"),
        ((502, b"<h1>Bad Gateway</h1>"), "is running"),
        ((502, b"<p class=message>Bad Gateway</p>"), "is running"),
        ((200, b"<h1>Sign in</h1>"), "JSON"),
    ],
)
def test_api_error_suggests_fix(grafana, response, keyword):
    grafana.fixed_response = response
    with pytest.raises(JudderError, match=keyword) as failure:
        push_dashboards(grafana.url, SETTINGS)
    assert grafana.url in str(failure.value) and "s3cret" not in str(failure.value)


def test_invalid_url_error_omits_password(grafana, dead_address):
    for url, message in [
        (f"http://{dead_address}", "unreachable"),
        (grafana.url.replace("http", "https"), "TLS"),
        (grafana.url.replace("//", "//admin:s3cret@"), "--grafana.*(login|credentials|password)"),
        ("grafana:3000", "--grafana.*(address|URL)"),
    ]:
        with pytest.raises(JudderError, match=message) as failure:
            push_dashboards(url, SETTINGS)
        assert "s3cret" not in str(failure.value)


def test_documented_commands_run(grafana, site, tmp_path):
    script = build_page_script("docs/operations.md#dashboards")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | site.env | {"JUDDER_GRAFANA_TOKEN": "s3cret", "PATH": path}
    command = ["sh", "-ec", script.replace("http://localhost:3000", grafana.url)]
    subprocess.run(command, cwd=tmp_path, env=env, check=True)
    assert {file.stem for file in (tmp_path / "dashboards").iterdir()} == set(grafana.dashboards)
    assert len(grafana.dashboards) == 4
