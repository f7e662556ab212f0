"""The help and the option parsing of every command."""

import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
import typer
from typer.core import TyperOption

from judder.cli.main import build_app
from judder.errors import InputError


def walk_commands(command=None, path=()):
    """Yield the command and all its subcommands, each with the tuple of names that selects it."""
    command = command or typer.main.get_command(build_app())
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from walk_commands(subcommand, (*path, name))


COMMANDS = dict(walk_commands())


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_has_an_example_whose_options_exist(path):
    examples = re.findall(r"Example: .*?judder (.*)", COMMANDS[path].help)
    assert examples
    for example in examples:
        arguments = shlex.split(example)
        assert tuple(arguments[: len(path)]) == path
        command = COMMANDS.get(tuple(arguments[:2])) or COMMANDS[arguments[0],]
        option_names = {
            name
            for parameter in command.params
            for name in parameter.opts + parameter.secondary_opts
        }
        assert {argument for argument in arguments if argument.startswith("--")} <= option_names


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_repeated_option_with_one_value_is_rejected(path):
    command = COMMANDS[()]
    for option in COMMANDS[path].params:
        if isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
            name = option.opts[0]
            with pytest.raises(InputError, match=f"{name} is given 2 times"):
                command.main([*path, name, "1", f"{name}=2"], standalone_mode=False)


def test_repeated_list_option_and_flag_are_accepted(judder, tmp_path):
    np.save(tmp_path / "pump.npy", np.random.default_rng(0).standard_normal((4096, 3)))
    options = ["--channel", "1", "--channel", "3", "--json", "--json"]
    output = judder("analyze", "pump.npy", "--rate", 10_000, *options).stdout
    assert len(json.loads(output)["machines"][0]["sensors"]) == 2


def test_help_loads_no_numerics_and_no_client():
    code = (
        "import sys; from judder.cli.main import build_app; build_app();"
        "print({'numpy', 'numba', 'faust', 'kafka', 'influxdb_client'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
