"""``judder notify``: send alarms and blind spots to email, chat and webhooks."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from judder.errors import InputError, JudderError

if TYPE_CHECKING:
    from judder.notifier.heartbeat import Heartbeat
    from judder.notifier.message import NotificationMessage
    from judder.notifier.receiver import Receiver
    from judder.settings import Settings

app = typer.Typer()
_MAX_PRINTED_LENGTH = 1_000_000  # of a message's body, in characters


@app.command()
def notify(
    watch: Annotated[
        bool, typer.Option(help="Send notices for the condition `watch` as well as `alarm`.")
    ] = True,
    group: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="How long a notice waits for others to share its message."
        ),
    ] = "10s",
    behind: Annotated[
        str,
        typer.Option(metavar="DURATION", help="Send a notice when the workers lag by this much."),
    ] = "2m",
    log: Annotated[bool, typer.Option("--log", help="Also print each message.")] = False,
    test: Annotated[
        bool, typer.Option("--test", help="Send each receiver a test message, and exit.")
    ] = False,
) -> None:
    """Notify the receivers in JUDDER_NOTIFY_URLS of alarms and blind spots.

    Example: JUDDER_NOTIFY_URLS_FILE=receivers.txt judder notify

    Example: judder notify --test
    """
    from judder.cli.service import start_service
    from judder.notifier.heartbeat import Heartbeat
    from judder.notifier.loop import Destination, NotifierOptions, run_notifier
    from judder.notifier.receiver import create_receivers
    from judder.records.times import SECOND, parse_duration
    from judder.settings import Settings

    settings = Settings.from_environment()
    options = NotifierOptions(parse_duration(group), parse_duration(behind), includes_watch=watch)
    if options.max_lag < 30 * SECOND:
        raise InputError(
            f"--behind must be at least 30s, because a worker reports every 10 s; got {behind!r}"
        )
    receivers = create_receivers(settings)
    if not receivers and (test or not log):
        raise InputError(
            "no receiver is configured",
            "Put Apprise URLs in JUDDER_NOTIFY_URLS, or in a file that JUDDER_NOTIFY_URLS_FILE "
            "names. --log prints the messages instead.",
        )
    heartbeat = Heartbeat(settings.notify_heartbeat_url) if settings.notify_heartbeat_url else None
    if test:
        _send_test_message(receivers, heartbeat, settings)
        return
    destinations = [
        Destination(
            receiver.derive_key, receiver.name, receiver.send, is_per_alarm=receiver.is_per_alarm
        )
        for receiver in receivers
    ]
    if log:
        destinations.append(
            Destination(lambda _: "log", "the log", _print_message, is_remote=False)
        )
    run_notifier(settings, destinations, options, heartbeat, start_service())


def _print_message(message: NotificationMessage) -> None:
    print(f"{message.title}\n\n{message.format_body(_MAX_PRINTED_LENGTH)}\n", flush=True)


def _send_test_message(
    receivers: list[Receiver], heartbeat: Heartbeat | None, settings: Settings
) -> None:
    """Try every receiver and the heartbeat once, then raise an error that lists any failures."""
    from judder.notifier.message import NotificationMessage
    from judder.notifier.notice import Notice, compute_stable_id

    now = time.time_ns()
    notice = Notice(compute_stable_id("test", now), "test", now, episode=0)
    message = NotificationMessage([notice], settings.grafana_url, settings.console_url)
    failures = []
    for receiver in receivers:
        try:
            receiver.send(message)
            print(f"Delivered to {receiver.name}")
        except JudderError as error:
            failures.append(error.cause)
    if heartbeat and (failure := heartbeat.ping()):
        failures.append(failure)
    elif heartbeat:
        print("Pinged the heartbeat URL")
    if failures:
        raise JudderError("; ".join(failures), "Check the URL, and that the receiver is running.")
