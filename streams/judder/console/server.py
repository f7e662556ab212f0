"""Serving the console over HTTP or TLS."""

import ipaddress
import logging
import socket
import ssl
import threading

import uvicorn

from judder.console.app import build_app
from judder.errors import InputError
from judder.records.times import HOUR
from judder.services.signals.peaks import SpectrumReader
from judder.services.window_analysis import WindowAnalyzer
from judder.settings import Settings
from judder.simulation import RotatingMachine

log = logging.getLogger("judder")


def run_server(settings: Settings, listen: str) -> None:
    """Serve at the address ``listen`` until SIGTERM or Ctrl-C."""
    app = build_app(settings)
    config = uvicorn.Config(
        app,
        ssl_certfile=settings.serve_cert or None,
        ssl_keyfile=settings.serve_key or None,
        ssl_keyfile_password="",
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise InputError(
            f"cannot use JUDDER_SERVE_CERT and JUDDER_SERVE_KEY: {error.strerror}",
            "Set them to the paths of unencrypted PEM files.",
        ) from None
    listener = _open_listener(listen)
    host, port = listener.getsockname()[:2]
    scheme = "https" if config.ssl else "http"
    # deploy/plant parses the URL from this message.
    log.info("The console is at %s://%s:%d", scheme, f"[{host}]" if ":" in host else host, port)
    if not config.ssl and not ipaddress.ip_address(host).is_loopback:
        log.warning("Passwords cross the network unencrypted, unless a proxy adds TLS.")
    if not app.state.authenticator.users.read().logins:
        log.warning("Nobody can log in yet. Add a login: judder users add NAME --role planner")
    threading.Thread(target=_load_kernels, daemon=True).start()
    uvicorn.Server(config).run([listener])


def _open_listener(listen: str) -> socket.socket:
    """Listen at ``HOST:PORT``, or on the loopback interface if ``listen`` is only a port."""
    host, _, port = listen.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"the console cannot listen on {listen}: {error}",
            "Set --listen or JUDDER_SERVE_LISTEN to an unused HOST:PORT.",
        ) from None


def _load_kernels() -> None:
    """Analyze a simulated window, so that the first request does not wait for numba to load."""
    machine = RotatingMachine()
    analyzer = WindowAnalyzer(next(machine.chunks(HOUR)), machine.settings)
    trace = analyzer.compute_trace("spectrum", "velocity", "orders")
    SpectrumReader(trace, analyzer.speed, analyzer.markers)
