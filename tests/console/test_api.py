"""The HTTP API's contract, authorization and limits, tested on a running console."""

import json
import re
import socket
import time

import jsonschema
import msgspec
import numpy as np
import pytest
import requests
from fastapi.routing import iter_route_contexts

from judder.client import ApiError, Client
from judder.console.app import build_app
from judder.console.routes.records import MAX_RECORDS_PER_REQUEST
from judder.console.schemas import Episode, MachineNow
from judder.console.security.middleware import MAX_BODY_BYTES, MAX_RECORDS_BODY_BYTES
from judder.pipeline.extract.samples import get_samples
from judder.records.literals import EVENT_TYPES
from judder.records.results import Results, Row
from judder.records.times import DAY, HOUR, format_time, parse_time
from judder.records.wire import decode_record, encode_record
from judder.settings import Settings
from judder.storage.influx.line_protocol import encode_results
from tests.support.console import HISTORY_DURATION, MARKUP_NAME, PASSWORD, PLANT, ConsoleServer
from tests.support.doc_pages import build_page_script, run_script
from tests.support.topics import purge_chunk_topic

PUBLIC_ROUTES = {("GET", "/login"), ("POST", "/login")}
RESTRICTED_ROUTES = {
    ("POST", "/api/events"): {"planner", "engineer"},
    ("POST", "/api/records"): {"gateway"},
    ("PUT", "/api/plant/machines/{name:path}"): {"engineer"},
}


@pytest.fixture(scope="module")
def chunks(console):
    machines = (
        console.build_damaged_machine("worn", sensors=("de", "nde")),
        console.build_machine("healthy"),
    )
    published = console.score(*machines, plant=PLANT)
    console.wait_for_alarm("worn", lambda alarm: alarm["condition"] == "alarm")
    return published


def list_routes(tmp_path):
    app = build_app(Settings(users_file=str(tmp_path / "none.json")))
    contexts = iter_route_contexts(app.routes)
    return {(method, route.path) for route in contexts for method in route.methods}


def log_in(console, name="planner", password=PASSWORD, headers=None, **extra_fields):
    form = {"name": name, "password": password} | extra_fields
    return console.request("/login", None, "POST", headers, data=form)


def test_every_route_rejects_a_missing_login_and_an_unauthorized_role(console, tmp_path):
    all_routes = list_routes(tmp_path)
    assert len(all_routes) > 15
    assert all_routes >= PUBLIC_ROUTES | RESTRICTED_ROUTES.keys()
    for method, path in all_routes - PUBLIC_ROUTES:
        url_path = re.sub(r"\{\w+\}", "console.js", path)
        for invalid_headers in (
            {},
            {"Authorization": "Bearer judder_guess"},
            {"Cookie": "session=x"},
        ):
            assert console.request(url_path, None, method, invalid_headers).status_code == 401, path
        allowed = RESTRICTED_ROUTES.get((method, path), {"viewer", "planner", "engineer"})
        if "settings" in path.split("/"):
            allowed = {"engineer"}
        for role in console.tokens:
            status = console.request(url_path, role, method).status_code
            needs_session = method == "POST" and path.startswith("/account")
            assert (status == 403) == (role not in allowed or needs_session), (path, role)
            assert status not in (401, 500), (path, role)


def test_responses_match_the_openapi_schemas(console, chunks):
    document = console.get_json("/openapi.json")
    assert {path: list(operations) for path, operations in document["paths"].items()} == {
        "/api/machines": ["get"],
        "/api/alarms": ["get"],
        "/api/peers": ["get"],
        "/api/trend": ["get"],
        "/api/events": ["post"],
        "/api/waveform": ["get"],
        "/api/spectrum": ["get"],
        "/api/records": ["post"],
        "/api/plant/machines/{name}": ["get", "put"],
    }
    # Generated clients depend on the operation ids.
    assert document["paths"]["/api/machines"]["get"]["operationId"] == "machines_api_machines_get"
    schemas = document["components"]["schemas"]
    assert set(schemas["NewEvent"]["properties"]["event"]["enum"]) == set(EVENT_TYPES)
    assert set(re.findall(r'schemas/(\w+)"', json.dumps(document))) <= schemas.keys()
    for path in ("/api/machines", "/api/alarms", "/api/waveform"):
        response = document["paths"][path]["get"]["responses"]["200"]["content"]
        schema = response["application/json"]["schema"] | {"components": document["components"]}
        jsonschema.validate(console.get_json(path, machine="worn", sensor="de"), schema)
    machines = {item["machine"]: item for item in console.get_json("/api/machines")}
    assert [machines[name]["condition"] for name in ("worn", "healthy")] == ["alarm", "ok"]
    assert (machines[MARKUP_NAME]["condition"], machines[MARKUP_NAME]["state"]) == (
        "unknown",
        "never_sent",
    )
    assert (machines["worn"]["fault"], machines["worn"]["criticality"]) == ("outer_race", "high")
    assert console.get_json("/api/alarms", open="false") == []


