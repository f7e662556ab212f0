"""A worker subprocess that tests observe through its HTTP endpoint and its log."""

import http.client
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import WAIT_TIMEOUT, reserve_ports


class WorkerProcess:
    """Starts ``judder worker`` with ``arguments`` in ``site``, and waits for its endpoint."""

    def __init__(self, site, *arguments, env=None):
        self.site, self.port = site, reserve_ports()[0]
        self.process = site.start_worker("--listen", self.port, *arguments, env=env)
        site.wait_until(lambda: "/health" in self.read_log(), "the worker to start")

    def read_log(self):
        """Return the worker's output, and fail the test if it has exited with an error."""
        text = self.process.log.read_text()
        assert self.process.poll() in (None, 0), text
        return text

    def get(self, path):
        """Send a GET request, and return the response's status and body."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def read_metrics(self):
        _, body = self.get("/metrics")
        families = text_string_to_metric_families(body)
        return {sample.name: sample.value for family in families for sample in family.samples}

    def wait_for_metric(self, name, min_value, timeout=WAIT_TIMEOUT):
        """Wait until the metric ``name`` reaches ``min_value``, and return all metrics."""

        def read_metrics_if_reached():
            metrics = self.read_metrics()
            return metrics if metrics[name] >= min_value else None

        description = f"{name} to reach {min_value}"
        return self.site.wait_until(read_metrics_if_reached, description, timeout)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.process.log.read_text()
