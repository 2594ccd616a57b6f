"""`copy`."""

from typing import Annotated, Any, Literal

import typer

from loadbay.cli.options import Json, Verbose, project_of
from loadbay.cli.output import say, say_json, say_outline, say_table, tell


def _text(help: str) -> Any:
    return typer.Option(metavar="TEXT", help=help)


def copy(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="FROM", help="A file, table@connection, or a pattern in quotes.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="table@connection")],
    mode: Annotated[
        Literal["append", "replace", "merge"] | None, typer.Option(help="Needed if the table exists.")
    ] = None,
    key: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column to merge on. Repeatable.")] = None,
    reject_limit: Annotated[int, typer.Option(min=0, help="Bad rows tolerated per file.")] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is read, and how; load nothing.")] = False,
    delimiter: Annotated[str | None, _text("The character between fields.")] = None,
    encoding: Annotated[str | None, _text("Such as cp1252.")] = None,
    skip: Annotated[int | None, typer.Option(min=0, help="Lines to drop at the start.")] = None,
    skip_footer: Annotated[int | None, typer.Option(min=0, help="Lines to drop at the end.")] = None,
    header: Annotated[bool | None, typer.Option("--header/--no-header", help="The first row names columns.")] = None,
    quote: Annotated[str | None, _text("The character around fields; '' for none.")] = None,
    escape: Annotated[str | None, _text("The character that makes the next one plain.")] = None,
    line_end: Annotated[str | None, _text("What ends a row.")] = None,
    null_values: Annotated[list[str] | None, _text("Text that means NULL. Repeatable.")] = None,
    decimal: Annotated[str | None, _text("The decimal mark: . or ,")] = None,
    thousands: Annotated[str | None, _text("The thousands mark.")] = None,
    date_format: Annotated[str | None, _text("Such as %d.%m.%Y or dd.MM.yyyy.")] = None,
    sheet: Annotated[str | None, _text("The sheet of a workbook.")] = None,
    member: Annotated[str | None, _text("The file inside an archive.")] = None,
    descfile: Annotated[str | None, _text("The path of a description file.")] = None,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Copy files or tables into tables, once. No project is needed.

    The table is created if it is missing. The files are never renamed or moved.

    \b
    Examples:
      loadbay copy sales.csv sales@warehouse
      loadbay copy 'in/*.csv' stock@sqlite:///shop.db --mode merge --key sku
      loadbay copy 'public.*@erp' 'landing.*@warehouse'
    """
    given = dict(locals())
    from loadbay.cli.console import console
    from loadbay.cli.signals import interruptible
    from loadbay.control.attempts import summary
    from loadbay.definitions.files import FileFormat
    from loadbay.operations.copy import copy, preview

    environment = project_of(context).environment()
    format = {name: given[name] for name in FileFormat.model_fields if given.get(name) not in (None, [])}
    with console(verbose=verbose) as audience:
        step = audience.context("copy", environment)
        work: Any = preview if dry_run else copy
        settings = {"mode": mode, "key": key or [], "format": format, "reject_limit": reject_limit, "context": step}
        result = interruptible(lambda: work(source, target, **settings), step)
    if as_json:
        say_json(result)
    elif dry_run:
        _say_preview(result)
    else:
        say(summary(result))
    if not dry_run and result.error is not None:
        tell(result.error)
        raise typer.Exit(4 if step.canceled else 1)


def _say_preview(preview: dict[str, Any]) -> None:
    if "tables" in preview:
        rows = (
            [each["from"], each["to"], ", ".join(each.get("key", ())), len(each["columns"])]
            for each in preview["tables"]
        )
        say_table(("from", "to", "key", "columns"), rows)
        return
    say_outline({"files": preview["files"], **{key: repr(value) for key, value in preview["dialect"].items()}})
    say("")
    say_table([f"{column['name']} ({column['type']})" for column in preview["columns"]], preview["rows"], null="NULL")
