"""``judder event``: send an operator's action, such as the acknowledgement of an alarm."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.listing import JsonOption, print_json, print_remark, sanitize_text
from judder.errors import JudderError
from judder.records.literals import FAULT_NAMES, EventType
from judder.records.times import format_time, parse_duration, parse_time

if TYPE_CHECKING:
    from judder.records.chunk import Event

app = typer.Typer()


@app.command("event")
def send_event(
    machine: Annotated[str, typer.Argument(help="The machine's name.")],
    kind: Annotated[EventType, typer.Argument(help="The type of the event.")],
    sensor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Apply the event only to this sensor.")
    ] = None,
    regime: Annotated[
        str | None, typer.Option(metavar="NAME", help="Apply the event only to this regime.")
    ] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A note that the dashboards show.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="The person who acted.")] = None,
    work_order: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The number of the work order.")
    ] = None,
    finding: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the inspection or repair found.")
    ] = None,
    fault: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="With repaired: the fault that was found, as a label for training. Use a name of "
            f"your own, or one of {', '.join(FAULT_NAMES)}.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The end of a snooze, or its duration, such as 7d."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Acknowledge, snooze, close or reopen an alarm, or record a note or other work.

    Example: judder event pump-7 repaired --fault outer_race --finding "spalled, 12 mm"
    """
    from judder.records.chunk import Event
    from judder.services.operator_actions import EVENT_EFFECTS, get_no_effect_warning, submit_event
    from judder.settings import Settings

    settings, now = Settings.from_environment(), time.time_ns()
    event = Event(
        machine,
        now,
        kind,
        sensor=sensor,
        regime=regime,
        note=note,
        by=by,
        work_order=work_order,
        finding=finding,
        fault=fault,
        until=None if until is None else _parse_until(until, now),
    )
    submit_event(settings, event)
    if as_json:
        print_json(_serialize_event(event))
    else:
        target = f"{machine} / {sensor}" if sensor else machine
        print(sanitize_text(f"Sent {kind} for {target}. {EVENT_EFFECTS[kind]}"))
    with suppress(JudderError):  # the event is sent, and this Kafka user may lack read permissions
        if warning := get_no_effect_warning(settings, event):
            print_remark(f"Warning: {warning}")


def _parse_until(text: str, now: int) -> int:
    """Parse a time, or a duration that starts at ``now``."""
    return parse_time(text) if "-" in text else now + parse_duration(text)


def _serialize_event(event: Event) -> dict[str, object]:
    from msgspec.structs import asdict

    fields = asdict(event)
    del fields["ignored_keys"]  # only decoding sets it, and it is not a key of the format
    until = None if event.until is None else format_time(event.until)
    return {**fields, "time": format_time(event.time), "until": until}
