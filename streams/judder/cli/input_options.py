"""The INPUT options, which all commands that read recordings have in common."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from judder.allocation import tune_allocation
from judder.errors import InputError
from judder.records.times import parse_duration, parse_time

if TYPE_CHECKING:
    from judder.recordings import InputOptions

RecordingPathsArgument = Annotated[
    list[Path], typer.Argument(metavar="PATH", help="Recordings, as files or directories.")
]
PlantPathOption = Annotated[
    Path | None,
    typer.Option("--plant", metavar="FILE", help="Plant file with the machines' settings."),
]


def _build_option(name: str, metavar: str | None, help_text: str) -> object:
    return typer.Option(name, metavar=metavar, help=help_text, rich_help_panel="Input")


EncodingOption = Annotated[
    str | None,
    _build_option(
        "--encoding", "NAME", "Encoding of a text file. Default: UTF-8, UTF-16 or Windows-1252."
    ),
]


def _parse_input_options(
    *,
    rate: Annotated[
        float | None,
        _build_option("--rate", "HZ", "Sample rate, if the file does not specify it."),
    ] = None,
    unit: Annotated[
        str | None,
        _build_option(
            "--unit",
            "UNIT",
            "Unit of the samples, such as g, m/s2, mm/s, in/s, um, mil, N, Nm, kW, A or Pa. "
            "Default: the unit in the file.",
        ),
    ] = None,
    scale: Annotated[
        float | None,
        _build_option(
            "--scale", "FACTOR", "Factor that converts samples to --unit, such as g per volt."
        ),
    ] = None,
    window: Annotated[
        int | None,
        _build_option(
            "--window",
            "SAMPLES",
            "Window length. Default: that of the model, or else long enough for 20 revolutions "
            "and for measuring velocity.",
        ),
    ] = None,
    every: Annotated[
        str | None,
        _build_option(
            "--every",
            "DURATION",
            "Read each row of a 2-D array, or each file of a directory, as one window, with this "
            "interval between windows: 10s, 1h.",
        ),
    ] = None,
    start: Annotated[
        str | None,
        _build_option(
            "--start",
            "TIME",
            "Time of the first sample: 2026-03-01T08:00:00Z. Default: the file's timestamps, or "
            "else the recording ends at the file's modification time.",
        ),
    ] = None,
    channel: Annotated[
        list[str] | None,
        _build_option(
            "--channel", "NAME", "Read only this channel, by name or number. Repeatable."
        ),
    ] = None,
    machine: Annotated[
        str | None,
        _build_option(
            "--machine",
            "NAME",
            "Machine name. All paths are then read as consecutive recordings of this machine. "
            "Default: the file name.",
        ),
    ] = None,
    sensor: Annotated[
        str | None,
        _build_option(
            "--sensor", "NAME", "Sensor name for a single channel. Default: the channel name."
        ),
    ] = None,
    rpm: Annotated[float | None, _build_option("--rpm", "RPM", "Shaft speed.")] = None,
    tacho: Annotated[
        str | None,
        _build_option(
            "--tacho", "CHANNEL", "Channel with the tachometer pulses, for order tracking."
        ),
    ] = None,
    regime: Annotated[
        str | None,
        _build_option(
            "--regime", "NAME", "Label of the operating point, or of the program and tool."
        ),
    ] = None,
    cuts: Annotated[
        bool,
        _build_option(
            "--cuts", None, "Read each file as one cut of a machine tool, named after the file."
        ),
    ] = False,
    timezone: Annotated[
        str | None,
        _build_option(
            "--timezone",
            "NAME",
            "Zone of times without an offset, such as Europe/Berlin or -05:00. "
            "Default: the zone in the file, or else UTC.",
        ),
    ] = None,
    encoding: EncodingOption = None,
    column: Annotated[
        list[str] | None,
        _build_option(
            "--column",
            "FIELD=NAME",
            "Column that contains a field, as in time=Taken or velocity_rms=VT101. "
            "FIELD= ignores the field. Repeatable.",
        ),
    ] = None,
) -> InputOptions:
    """Convert the INPUT options. ``add_input_options`` copies this signature to each command."""
    from judder.recordings import InputOptions
    from judder.recordings.units import parse_vibration_unit

    scale = 1.0 if scale is None else scale
    if unit == "mm":  # only here, because a file's column in mm is usually a position
        unit, scale = "um", 1000 * scale
    return InputOptions(
        rate=rate,
        unit=parse_vibration_unit(unit) or unit,
        scale=scale,
        window=window,
        every=None if every is None else parse_option("--every", every, parse_duration),
        start=None if start is None else parse_option("--start", start, parse_time),
        channels=tuple(channel or ()),
        machine=machine,
        sensor=sensor,
        rpm=rpm,
        tacho=tacho,
        regime=regime,
        cuts=cuts,
        timezone=timezone,
        encoding=encoding,
        columns=tuple((key.lower(), name) for key, name in parse_pairs("--column", column)),
    )


def add_input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a Typer command, so that the INPUT options supply its parameter ``options``.

    A parameter that the command declares itself replaces the INPUT option of that name.
    """
    # FORWARDREF leaves the annotation `InputOptions` unevaluated, since importing it loads numpy.
    command_parameters, input_parameters = (
        inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
        for function in (command, _parse_input_options)
    )

    input_names = [name for name in input_parameters if name not in command_parameters]

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        tune_allocation()
        options = _parse_input_options(**{name: arguments.pop(name) for name in input_names})
        command(**arguments, options=options)

    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in (
            *command_parameters.values(),
            *(input_parameters[name] for name in input_names),
        )
        if parameter.name != "options"
    ]
    # Typer derives a command's options from these two attributes.
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def parse_pairs(option: str, arguments: list[str] | None) -> list[tuple[str, str]]:
    """Split each ``KEY=VALUE`` argument of ``option``."""
    pairs = []
    for argument in arguments or ():
        key, separator, value = argument.partition("=")
        if not separator:
            raise InputError(
                f"{option} must have the form KEY=VALUE, got {argument!r}",
                "See --help for an example.",
            )
        pairs.append((key.strip(), value.strip()))
    return pairs


def parse_option[Value](name: str, text: str, parse: Callable[[str], Value]) -> Value:
    """Return ``parse(text)``, and prefix any ``InputError`` with the option's ``name``."""
    try:
        return parse(text)
    except InputError as error:
        raise InputError(f"{name}: {error.cause}", error.fix) from None
