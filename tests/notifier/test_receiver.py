"""The requests and mails that each kind of receiver gets."""

import json
import logging
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from apprise.plugins.slack import NotifySlack
from markdown_it import MarkdownIt
from msgspec.structs import replace

from judder.errors import InputError, JudderError
from judder.notifier.heartbeat import Heartbeat
from judder.notifier.message import NotificationMessage
from judder.notifier.notice import Notice, NotifiedState
from judder.notifier.receiver import Receiver, create_receivers
from judder.notifier.state import NotifierState
from judder.records.alarm import AlarmFinding
from judder.settings import Settings

TIME = 1_700_000_000 * 10**9
GRAFANA = "https://grafana.example.com"
NAME = 'Süd <b>7</b> <!channel> <at>bo</at> *a* _b_ [c](d) "P/1" &amp; `e`'
REASON = "3.2–4.8 kHz up 9 dB <i>*now*</i>"
ALARM = Notice("a1", "alarm", TIME, TIME, REASON, NAME, "de", "outer_race", 1.4, "north", "cooling")


def send_notices(url, notices=(ALARM,)):
    [receiver] = create_receivers(Settings(notify_urls=url))
    receiver.send(NotificationMessage(notices, GRAFANA))


def test_a_webhook_gets_the_text_the_fields_and_the_id(open_webhook):
    hook = open_webhook()
    send_notices(hook.url)
    [body] = hook.accepted
    [fields] = body["notices"]
    assert (body["id"], body["header"], body["type"]) == ("a1", "a1", "failure")
    assert body["message"].splitlines() == [
        f"Alarm: {NAME} (north, cooling)",
        REASON,
        "Likely fault: outer race",
        "Sensor: de",
        "Since 2023-11-14 22:13 UTC",
        fields["link"],
        "",
        "id a1",
    ]
    assert (fields["machine"], fields["time"]) == (NAME, "2023-11-14T22:13:20Z")
    assert parse_qs(urlsplit(fields["link"]).query)["var-machine"] == [NAME]


def test_a_webhook_gets_an_alarms_findings(open_webhook):
    hook = open_webhook()
    send_notices(hook.url, [replace(ALARM, findings=(AlarmFinding("outer_race", "de", "3.05×"),))])
    expected = {"fault": "outer_race", "sensor": "de", "evidence": "3.05×"}
    assert hook.accepted[0]["notices"][0]["findings"] == [expected]


def test_mail_is_plain_text_with_the_name_unchanged(mailbox):
    send_notices(mailbox.url)
    [mail] = mailbox.accepted
    assert mail.get_content_type() == "text/plain"
    assert mail["Subject"] == f"Judder: Alarm: {NAME} (north, cooling)"
    assert mail["X-Judder-Id"] == "a1"
    assert all(text in mail.get_content() for text in (NAME, REASON, f"{GRAFANA}/d/judder-machine"))


def test_html_mail_escapes_the_name(mailbox):
    send_notices(mailbox.url + "&format=html")
    html = mailbox.accepted[0].get_body(("html",)).get_content()
    assert "&lt;b&gt;7" in html
    assert "<b>" not in html


def test_slack_gets_no_markup_and_no_mention(open_webhook, monkeypatch):
    hook = open_webhook()
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{hook.address}")
    send_notices("slack://T0000000/B0000000/s3crettoken")
    [body] = hook.accepted
    assert body["mrkdwn"] is False
    assert "&lt;!channel&gt;" in body["attachments"][0]["text"]
    assert "<" not in json.dumps(body)


def test_teams_shows_the_name_as_text_and_the_link_as_a_link(
    open_webhook, certificate, monkeypatch
):
    hook = open_webhook(certificate)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    send_notices(f"workflows://{hook.address}/flow/s3cret")
    card = hook.accepted[0]["attachments"][0]["content"]
    title, body = (block["text"] for block in card["body"])
    assert title == "Judder: 1 machine in alarm"
    assert "entities" not in card["msteams"]
    tokens = MarkdownIt().parse(body)[1].children
    texts = [token.content for token in tokens if token.type == "text"]
    assert {f"Alarm: {NAME} (north, cooling)", REASON} <= set(texts)
    assert [token.type for token in tokens if token.type.endswith(("_open", "_inline"))] == [
        "strong_open",
        "link_open",
    ]