def test_server_sets_the_sender_and_time_of_an_event(console, chunks):
    event = {"machine": "worn", "event": "ack", "work_order": "WO-1", "by": "x", "time": 1, "v": 9}
    before = time.time_ns()
    response = console.request("/api/events", "planner", "POST", json=event)
    assert response.status_code == 200, response.text
    event_records = [record for record in console.site.read("chunks") if len(record.value) < 999]
    (sent_event,) = {decode_record(record.value) for record in event_records}
    assert {record.partition for record in event_records} == {0, 1, 2, 3}
    assert (sent_event.by, sent_event.work_order) == ("planner-program", "WO-1")
    assert before < sent_event.time == parse_time(response.json()["time"]) < time.time_ns()
    assert console.get_newest_alarm("worn")["acknowledged"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"machine": "wron", "event": "ack"}, "Did you mean 'worn'"),
        ({"machine": "worn", "event": "retire", "sensor": "x"}, "sensor 'x'"),
        ({"machine": "worn", "event": "explode"}, "one of ack"),
        ({"machine": "worn", "event": "snooze"}, "`until`"),
        ({"machine": "worn", "event": "snooze", "until": "2020-01-01T00:00:00Z"}, "within a year"),
        ({"machine": "worn", "event": "snooze", "until": "soon"}, "'soon'"),
        ({"machine": "worn", "event": "ack", "note": "x" * 1001}, "1,000"),
        ({"machine": "worn", "event": "ack", "workorder": "4711"}, "`workorder`"),
        ({"machine": "worn", "event": "ack", "fault": "belt"}, "`repaired`"),
        ({"machine": "worn", "event": "note"}, "`note`"),
        ([], "malformed"),
    ],
)
def test_invalid_event_is_rejected_with_its_cause(console, chunks, body, cause):
    response = console.request("/api/events", "planner", "POST", json=body)
    assert (response.status_code, cause in response.json()["error"]) == (400, True), response.text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/waveform", 400),
        ("/api/waveform?machine=worn", 400),
        ("/api/waveform?machine=worn&sensor=de&at=noon", 400),
        ("/api/waveform?machine=worn&sensor=de&at=99999999999999999999", 400),
        ("/api/waveform?machine=nobody&sensor=de", 404),
        ("/api/waveform?machine=&sensor=de", 404),
        ("/api/waveform?machine=worn'%20OR%20''='&sensor=de", 404),
        ("/api/alarms?since=long", 400),
        ('/api/trend-chart?machine=worn&metric=rms"', 400),
        ('/api/trend?machine=worn&sensor=de&indicator=rms"', 400),
        ("/api/trend?machine=worn&sensor=de&indicator=reason", 400),
        ("/api/trend?machine=worn&indicator=rms", 400),
        ("/api/trend?machine=worn&sensor=de&indicator=rms&from=noon", 400),
        ("/api/trend?machine=worn&sensor=other&indicator=rms", 404),
        ("/api/trend?machine=nobody&indicator=rms", 404),
        ("/api/trend?machine=healthy&indicator=temperature", 200),
        ("/api/signal?machine=worn&sensor=de&view=envelope&band_low=9000", 400),
        ("/api/signal?machine=worn&sensor=de&rpm=nan", 400),
        ("/api/signal?machine=worn&sensor=de&rpm=1e9&axis=orders", 200),
        ("/api/signal?machine=worn&sensor=de&view=waterfall&low=1e6", 200),
        ("/alarm?machine=healthy", 404),
        ("/sensor?machine=worn&sensor=other", 404),
        ("/report?since=36000d", 200),
        ("/static/1/..%2Fapp.py", 404),
    ],
)
def test_edge_case_request_returns_the_expected_status(console, chunks, path, status):
    assert console.request(path).status_code == status


