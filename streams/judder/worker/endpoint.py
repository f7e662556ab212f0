"""The HTTP server for a worker's ``/health`` and its Prometheus ``/metrics``."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from judder.errors import InputError
from judder.worker.metrics import WorkerMetrics

DEFAULT_PORT = 9419
_METRIC_DESCRIPTIONS = {
    "chunks": "Chunks scored and written",
    "late": "Scored chunks that were older than their sensor's newest chunk",
    "duplicates": "Chunks dropped as duplicates",
    "rejects": "Records sent to the rejected topic",
    "lost": "Records that retention deleted before they were scored",
    "batches": "Batches written",
    "chunks_per_second": "Throughput over the last ten seconds",
    "lag": "Unscored records in this worker's partitions; NaN if it cannot be measured",
    "lag_seconds": "Age of the oldest unscored record",
    "partitions": "Partitions assigned to this worker",
}


class _EndpointServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def handle_error(self, *_: object) -> None:
        """Suppress the traceback for a client that disconnects or times out."""


class _EndpointHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        """Suppress the access log, which health probes would fill."""


class _WorkerCollector(Collector):
    def __init__(self, metrics: WorkerMetrics) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        for name, value in self._metrics.get_counter_values().items():
            yield CounterMetricFamily(f"judder_{name}", _METRIC_DESCRIPTIONS[name], value)
        for name, value in self._metrics.get_gauge_values().items():
            yield GaugeMetricFamily(f"judder_{name}", _METRIC_DESCRIPTIONS[name], value)
        is_healthy = self._metrics.get_stall_reason() is None
        yield GaugeMetricFamily("judder_healthy", "0 while /health fails, else 1", is_healthy)


def start_http_endpoint(metrics: WorkerMetrics, listen_address: str) -> str:
    """Serve from a background thread, and return the base URL.

    ``listen_address`` is ``HOST:PORT`` or ``PORT``. If it is empty, the server listens on loopback
    at ``DEFAULT_PORT``, or at any free port if that one is in use.
    """
    registry = CollectorRegistry()
    registry.register(_WorkerCollector(metrics))
    ProcessCollector(registry=registry)
    metrics_app: WSGIApplication = make_wsgi_app(registry)

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return metrics_app(environ, start_response)
        if environ["PATH_INFO"] != "/health":
            status, text = "404 Not Found", "The valid paths are /health and /metrics."
        elif stall_reason := metrics.get_stall_reason():
            status, text = "503 Service Unavailable", stall_reason
        else:
            status, text = "200 OK", "ok"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    server = _bind_server(listen_address, handle_request)
    threading.Thread(target=server.serve_forever, name="endpoint", daemon=True).start()
    return f"http://{server.server_address[0]!s}:{server.server_port}"


def _bind_server(listen_address: str, app: WSGIApplication) -> WSGIServer:
    if not listen_address:
        with suppress(OSError):  # another worker on this host may have the default port
            return make_server("127.0.0.1", DEFAULT_PORT, app, _EndpointServer, _EndpointHandler)
    host, _, port = (listen_address or "0").rpartition(":")
    try:
        return make_server(host or "127.0.0.1", int(port), app, _EndpointServer, _EndpointHandler)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {listen_address}: {error}",
            "Set --listen or JUDDER_WORKER_LISTEN to a HOST:PORT that is not in use.",
        ) from None
