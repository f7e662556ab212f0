"""Logging and signal handling for the commands that run until they are stopped."""

import logging
import signal
import threading


def configure_logging() -> None:
    """Send Judder's log to standard error, and silence the Kafka libraries."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("judder").setLevel(logging.INFO)
    # These libraries log every reconnection attempt. Judder reports an outage once, with its fix.
    for library in ("kafka", "aiokafka", "faust", "mode"):
        logging.getLogger(library).addHandler(logging.NullHandler())
        logging.getLogger(library).propagate = False


def start_service() -> threading.Event:
    """Configure logging, and return an event that SIGTERM or SIGINT sets.

    A second signal of the same kind terminates the process immediately.
    """
    configure_logging()
    stop_event = threading.Event()

    def handle_signal(signal_number: int, _frame: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)
        # Set the event from a new thread, because the interrupted code may hold its lock.
        threading.Thread(target=stop_event.set).start()

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, handle_signal)
    return stop_event
