"""The command `judder bridge`, which connects Judder to other protocols."""

import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.errors import InputError

if TYPE_CHECKING:
    from judder.gateway.mapping import MessageMap
    from judder.records.chunk import Measurement

app = typer.Typer(
    name="bridge",
    no_args_is_help=True,
    help="Forward MQTT messages to Kafka, or serve the results over OPC UA.\n\n"
    "Example: judder bridge mqtt",
)


@app.command()
def mqtt(
    map_file: Annotated[
        Path | None,
        typer.Option("--map", metavar="FILE", help="Map file for a vendor's topics and JSON."),
    ] = None,
    message_file: Annotated[
        Path | None,
        typer.Option(
            "--try",
            metavar="MESSAGE",
            help="Print the records for a saved message (- for stdin), and send nothing.",
        ),
    ] = None,
    topic: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILTER",
            help="Topic filter to subscribe to. Default: the map's, else PREFIX/chunks/#. "
            "With --try, the message's topic.",
        ),
    ] = None,
    spool: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Directory that buffers messages while Kafka is down. "
            "Default: one below JUDDER_SPOOL_DIR.",
        ),
    ] = None,
    spool_limit: Annotated[
        int | None,
        typer.Option(min=4, metavar="MB", help="Maximum size of the spool. Default: 1000."),
    ] = None,
    client_id: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="MQTT client id. Default: PREFIX-bridge, or PREFIX-MAPNAME with --map.",
        ),
    ] = None,
) -> None:
    """Forward messages from the MQTT broker at JUDDER_MQTT_URL: Judder's records, or a vendor's.

    A message is acknowledged only once it is in the spool.

    Example: judder bridge mqtt --map ncd.toml --spool spool-dir
    """
    from contextlib import closing

    from judder.cli.service import start_service
    from judder.gateway import Gateway
    from judder.gateway.bridge import run_bridge
    from judder.gateway.mapping import read_map
    from judder.gateway.mqtt_session import MqttSession
    from judder.settings import Settings

    message_map = read_map(map_file) if map_file else None
    if message_file is not None:
        if message_map is None:
            raise InputError("--try needs a map", "Give the map file with --map.")
        _try_map(message_map, message_file, topic[-1] if topic else None)
        return
    settings = Settings.from_environment()
    stop_event = start_service()
    topics = topic or (message_map.filters if message_map else [f"{settings.prefix}/chunks/#"])
    # The default differs by map, because bridges with the same id would disconnect each other.
    client_id = client_id or f"{settings.prefix}-{map_file.stem if map_file else 'bridge'}"
    limit_bytes = spool_limit and spool_limit * 1_000_000
    with (
        # The short timeout lets the bridge notice a stop signal during an outage.
        Gateway(settings=settings, spool=spool, spool_limit=limit_bytes, timeout=4) as gateway,
        closing(MqttSession(settings, topics, client_id)) as session,
    ):
        message_count = run_bridge(session, gateway, stop_event, message_map)
    print(f"Forwarded {message_count:,} messages from MQTT")


@app.command()
def opcua() -> None:
    """Serve each machine's condition and levels over OPC UA, at JUDDER_OPCUA_LISTEN.

    Example: judder bridge opcua
    """
    from judder.cli.service import start_service
    from judder.settings import Settings

    if not (find_spec("asyncua") and find_spec("judder_models")):
        raise InputError(
            "`judder bridge opcua` requires the judder distribution with its extra `opcua`",
            "In a clone of Judder, run: pip install '.[opcua]'",
        )
    # This module is part of the gateway's small install, which lacks the server's dependencies.
    server = import_module("judder.opcua.server")
    server.run_opcua_server(Settings.from_environment(), start_service())


def _try_map(message_map: MessageMap, message_file: Path, topic: str | None) -> None:
    """Print the records that `message_map` produces for the message in `message_file`."""
    from judder.cli.listing import print_table, sanitize_text
    from judder.gateway.mapping.message_map import MAX_MESSAGE_BYTES
    from judder.records.times import format_time

    if topic is None and message_map.needs_topic:
        raise InputError(
            "the map takes names from the topic", "Give the message's topic with --topic."
        )
    try:
        with sys.stdin.buffer if str(message_file) == "-" else message_file.open("rb") as file:
            payload = file.read(MAX_MESSAGE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {message_file}: {error.strerror}") from None
    records, error_message, _ = message_map.translate(topic, payload, time.time_ns())
    if records:
        print_table(
            ["machine", "sensor", "time", "record"],
            (
                [record.machine, record.sensor, format_time(record.time), _describe_record(record)]
                for record in records
            ),
        )
    if error_message is not None:
        raise InputError(sanitize_text(f"the message would be rejected: {error_message}"))
    if not records:
        print("No records: the map ignores this message, or its list of readings is empty.")


def _describe_record(record: Measurement) -> str:
    """Summarize the contents of a record in one line."""
    import numpy as np

    from judder.records.overall_values import QUANTITIES, OverallValues, format_values
    from judder.records.samples import decode_amplitudes
    from judder.records.spectrum import SpectrumRecord

    values = {
        name: value for name in QUANTITIES if (value := getattr(record, name, None)) is not None
    }
    parts = [format_values(values)] if values else []
    parts += [f"regime {record.regime}"] if record.regime else []
    if isinstance(record, OverallValues):
        return f"values: {', '.join(parts)}"
    if isinstance(record, SpectrumRecord):
        amplitudes, resolution = decode_amplitudes(record), record.frequency_resolution
        index = 2 + int(amplitudes[2:].argmax())  # the first two lines hold the mean
        lines = (
            f"{record.line_count:,} lines to {record.max_frequency:g} Hz, the highest "
            f"{amplitudes[index]:.4g} {record.unit} RMS at {index * resolution:g} Hz"
        )
        return f"spectrum: {', '.join([lines, *parts])}"
    rms = np.frombuffer(record.samples, f"<{record.dtype}").std(dtype=float) * abs(record.scale)
    window = f"{record.length:,} samples at {record.rate:g} Hz, RMS {rms:.4g} {record.unit}"
    return f"chunk: {', '.join([window, *parts])}"
