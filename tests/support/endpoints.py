"""Loopback servers that substitute for a plant's mail server and webhooks, and their fixtures."""

import email
import email.policy
import json
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from tests.support.servers import reserve_ports


@pytest.fixture
def dead_address():
    """Return the ``HOST:PORT`` of a port that this process owns and that refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """Return a PEM file that contains a self-signed certificate for 127.0.0.1 and its key."""
    directory = tmp_path_factory.mktemp("certificate")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=judder-test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out public.pem"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    bundle = directory / "bundle.pem"
    bundle.write_text((directory / "public.pem").read_text() + (directory / "key.pem").read_text())
    bundle.chmod(0o600)  # InfluxDB 1.12 rejects a key that other users can read
    return bundle


class Webhook(ThreadingHTTPServer):
    """Responds to each POST with ``status``, or never responds if ``status`` is None.

    ``accepted`` lists the JSON bodies that got status 200, and ``rejected`` lists all others.
    """

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/hook/s3cret-token"
        self.status, self.accepted, self.rejected = 200, [], []
        self.delay = 0  # before each response, in seconds
        self.is_redirecting = False  # to a login page
        self.pings = []  # the paths of GET requests
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def list_notices(self):
        """Return the kind and machine of each accepted notice, in order of arrival."""
        return [
            (notice["kind"], notice["machine"])
            for body in self.accepted
            for notice in body["notices"]
        ]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.pings.append(self.path)
        if self.server.is_redirecting and self.path != "/login":
            self._redirect()
            return
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.is_redirecting:
            self.server.rejected.append(body)
            self._redirect()
            return
        status = self.server.status
        bodies = self.server.accepted if status == 200 else self.server.rejected
        bodies.append(body | {"header": self.headers["X-Judder-Id"]})
        if status is None:
            self.server.closing.wait()
            return
        self.server.closing.wait(self.server.delay)
        self.send_response(status)
        self.end_headers()
        # The error quotes the secret path, so that tests can check that it is never logged.
        self.wfile.write(b"ok" if status == 200 else f"{self.path} not found".encode())

    def _redirect(self):
        self.send_response(302)
        self.send_header("Location", "/login")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def open_webhook():
    """Return a factory of ``Webhook`` servers, which are closed after the test."""
    webhooks = []

    def create_webhook(certificate=None):
        webhooks.append(Webhook(certificate))
        return webhooks[-1]

    yield create_webhook
    for webhook in webhooks:
        webhook.close()


class Mailbox:
    """An SMTP handler that rejects the next ``failure_count`` mails and accepts the rest.

    It refuses every address that starts with ``dead``.
    """

    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=judder@example.com&to=planner@example.com"
        self.failure_count, self.refused_count, self.accepted = 0, 0, []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("dead"):
            self.refused_count += 1
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.failure_count:
            self.failure_count -= 1
            return "451 Try again later"
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.accepted.append(mail)
        return "250 OK"


@pytest.fixture
def mailbox():
    (port,) = reserve_ports()
    handler = Mailbox(port)
    server = Controller(handler, "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)
    server.start()
    yield handler
    server.stop()