def test_records_are_accepted_as_json_or_messagepack_alone_or_in_a_list(console):
    first, second, third, fourth = console.build_machine("posted").chunks(4 * HOUR)
    values = {"v": 1, "machine": "posted", "sensor": "w", "time": first.time, "values": {"rms": 1}}
    json_chunk = msgspec.msgpack.decode(encode_record(first)) | {
        "samples": get_samples(first).tolist()
    }
    packed_list = msgspec.msgpack.encode(
        [msgspec.Raw(encode_record(chunk)) for chunk in (third, fourth)]
    )
    bodies = json.dumps([json_chunk, values]), encode_record(second), packed_list
    responses = [console.request("/api/records", "gateway", "POST", data=body) for body in bodies]
    assert [response.json() for response in responses] == [{"accepted": n} for n in (2, 1, 2)]
    stored_records = [
        decode_record(record.value)
        for record in console.site.read("chunks")
        if record.key == b"posted"
    ]
    assert [stored_records[0], *stored_records[2:]] == [first, second, third, fourth]
    assert stored_records[1].rms == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"values": None, "event": "relearn"}, "/api/events"),
        ({"time": "2150-01-01T00:00:00Z"}, "in the future"),
        ({"machine": ""}, "`machine`"),
        ({"v": 2}, "version 2"),
    ],
)
def test_one_invalid_record_rejects_the_entire_list(console, change, cause):
    valid_record = {"v": 1, "machine": "invalid", "time": time.time_ns(), "values": {"rms": 1}}
    response = console.request(
        "/api/records", "gateway", "POST", json=[valid_record, valid_record | change]
    )
    assert (response.status_code, cause in response.json()["error"]) == (400, True), response.text
    assert "record 2 of 2" in response.json()["error"]
    assert not [record for record in console.site.read("chunks") if record.key == b"invalid"]


def test_oversized_request_is_rejected_before_its_body_is_read(console):
    limits = {
        "/api/records": MAX_RECORDS_BODY_BYTES,
        "/api/events": MAX_BODY_BYTES,
        "/login": MAX_BODY_BYTES,
    }
    for (path, limit), role in zip(limits.items(), ("gateway", "planner", "viewer"), strict=True):
        with socket.create_connection(("127.0.0.1", console.port), 60) as connection:
            login = f"Authorization: Bearer {console.tokens[role]}"
            header = f"POST {path} HTTP/1.1\r\nHost: h\r\n{login}\r\nContent-Length: {limit + 1}"
            connection.sendall(f"{header}\r\n\r\n".encode())
            assert connection.recv(12) == b"HTTP/1.1 413"
    chunked_body = iter([b" " * (MAX_BODY_BYTES + 1)])
    assert console.request("/api/events", "planner", "POST", data=chunked_body).status_code == 413
    response = console.request(
        "/api/records", "gateway", "POST", json=[0] * (MAX_RECORDS_PER_REQUEST + 1)
    )
    assert "10,000" in response.text


def test_session_cannot_be_used_from_another_origin(console, chunks):
    for foreign_headers in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}):
        assert log_in(console, headers=foreign_headers).status_code == 403
    response = log_in(console, headers={"Origin": console.url}, target="//other.example/")
    assert response.headers["location"] == "/"
    assert re.search("HttpOnly.*SameSite=lax", response.headers["set-cookie"])
    page = console.request("/", None, cookies=response.cookies)
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert page.headers["cache-control"] == "no-store"
    event = {"machine": "healthy", "event": "ack"}
    csrf_token = re.search(r'name="csrf" content="(.+?)"', page.text)[1]
    for token, status in (("", 403), ("guess", 403), (csrf_token, 200)):
        options = {"headers": {"X-CSRF-Token": token}, "cookies": response.cookies, "json": event}
        assert console.request("/api/events", None, "POST", **options).status_code == status
    assert console.request("/logout", None, "POST", cookies=response.cookies).status_code == 403


