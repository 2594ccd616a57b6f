"""`datasets`."""

from typing import Annotated

import typer

from loadbay.cli.deliveries import LoadName
from loadbay.cli.options import Json, Workspaces, project_of
from loadbay.cli.output import say, say_json, say_table, tell


def datasets(
    context: typer.Context,
    load: LoadName,
    workspace: Workspaces = None,
    offset: Annotated[int, typer.Option(min=0, metavar="N", help="Skip this many workspaces.")] = 0,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="List this many workspaces at most.")] = None,
    as_json: Json = False,
) -> None:
    """List each workspace's datasets, with their LSLTS and custom upload state.

    \b
    Examples:
      loadbay datasets tenants
      loadbay datasets tenants --workspace acme --json
    """
    from loadbay.operations.workspaces import datasets

    found = datasets(project_of(context), load, workspaces=workspace or (), offset=offset, limit=limit)
    errors = {state.workspace: state.error for state in found.datasets if state.error}
    if as_json:
        say_json(found)
    else:
        rows = (
            (
                each.workspace,
                each.dataset,
                "?" if each.error else "yes" if each.is_loaded else "no",
                each.lslts,
                each.custom_upload_state,
            )
            for each in found.datasets
        )
        say_table(("workspace", "dataset", "loaded", "LSLTS", "custom upload state"), rows)
        if found.next_offset:
            say(f"There are {found.workspaces:,} workspaces. For the next ones: --offset {found.next_offset}")
        for id, error in errors.items():
            tell(f"{id}: {error}")
    if errors:
        raise typer.Exit(1)
