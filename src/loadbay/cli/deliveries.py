"""`files`, `rejects` and `undo`."""

from pathlib import Path
from typing import Annotated

import typer

from loadbay.cli.options import Json, project_of
from loadbay.cli.output import say, say_csv, say_json, say_json_list, say_table

LoadName = Annotated[str, typer.Argument(help="The load's name.")]


def files(context: typer.Context, load: LoadName, as_json: Json = False) -> None:
    """List the files in a load's ledger.

    \b
    Example:
      loadbay files sales
    """
    from loadbay.operations.files import ledger

    entries = ledger(*project_of(context).files_load(load))
    columns = ("file", "outcome", "rows", "rejected", "size", "time", "error")
    say_json(entries) if as_json else say_table(columns, ([entry[key] for key in columns] for entry in entries))


def rejects(
    context: typer.Context,
    load: LoadName,
    file: Annotated[str | None, typer.Option(metavar="NAME", help="Only those of the file with this name.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, help="Only the newest so many.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print them as CSV that is safe in a spreadsheet.")] = False,
    rows: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the rows there, to be fixed and delivered again.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List a load's rejected rows, with file, line, text and reason.

    \b
    Examples:
      loadbay rejects sales --file monday.csv --csv
      loadbay rejects sales --rows fixes
    """
    from loadbay.operations.rejects import defused, export_rows, rejects

    if (as_csv and (as_json or rows)) or (rows and limit):
        raise typer.BadParameter("--csv goes with neither --json nor --rows, and --rows takes no --limit.")
    if rows:
        done = export_rows(project_of(context), load, rows, file)
        table = ((each.path, each.rows, each.file, each.note) for each in done)
        say_json(done) if as_json else say_table(("written", "rows", "deliver as", "note"), table)
        return
    found = rejects(project_of(context), load, limit, file)
    columns = ("execution", "file", "line", "column", "reason", "text")
    values = ([getattr(reject, name) for name in columns] for reject in found)
    if as_json:
        say_json_list(found)
    elif as_csv:
        say_csv(columns, ([defused(cell) if isinstance(cell, str) else cell for cell in row] for row in values))
    else:
        say_table(columns, values)


def undo(
    context: typer.Context,
    load: LoadName,
    file: Annotated[str, typer.Option(metavar="NAME", help="The name that it was delivered under.")],
    as_json: Json = False,
) -> None:
    """Remove the rows of a file's latest delivery. Needs lineage.

    \b
    Example:
      loadbay undo sales --file monday.csv
    """
    from loadbay.operations.undo import undo

    undone = undo(project_of(context), load, file)
    say_json(undone) if as_json else say(undone.message)
