"""`drop`."""

import sys
from typing import Annotated

import typer

from loadbay.cli.options import Json, Workspaces, project_of
from loadbay.cli.output import say, say_json, tell
from loadbay.core.errors import CanceledError, DefinitionError


def drop(
    context: typer.Context,
    load: Annotated[str, typer.Argument(help="The load's name.")],
    workspace: Workspaces = None,
    data: Annotated[bool, typer.Option("--data", help="Drop its tables too.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Only unlist a slot whose server is gone.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Retire a load or workspace: remove its positions, its ledger and its slot, and on request drop its tables.

    \b
    Examples:
      loadbay drop erp_copy --data
      loadbay drop tenants --workspace acme --data
    """
    from loadbay.operations.drop import drop

    def confirm(question: str) -> None:
        if not sys.stdin.isatty():
            raise DefinitionError(f"{question} Add --yes to do so.")
        tell(question)
        if not typer.confirm("Go on?", err=True):
            raise CanceledError("Nothing was dropped.")

    asking = None if yes else confirm
    dropped = drop(project_of(context), load, data=data, workspaces=workspace or (), forget=forget, confirm=asking)
    say_json(dropped) if as_json else say(dropped.message)
