"""`verify`."""

from typing import TYPE_CHECKING, Annotated

import typer

from loadbay.cli.deliveries import LoadName
from loadbay.cli.options import Json, Workspaces, project_of
from loadbay.cli.output import say, say_json, say_table

if TYPE_CHECKING:
    from loadbay.loads.verification.verdicts import Verdict

_COLUMNS = ("table", "status", "source_rows", "target_rows", "missing", "extra", "changed")


def verify(
    context: typer.Context,
    load: LoadName,
    repair: Annotated[bool, typer.Option("--repair", help="Mend the rows that differ.")] = False,
    select: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these tables or steps.")] = None,
    workspace: Workspaces = None,
    as_json: Json = False,
) -> None:
    """Compare a replicate or distribute load's tables with their source. Exits with 1 if they differ.

    \b
    Examples:
      loadbay verify erp_copy
      loadbay verify erp_copy --select orders --repair
      loadbay verify tenants --workspace acme
    """
    from loadbay.operations.verify import verify

    found = verify(project_of(context), load, repair=repair, select=select or (), workspaces=workspace or ())
    if as_json:
        say_json(found)
    else:
        heads = [name.replace("_", " ") for name in _COLUMNS]
        say_table(heads, ([getattr(table, name) for name in _COLUMNS] for table in found.tables))
        for table in found.tables:
            _say_details(table)
    if not found.equal:
        raise typer.Exit(1)


def _say_details(table: "Verdict") -> None:
    if table.message:
        say(f"\n{table.table}: {table.message}")
    if shown := table.differences:
        count = table.missing + table.extra + table.changed
        say(f"\n{table.table}, {len(shown):,} of {count:,} shown:" if count > len(shown) else f"\n{table.table}:")
        say_table(("", *shown[0].key), ((each.fault, *each.key.values()) for each in shown), null="NULL")
