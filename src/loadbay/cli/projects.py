"""`init`, `check` and `schema`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from loadbay.cli.options import Json, project_of
from loadbay.cli.output import say, say_json, tell


def init(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="It is created if need be.")] = Path(),
    example: Annotated[str | None, typer.Option(metavar="NAME", help="A project with data: shop or star.")] = None,
    as_json: Json = False,
) -> None:
    """Write a starter project. Nothing is overwritten.

    \b
    Examples:
      loadbay init
      loadbay init shop --example shop
    """
    from loadbay.operations.init import init

    folder = context.obj / folder
    written = init(folder, example)
    if as_json:
        say_json({"folder": folder.resolve(), "files": written})
        return
    for name in written:
        say(f"Wrote {folder / name}")
    command = "loadbay run" if folder == Path() else f"loadbay -C {shlex.quote(str(folder))} run"
    say(f"\nNext: {command}" if example else f"\nNext, put a CSV file into {folder / 'inbox'} and type: {command}")


def check(
    context: typer.Context,
    offline: Annotated[bool, typer.Option("--offline", help="Connect to nothing.")] = False,
    alerts: Annotated[bool, typer.Option("--alerts", help="Send a test to each alert destination.")] = False,
    as_json: Json = False,
) -> None:
    """Find what would make loads fail, moving nothing.

    \b
    Example:
      loadbay check --offline
    """
    from loadbay.operations.check import check

    report = check(project_of(context), offline=offline, alerts=alerts)
    if as_json:
        say_json(report)
    elif report.ok:
        say(f"No problems in {len(report.loads)} load{'' if len(report.loads) == 1 else 's'}.")
        if alerts:
            say("A test was sent to each alert destination.")
    else:
        for problem in report.problems:
            tell(problem.message if problem.load is None else f"{problem.load}: {problem.message}")
    if not report.ok:
        raise typer.Exit(2 if any(problem.of == "definition" for problem in report.problems) else 1)


def schema(as_json: Json = False) -> None:
    """Print the JSON Schema of loadbay.yaml.

    \b
    Example:
      loadbay schema > loadbay.schema.json
    """
    from loadbay.operations.schema import schema

    say_json(schema())
