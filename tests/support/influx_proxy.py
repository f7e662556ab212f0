"""An HTTP proxy in front of the real InfluxDB that injects latency and errors into writes."""

import http.client
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

SLOW_WRITE_SECONDS = 3


class InfluxProxy(ThreadingHTTPServer):
    """Forwards requests to the InfluxDB at ``url``. Queries always pass unchanged.

    ``fault`` selects what happens to writes:

    - None: the write is forwarded.
    - An HTTP status: the write is not forwarded, and the response has that status.
    - ``"slow"``: the write is forwarded after a delay.
    - ``"disconnect"``: the write is forwarded, and the connection closes without a response.

    The two counters include only the writes that contain rows.
    """

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _InfluxProxyHandler)
        self.upstream_address = urlsplit(url).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = None
        self.successful_write_count = self.faulted_write_count = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """Suppress the traceback, because tests kill workers in the middle of a request."""

    def close(self):
        self.shutdown()
        self.server_close()

    def __exit__(self, *_):
        self.close()


class _InfluxProxyHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy, content_length = self.server, int(self.headers["Content-Length"])
        body = self.rfile.read(content_length)
        if len(body) < content_length:
            return
        # A lease precedes old rows, so a fault in it would keep the fault from reaching them.
        is_lease = body.startswith(b"rollup_log,")
        fault = proxy.fault if self.path.startswith("/write") and not is_lease else None
        has_rows = body.startswith(b"health,")
        # An event or a promotion can block a worker on a write that has no row.
        has_results = body.startswith((b"health,", b"machine", b"alarms,", b"sensor_status,"))
        proxy.faulted_write_count += has_results and fault is not None
        if isinstance(fault, int):
            status, response_body = fault, b'{"error": "injected fault"}'
        else:
            if fault == "slow":
                time.sleep(SLOW_WRITE_SECONDS)
            status, response_body = self._forward_request(body)
        if fault == "disconnect":
            return
        proxy.successful_write_count += has_rows and status == 204
        self.send_response(status)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    def _forward_request(self, body):
        connection = http.client.HTTPConnection(self.server.upstream_address)
        with closing(connection), suppress(OSError):
            connection.request("POST", self.path, body, dict(self.headers))
            response = connection.getresponse()
            return response.status, response.read()
        return 502, b'{"error": "InfluxDB is unreachable"}'

    def log_message(self, *_):
        pass
