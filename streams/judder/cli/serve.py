"""``judder serve``: run the console and its HTTP API."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def serve(
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="The address to listen on. Default: JUDDER_SERVE_LISTEN, or 127.0.0.1:8420.",
        ),
    ] = None,
) -> None:
    """Serve the console and the HTTP API. Add logins with `judder users`.

    Example: judder serve
    """
    from judder.cli.service import start_service
    from judder.console.server import run_server
    from judder.settings import Settings

    settings = Settings.from_environment()
    start_service()
    run_server(settings, listen or settings.serve_listen)
