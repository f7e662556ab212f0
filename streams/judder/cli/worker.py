"""``judder worker``: score the chunk topic."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def worker(
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="Address that serves /health and /metrics. Default: JUDDER_WORKER_LISTEN, else "
            "127.0.0.1:9419, or any free port if that one is in use.",
        ),
    ] = "",
    stalled_after: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="How long records may wait without progress before /health fails. If Kafka and "
            "InfluxDB are available, the worker exits 45 s later.",
        ),
    ] = "60s",
) -> None:
    """Score chunks from Kafka into InfluxDB until stopped. Several workers share the partitions.

    Example: judder worker --listen 127.0.0.1:9419
    """
    from judder.cli.service import configure_logging
    from judder.records.times import SECOND, parse_duration
    from judder.settings import Settings

    settings = Settings.from_environment()
    stall_timeout_seconds = parse_duration(stalled_after) / SECOND

    # This import is slow, so it follows the validation of the options.
    from judder.worker.process import run_worker

    configure_logging()
    run_worker(settings, listen or settings.worker_listen, stall_timeout_seconds)
