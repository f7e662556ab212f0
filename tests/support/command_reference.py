"""`python -m tests.support.command_reference` generates docs/reference/commands.md."""

from collections.abc import Iterator
from pathlib import Path

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption
from typer.main import get_command

from judder.cli.main import build_app

PAGE_PATH = Path(__file__).parents[2] / "docs" / "reference" / "commands.md"
INTRODUCTION = """\
# Commands and options

This page is generated from the commands' help. `judder COMMAND --help` also shows an example, and
`judder --version` prints the version. `INPUT` stands for the [input options](#input-options), and
`--json` prints [the output](command-output.md) as JSON."""

type Parameter = TyperArgument | TyperOption


def list_commands(group: TyperGroup, path: str = "judder") -> Iterator[tuple[str, TyperCommand]]:
    """Yield the full name and the definition of each command under `group`."""
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from list_commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def format_syntax(parameter: Parameter) -> str:
    """Format `parameter` as it is typed, such as `--rate HZ` or `PATH...`."""
    placeholder = (parameter.metavar or parameter.name.upper()).strip("[].")
    if isinstance(parameter, TyperArgument):
        syntax = placeholder + "..." * (parameter.nargs == -1)
        return syntax if parameter.required else f"[{syntax}]"
    names = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {placeholder}"


def format_list_item(parameter: Parameter) -> str:
    """Format the syntax, the help and the default value of `parameter` as a list item."""
    item = f"- `{format_syntax(parameter)}`: {parameter.help}"
    if parameter.default not in (None, "") and not isinstance(parameter.default, bool):
        item += f" Default: {parameter.default}."
    return item


def is_input_option(parameter: Parameter) -> bool:
    return parameter.rich_help_panel == "Input"


def format_command(name: str, command: TyperCommand) -> str:
    """Format the section of one command: its usage, its description and its parameters."""
    parameters = [parameter for parameter in command.params if not is_input_option(parameter)]
    described = [parameter for parameter in parameters if parameter.opts != ["--json"]]
    usage = [name] + [
        format_syntax(parameter)
        for parameter in parameters
        if parameter.required or isinstance(parameter, TyperArgument)
    ]
    usage += ["[INPUT]"] * (len(parameters) < len(command.params))
    usage += ["[--json]"] * (len(described) < len(parameters))
    paragraphs = [text for text in command.help.split("\n\n") if not text.startswith("Example:")]
    description = " ".join(" ".join(paragraphs).split())
    items = "\n".join(map(format_list_item, described))
    return f"### `{' '.join(usage)}`\n\n{description}\n\n{items}".rstrip()


def generate_page() -> str:
    """Return the Markdown text of the page."""
    commands = dict(list_commands(get_command(build_app())))
    input_options = filter(is_input_option, commands["judder monitor"].params)
    sections = [
        INTRODUCTION,
        "## Input options",
        "\n".join(map(format_list_item, input_options)),
        "## Commands",
        *(format_command(name, command) for name, command in commands.items()),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(generate_page(), encoding="utf-8")