def test_failed_logins_are_rate_limited(console):
    console.users.add_login("guessed", "viewer", PASSWORD)
    statuses = [log_in(console, "guessed", f"guess {n}").status_code for n in range(6)]
    assert statuses == [401] * 5 + [429]
    assert log_in(console, "guessed").status_code == 429
    assert log_in(console).status_code == 303


def test_revoked_token_and_removed_login_stop_working_immediately(console, judder):
    token_line = judder("users", "token", "leaving", "--role", "viewer", env=console.env).stdout
    bearer = {"Authorization": f"Bearer {token_line.removesuffix(chr(10))}"}
    console.users.add_login("leaving", "viewer", PASSWORD)
    cookies = log_in(console, "leaving").cookies

    def get_statuses():
        credentials = {"headers": bearer}, {"cookies": cookies}
        return [
            console.request("/account", None, **credential).status_code
            for credential in credentials
        ]

    assert get_statuses() == [200, 200]
    judder("users", "revoke", "leaving", env=console.env)
    assert get_statuses() == [401, 200]
    judder("users", "remove", "leaving", env=console.env)
    assert get_statuses() == [401, 401]


def test_unreadable_users_file_returns_503_without_its_path(console):
    contents = console.users.path.read_bytes()
    console.users.path.write_bytes(contents[:-9])
    try:
        responses = [console.request("/api/records", "gateway", "POST", json=[])]
        responses += [console.request("/", None), log_in(console, "viewer")]
    finally:
        console.users.path.write_bytes(contents)
    assert [response.status_code for response in responses] == [503] * 3
    assert all(console.users.path.name not in response.text for response in responses)


def test_documented_api_examples_run(console, tmp_path):
    console.score(console.build_damaged_machine("pump-7"))
    console.wait_for_alarm("pump-7", lambda alarm: alarm["open"])
    script = build_page_script("docs/reference/http-api.md").replace(
        "http://localhost:8420", console.url
    )
    output = run_script(script, tmp_path, no_proxy="127.0.0.1", **console.env)
    assert '{"accepted":1}' in output
    assert console.get_newest_alarm("pump-7")["work_order"] == "4711"
    assert len(json.loads((tmp_path / "window.json").read_text())["samples"]) == 4096


def test_tls_server_sets_a_secure_cookie(console, certificate):
    tls_settings = dict.fromkeys(("JUDDER_SERVE_CERT", "JUDDER_SERVE_KEY"), str(certificate))
    tls_console = ConsoleServer(console.site, tls_settings, "https")
    form = {"name": "viewer", "password": PASSWORD}
    response = tls_console.request("/login", None, "POST", data=form, verify=str(certificate))
    assert "Secure" in response.headers["set-cookie"]
    with pytest.raises(requests.exceptions.SSLError):
        tls_console.request("/login")
    tls_console.stop()


def test_waveform_is_returned_as_a_json_chunk_also_after_the_chunk_topic_is_purged(console, chunks):
    chunks_by_time = {chunk.time: chunk for chunk in chunks if chunk.machine == "healthy"}
    at = (console.start_time + HISTORY_DURATION - DAY) // DAY * DAY + 5 * HOUR

    def fetch_window_time(requested_time):
        chunk = decode_record(
            json.dumps(
                console.get_json("/api/waveform", machine="healthy", at=requested_time)
            ).encode()
        )
        original = get_samples(chunks_by_time[chunk.time])
        assert np.abs(get_samples(chunk) - original).max() <= 1e-3 * np.abs(original).max()
        return chunk.time

    assert fetch_window_time(at) == fetch_window_time(format_time(at + 1000)) == at
    purge_chunk_topic(console.site)
    assert 0 < abs(fetch_window_time(at) - at) <= DAY // 2