def test_a_long_message_lists_the_most_severe_notices_that_fit_and_counts_the_rest():
    notices = [Notice(f"w{n}", "watch", TIME, TIME, "r", f"m{n}", "s", None, n) for n in range(99)]
    message = NotificationMessage([*notices, ALARM], GRAFANA)
    assert message.title == "Judder: 1 machine in alarm, 99 machines to watch"
    assert (
        message.id
        == NotificationMessage([ALARM, *notices[::-1]], GRAFANA).id
        != NotificationMessage(notices, "").id
    )
    for markdown in (False, True):
        body = message.format_body(1000, markdown=markdown)
        assert len(body) <= 1000
        assert body.index("Alarm") < body.index("m98") < body.index("m97")
        assert f"And {99 - body.count('Watch')} more" in body


def test_errors_and_logs_never_contain_the_url(
    open_webhook, dead_address, certificate, monkeypatch, capfd
):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    hook, untrusted = open_webhook(), open_webhook(certificate)
    hook.status = 404
    causes = {
        hook.url: "HTTP 404",
        untrusted.url.replace("json", "jsons"): "unreachable",
        f"mailto://me:s3cret@{dead_address}?from=a@example.com&to=b@example.com": "unreachable",
        "nothing://s3cret": "number 1",
        "slack://s3cret": "number 1",
    }
    for url, cause in causes.items():
        with pytest.raises(JudderError, match=cause) as error:
            send_notices(url)
        assert "s3cret" not in str(error.value)
    assert untrusted.accepted == []
    assert "s3cret" not in "".join(capfd.readouterr())


def test_urls_are_separated_by_spaces_or_newlines_and_may_have_comments(dead_address):
    url = f"json://{dead_address}"
    text = f"# the planners\n{url}/a {url}/b\n\n{url}/a"
    first, second = create_receivers(Settings(notify_urls=text))
    assert first.derive_key("a") != second.derive_key("a") != second.derive_key("b")
    with pytest.raises(InputError, match="number 3"):
        create_receivers(Settings(notify_urls=f"{text} oops"))


@pytest.mark.parametrize(
    "url",
    [
        "https://{host}:443{path}?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=s3cret",
        "workflows://{host}:443/0a1b/s3cret",
    ],
)
def test_teams_requests_use_the_power_automate_path(url, monkeypatch):
    def post(address, params, **_):
        requests.append((address, params["sig"]))
        return SimpleNamespace(status_code=202)

    requests, host = [], "default1.2a.environment.api.powerplatform.com"
    path = "/powerautomate/automations/direct/workflows/0a1b/triggers/manual/paths/invoke"
    monkeypatch.setattr("apprise.plugins.workflows.requests.post", post)
    send_notices(url.format(host=host, path=path))
    assert requests == [(f"https://{host}:443{path}", "s3cret")]


def test_the_heartbeat_does_not_take_a_login_page_for_success(open_webhook):
    monitor = open_webhook()
    heartbeat = Heartbeat(f"http://{monitor.address}/ping/s3cret")
    assert heartbeat.ping() is None
    monitor.is_redirecting = True
    assert "redirects" in heartbeat.ping()


@pytest.mark.parametrize(
    "url",
    ["slack://T0000000/B0000000/s3crettoken/#a/#b", "tgram://123456789:abcdefg_hijklmnop/1/2"],
)
def test_each_channel_of_a_url_is_a_separate_receiver(url):
    first, second = create_receivers(Settings(notify_urls=url))  # this sends nothing
    assert first.derive_key("a") != second.derive_key("a")


def test_the_addresses_of_a_url_inherit_its_stored_state(site, mailbox):
    keys = [
        receiver.derive_key("salt")
        for receiver in create_receivers(Settings(notify_urls=f"{mailbox.url},b@example.com"))
    ]
    notified = {"alarm\tpump": NotifiedState(TIME, 2)}
    with closing(NotifierState(site.settings)) as state:
        state.update(Receiver(1, f"{mailbox.url},b@example.com").derive_key("salt"), notified)
        state.split_by_address(state.load()[1], keys)
        state.flush()
        assert state.load()[1] == dict.fromkeys(keys, notified)
