"""`run`, `serve` and `sql`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from loadbay.cli.monitoring import say_execution
from loadbay.cli.options import Json, Verbose, project_of
from loadbay.cli.output import as_data, say, say_json, say_outline, say_table, tell


def run(
    context: typer.Context,
    plan: Annotated[str | None, typer.Argument(help="A load's name. Without one, every load runs.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    threads: Annotated[int | None, typer.Option(min=1, help="Steps that run at once.  [default: 4]")] = None,
    full: Annotated[bool, typer.Option("--full", help="Load everything again. Needs a name.")] = False,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Run loads once, to their end.

    \b
    Examples:
      loadbay run
      loadbay run sales --dry-run
    """
    from loadbay.cli.console import console
    from loadbay.cli.signals import cancel_on_signal

    if dry_run:
        _dry_run(context, plan, full, as_json)
        return
    cancel = cancel_on_signal()
    from loadbay.operations.run import run

    with console(verbose=verbose) as audience:
        execution = run(project_of(context), plan, full=full, threads=threads, audience=audience, cancel=cancel)
    # The errors have just been logged.
    say_execution(execution, as_json, errors=False)
    raise typer.Exit({"OK": 0, "CANCELED": 4}.get(execution.status, 1))


def _dry_run(context: typer.Context, plan: str | None, full: bool, as_json: bool) -> None:
    from loadbay.operations.run import dry_run

    explained = dry_run(project_of(context), plan, full=full)
    if as_json:
        say_json(explained)
    else:
        for step in explained["steps"]:
            say(step["name"])
            say_outline({key: value for key, value in step.items() if key not in ("name", "load")}, indent="  ")
    if any(step.get("error") for step in explained["steps"]):
        raise typer.Exit(1)


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    verbose: Verbose = False,
) -> None:
    """Run loads on their schedules, and answer GET /health.

    Ctrl-C or SIGTERM lets running loads finish. A second one cancels them.

    \b
    Example:
      loadbay -C shop serve --port 9000
    """
    from loadbay.cli.console import console
    from loadbay.cli.signals import on_signal
    from loadbay.operations.serve import Service

    with console(verbose=verbose, bars=False) as audience:
        service = Service(project_of(context), audience)
        on_signal(service.stop, times=2)
        from loadbay.scheduler.warm_up import warm_up
        from loadbay.server.app import create_app
        from loadbay.server.listener import listening

        warm_up()
        with listening(create_app(service), host, port) as address:
            audience.log("server", "info", f"Listening on {address}")
            service.run()


def sql(
    context: typer.Context,
    statement: Annotated[str, typer.Argument(help="The statement, or - to read it from standard input.")],
    on: Annotated[str, typer.Option(metavar="CONNECTION", help="A connection's name or URL.")] = "warehouse",
    as_json: Json = False,
) -> None:
    """Run a statement on a connection, or manage scheduled loads.

    \b
    Examples:
      loadbay sql "select count(*) from sales"
      loadbay sql "SHOW SCHEDULED LOADS"
    """
    from loadbay.cli.console import console
    from loadbay.cli.signals import interruptible
    from loadbay.operations.sql import sql

    project, text = project_of(context), sys.stdin.read() if statement == "-" else statement
    with console(verbose=False, bars=False) as audience:
        step = audience.context("sql", project.environment())
        result = interruptible(lambda: sql(project, text, on, step), step)
    if not result.columns:
        say_json({"message": result.message}) if as_json else say(result.message or "")
        return
    if as_json:
        names = _distinct(result.columns)
        say_json([dict(zip(names, row, strict=True)) for row in as_data(result.rows)])
    else:
        say_table(result.columns, as_data(result.rows), null="NULL")
    if result.message:
        tell(result.message)


def _distinct(columns: Sequence[str]) -> list[str]:
    """A JSON object cannot hold a name twice, and a query's result can."""
    names: list[str] = []
    for column in columns:
        name, number = column, 1
        while name in names or (name != column and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names