@pytest.fixture
def client(console, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Client(console.url, console.tokens["planner"]) as client:
        yield client


def test_client_returns_typed_tables(client, chunks):
    machines = client.get_machines().to_pandas().set_index("machine")
    assert machines.loc["healthy", "condition"] == "ok"
    assert str(machines["last_seen"].dtype) == "datetime64[ns, UTC]"
    assert client.get_alarms("worn").to_pandas()["fault"].tolist() == ["outer_race"]
    no_alarms = client.get_alarms("healthy", open=True)
    assert no_alarms.num_rows == 0
    assert set(no_alarms.column_names) <= set(Episode.__struct_fields__)
    assert set(machines.reset_index().columns) == set(MachineNow.__struct_fields__)

    waveform = client.get_waveform("healthy")
    time = parse_time(waveform.schema.metadata[b"time"].decode())
    (chunk,) = (chunk for chunk in chunks if (chunk.machine, chunk.time) == ("healthy", time))
    assert waveform["value"].to_numpy() == pytest.approx(get_samples(chunk), abs=1e-4)


def test_client_reads_every_row_of_a_trend(client, chunks):
    expected = [chunk for chunk in chunks if (chunk.machine, chunk.sensor) == ("worn", "de")]
    end = format_time(expected[-1].time)
    trend = client.get_trend("worn", "de", "rms", end=end)
    assert trend["time"].cast("int64").to_pylist() == [chunk.time for chunk in expected]
    expected_rms = [get_samples(chunk).std() for chunk in expected]
    assert trend["value"].to_pylist() == pytest.approx(expected_rms, rel=1e-3)
    assert trend.schema.metadata[b"unit"] == b"g"
    outer_race = client.get_trend("worn", "de", "6205_bpfo", end=end)["value"].to_numpy()
    assert outer_race[-1] > 3 * outer_race[0]


def test_sensor_page_offers_the_trend_of_each_component_indicator(console, chunks):
    page = console.request("/sensor?machine=worn&sensor=de").text
    assert '"6205_bpfo">Bearing 6205: outer race (BPFO) (g RMS)</option>' in page
    (series,) = console.get_json(
        "/api/trend-chart", machine="worn", sensor="de", metric="6205_bpfo"
    )["sensors"]
    assert len(series["points"]) > 100


def test_client_warns_of_a_downsampled_trend_that_keeps_its_peak(client, console):
    start = time.time_ns() - DAY
    rows = [Row(start + index * 10**9, "long", "de", rms=1.0) for index in range(10_050)]
    rows[5000].rms = 9.0
    assert not console.site.influx.write(encode_results(Results(rows), "live"))
    with pytest.warns(UserWarning, match="downsampled"):
        rollups = client.get_trend("long", None, "rms").to_pylist()
    assert sum(rollup["count"] for rollup in rollups) == len(rows)
    (peak,) = (rollup for rollup in rollups if rollup["value"] == 9)
    assert [peak[key] for key in ("min", "max", "condition")] == [1, 9, "unknown"]
    assert peak["mean"] == pytest.approx(68 / 60)
    end = format_time(rows[9999].time)
    assert client.get_trend("long", "de", "rms", end=end).num_rows == 10_000


def test_client_sends_an_event_and_reports_errors(client, console, chunks):
    event = client.send_event("healthy", "relearn", sensor="de", note="new belts")
    assert (event["by"], event["note"]) == ("planner-program", "new belts")
    with pytest.raises(ApiError, match="6205_bpfo") as unknown_indicator:
        client.get_trend("worn", "de", "bpfo")
    with pytest.raises(ApiError) as invalid_token:
        Client(console.url, "judder_wrong").get_machines()
    assert (unknown_indicator.value.status, invalid_token.value.status) == (400, 401)


def test_notebook_page_plots_a_trend(console, chunks, tmp_path):
    script = build_page_script("docs/tasks/plot-a-trend.md").replace('"pump-7"', '"worn"')
    script = script.replace("http://localhost:8420", console.url)
    heavy_modules = "{'numba', 'kafka', 'aiokafka', 'scipy'} & sys.modules.keys()"
    script += f'python -c "import sys, judder.client; assert not {heavy_modules}"\n'
    assert "healthy" in run_script(script, tmp_path, no_proxy="127.0.0.1", **console.env)
    assert (tmp_path / "trend.png").stat().st_size > 0
