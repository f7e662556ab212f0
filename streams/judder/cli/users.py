"""`judder users`: manage the console's logins and tokens."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.listing import print_remark, print_table, sanitize_text, truncate_to_seconds
from judder.text import format_count

if TYPE_CHECKING:
    from judder.console.security.users import UsersFile

app = typer.Typer()
users_app = typer.Typer(no_args_is_help=True)
app.add_typer(
    users_app,
    name="users",
    help="Manage the console's logins and tokens, stored in JUDDER_USERS_FILE.\n\n"
    "Example: judder users add planner-1 --role planner",
)


class RoleChoice(StrEnum):
    """The values of `--role`. Importing `security.users.Role` would slow down every command."""

    VIEWER = "viewer"
    PLANNER = "planner"
    ENGINEER = "engineer"
    GATEWAY = "gateway"


NameArgument = Annotated[
    str, typer.Argument(help="Name of the user or program. It is recorded with their actions.")
]
RoleOption = Annotated[
    RoleChoice,
    typer.Option(
        help="A viewer has read access, a planner can also send events, an engineer can also "
        "change the plant's settings, and a gateway can only send records."
    ),
]


@users_app.command("add")
def add_login(name: NameArgument, role: RoleOption) -> None:
    """Add a login. The password is read from a prompt or stdin, and generated if that is empty.

    Example: judder users add planner-1 --role planner
    """
    users_file = _open_users_file()
    password, is_generated = _read_new_password(name)
    users_file.add_login(name, role.value, password)
    print_remark(f"Added {name} with the role {role} to {users_file.path}.")
    if is_generated:
        print(f"Password: {password}")


@users_app.command("password")
def set_password(name: NameArgument) -> None:
    """Set a login's password, which ends its sessions.

    Example: judder users password planner-1
    """
    password, is_generated = _read_new_password(name)
    _open_users_file().set_password(name, password)
    print_remark(f"Changed the password of {name}.")
    if is_generated:
        print(f"Password: {password}")


@users_app.command("token")
def create_token(
    name: NameArgument,
    role: RoleOption,
    machine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Assign this machine to a gateway token, which then sends for no others. "
            "Repeatable. Default: a sensor belongs to the name that first sends for it.",
        ),
    ] = None,
) -> None:
    """Create and print a bearer token for a program. It cannot be shown again.

    Example: judder users token gateway-1 --role gateway
    """
    print(_open_users_file().add_token(name, role.value, machine or ()))


@users_app.command("revoke")
def revoke_tokens(name: NameArgument) -> None:
    """Revoke all tokens of a name immediately. Its login remains valid.

    Example: judder users revoke gateway-1
    """
    token_count = _open_users_file().remove_credentials(name, only_tokens=True)
    print(sanitize_text(f"Revoked {format_count(token_count, 'token')} of {name}."))


@users_app.command("remove")
def remove_user(name: NameArgument) -> None:
    """Remove the login, sessions and tokens of a name immediately.

    Example: judder users remove planner-1
    """
    _open_users_file().remove_credentials(name)
    print(sanitize_text(f"Removed {name}."))


@users_app.command("list")
def list_users() -> None:
    """List the logins and tokens.

    Example: judder users list
    """
    from judder.records.times import format_time

    users_file = _open_users_file()
    users = users_file.read()
    rows = [
        [
            entry.name,
            kind,
            entry.role,
            truncate_to_seconds(format_time(entry.created)),
            ", ".join(entry.machines),
        ]
        for kind, credentials in (("login", users.logins), ("token", users.tokens))
        for entry in credentials
    ]
    if rows:
        print_table(["name", "kind", "role", "since", "machines"], rows)
    else:
        print_remark(f"{users_file.path} has no logins or tokens.")


def _open_users_file() -> UsersFile:
    from judder.console.security.users import UsersFile
    from judder.settings import Settings

    return UsersFile(Settings.from_environment().users_file)


def _read_new_password(name: str) -> tuple[str, bool]:
    """Return a password from a prompt or stdin, and whether empty input caused a generated one."""
    from judder.console.security.users import generate_password

    if sys.stdin.isatty():
        prompt = sanitize_text(f"Password for {name} (empty to generate one)")
        password = typer.prompt(
            prompt, default="", show_default=False, hide_input=True, confirmation_prompt=True
        )
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    return password or generate_password(), not password
