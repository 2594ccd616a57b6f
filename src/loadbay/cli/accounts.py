"""`user` and `token`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loadbay.cli.options import Json, project_of
from loadbay.cli.output import local_time, say, say_json, say_table, tell
from loadbay.core.plain import Data, plain

if TYPE_CHECKING:
    from loadbay.catalog.accounts import AccountKind

Name = Annotated[str, typer.Argument(metavar="NAME")]
Role = Annotated[str, typer.Option("--role", metavar="ROLE", help="viewer, operator or administrator.")]

users = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
tokens = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@users.callback()
def _user() -> None:
    """Say who may sign in to the web console.

    \b
    Examples:
      loadbay user add night-shift --role operator
      loadbay user link
    """


@tokens.callback()
def _token() -> None:
    """Say which programs may call the HTTP APIs.

    \b
    Examples:
      loadbay token add prometheus --role viewer
      loadbay token remove prometheus
    """


@users.command("add")
def add_user(context: typer.Context, name: Name, role: Role = "viewer", as_json: Json = False) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from loadbay.operations.accounts import add_user

    project = project_of(context)
    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    account = add_user(project, name, role, password)
    say_json(account) if as_json else say(f"Added {account.name} with the role {account.role}.")


@tokens.command("add")
def add_token(context: typer.Context, name: Name, role: Role = "viewer", as_json: Json = False) -> None:
    """Make a token, and print it this once."""
    from loadbay.operations.accounts import add_token

    account, token = add_token(project_of(context), name, role)
    tell(f"Added {account.name} with the role {account.role}. Keep the token: it cannot be shown again.")
    say_json({**plain(account), "token": Data(token)}) if as_json else say(Data(token))


@users.command("list")
def list_users(context: typer.Context, as_json: Json = False) -> None:
    """List the users, apart from the built-in admin."""
    _list(context, "user", as_json)


@tokens.command("list")
def list_tokens(context: typer.Context, as_json: Json = False) -> None:
    """List the tokens, apart from LOADBAY_TOKEN."""
    _list(context, "token", as_json)


@users.command("remove")
def remove_user(context: typer.Context, name: Name) -> None:
    """Remove a user, who is signed out at once."""
    _remove(context, name, "user")


@tokens.command("remove")
def remove_token(context: typer.Context, name: Name) -> None:
    """Revoke a token at once."""
    _remove(context, name, "token")


@users.command()
def link(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="[NAME]")] = "admin",
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="In place of the server's own.")] = None,
    as_json: Json = False,
) -> None:
    """Print a link that signs in once, without a password."""
    from loadbay.operations.links import VALIDITY, sign_in_link

    made = Data(sign_in_link(project_of(context), name, url))
    say_json({"link": made}) if as_json else say(made)
    tell(VALIDITY)


@users.command("sign-out")
def sign_out(context: typer.Context, name: Name) -> None:
    """End all of a user's sessions and links."""
    from loadbay.operations.accounts import sign_out

    sign_out(project_of(context), name)
    tell(f"{name} is signed out everywhere.")


def _list(context: typer.Context, kind: "AccountKind", as_json: bool) -> None:
    from loadbay.operations.accounts import accounts

    found = accounts(project_of(context), kind)
    rows = ((each.name, each.role, local_time(each.created_time)) for each in found)
    say_json(found) if as_json else say_table(("name", "role", "added"), rows)


def _remove(context: typer.Context, name: str, kind: "AccountKind") -> None:
    from loadbay.operations.accounts import remove

    remove(project_of(context), name, kind)
    tell(f"Removed the {kind} {name}.")
