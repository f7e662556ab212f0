"""The ``judder`` command: loads the subcommand, and prints a ``JudderError`` as a message."""

import atexit
import gc
import io
import sys
from collections import Counter
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from judder import __version__
from judder.errors import InputError, JudderError

# Each name is a module of this package that defines a Typer named ``app``. The modules import
# numerical libraries and clients only inside their commands, so that --help starts quickly.
COMMAND_NAMES = (
    *("demo", "inspect", "analyze", "compare", "monitor", "train"),  # recordings
    *("setup", "publish", "bridge", "worker", "notify", "backfill"),  # streaming
    *("status", "alarms", "event", "export", "rejected", "models", "plant"),  # operations
    *("serve", "users", "report"),  # console
    *("backup", "restore"),
)
# The commands whose dependencies the distribution judder-gateway installs.
_GATEWAY_COMMAND_NAMES = ("bridge",)


class _StrictGroup(TyperGroup):
    """Rejects a repeated option that takes one value, of which the parser would use the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        _reject_repeated_options(command, arguments)
        return name, command, arguments


def _reject_repeated_options(command: Any, arguments: list[str]) -> None:
    """Check the ``arguments`` of ``command``, and those of the subcommand that they select."""
    # Any other mistake is left to the command's own parsing, which also prints its usage.
    context = typer.Context(command, resilient_parsing=True)
    _, remaining, parameters = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(parameters).items():
        if count > 1 and not option.multiple and (option.secondary_opts or not option.is_flag):
            raise InputError(
                f"{' / '.join([*option.opts, *option.secondary_opts])} is given {count} times, "
                "but takes one value",
                "Give it once, or run the command once for each value.",
            )
    if isinstance(command, TyperGroup) and remaining and remaining[0] in command.commands:
        _reject_repeated_options(command.commands[remaining[0]], remaining[1:])


def build_app(command_names: Iterable[str] = COMMAND_NAMES) -> typer.Typer:
    """Build the ``judder`` application, importing only the modules of ``command_names``."""
    app = typer.Typer(
        cls=_StrictGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )

    @app.callback()
    def judder(
        version: Annotated[
            bool,
            typer.Option(
                "--version", callback=_print_version, is_eager=True, help="Print the version."
            ),
        ] = False,
    ) -> None:
        """Vibration monitoring for whole plants.

        Example: judder demo
        """

    for name in command_names:
        app.add_typer(import_module(f"judder.cli.{name}").app)
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"judder {__version__}")
        raise typer.Exit


def _select_commands(first_argument: str | None) -> tuple[str, ...]:
    """Return the command that ``first_argument`` names, or else all installed commands."""
    installed = COMMAND_NAMES if find_spec("judder_models") else _GATEWAY_COMMAND_NAMES
    if first_argument is None or first_argument not in COMMAND_NAMES:
        return installed
    if first_argument not in installed:
        raise InputError(
            f"`judder {first_argument}` requires the judder distribution, but only judder-gateway "
            "is installed",
            "In a clone of Judder, run: pip uninstall judder-gateway && pip install .",
        )
    return (first_argument,)


def main() -> None:
    """Run the command in ``sys.argv``."""
    # Skips the final garbage collection of numba's objects, a quarter of a short command's time.
    atexit.register(gc.freeze)
    # The terminal's encoding may lack a character of a machine's name.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        build_app(_select_commands(sys.argv[1] if sys.argv[1:] else None))(prog_name="judder")
    except JudderError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
