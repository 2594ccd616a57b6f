"""`run`, `resume`, `stop` and `sql`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loadbay.cli.monitoring import say_execution
from loadbay.cli.options import Json, LogFormat, Verbose, Workspaces, project_of
from loadbay.cli.output import as_data, say, say_json, say_outline, say_table, tell
from loadbay.core.errors import DefinitionError

if TYPE_CHECKING:
    from loadbay.catalog.executions import Execution

Threads = Annotated[int | None, typer.Option(min=1, help="Steps that run at once.  [default: the plan's, or 4]")]
PlanOrId = Annotated[
    str | None, typer.Argument(metavar="[PLAN|ID]", help="A plan or an execution. Without one, the run of every load.")
]


def run(
    context: typer.Context,
    plan: Annotated[str | None, typer.Argument(help="A plan's or load's name. Without one, every load runs.")] = None,
    select: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these steps or loads.")] = None,
    workspace: Workspaces = None,
    param: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A parameter; repeat it for more.")] = None,
    effective_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="The moment that the data stands for.  [default: now]")
    ] = None,
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="Why it is run, for the record.")] = None,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="Its id in another system.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="If the plan is active, run after that has ended.")] = False,
    queue: Annotated[bool, typer.Option("--queue", help="Leave the run to `serve`, and return at once.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="With --queue: apply the schedule's retry.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    threads: Threads = None,
    full: Annotated[bool, typer.Option("--full", help="Load everything again. Needs a name.")] = False,
    start: Annotated[str | None, typer.Option("--from", metavar="T", help="Load again from this cursor value.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="T", help="Load again up to this cursor value.")] = None,
    log_format: LogFormat = "text",
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Run a plan once, to its end.

    \b
    Examples:
      loadbay run
      loadbay run sales --dry-run
      loadbay run tenants --workspace acme --full
      loadbay run nightly --select "models.*" --param region=EU --effective-time 2026-04-01
    """
    from loadbay.cli.console import console
    from loadbay.cli.signals import cancel_on_signal

    asked: dict[str, Any] = {"full": full, "threads": threads, "select": select or (), "params": _params(param or [])}
    asked |= {"effective_time": effective_time, "description": description, "reference": reference, "wait": wait}
    asked |= {"start": start, "end": end, "workspace": workspace or ()}
    if dry_run:
        _dry_run(context, plan, asked, as_json)
        return
    if queue:
        _queue(context, plan, asked | {"retry": retry}, as_json)
        return
    if retry:
        raise DefinitionError("Only `serve` retries, so --retry needs --queue.")
    cancel = cancel_on_signal()
    from loadbay.operations.run import run

    with console(verbose=verbose, log_format=log_format) as audience:
        execution = run(project_of(context), plan, audience=audience, cancel=cancel, **asked)
    _conclude(execution, as_json)


def resume(
    context: typer.Context,
    plan: PlanOrId = None,
    threads: Threads = None,
    log_format: LogFormat = "text",
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Run the steps that did not succeed, as a new execution.

    \b
    Examples:
      loadbay resume nightly
      loadbay resume 7
    """
    from loadbay.cli.console import console
    from loadbay.cli.signals import cancel_on_signal

    cancel = cancel_on_signal()
    from loadbay.operations.run import resume

    with console(verbose=verbose, log_format=log_format) as audience:
        execution = resume(project_of(context), plan, threads=threads, audience=audience, cancel=cancel)
    _conclude(execution, as_json)


def stop(context: typer.Context, plan: PlanOrId = None, as_json: Json = False) -> None:
    """Cancel the active execution, and wait for its end.

    \b
    Example:
      loadbay stop nightly
    """
    from loadbay.operations.stop import stop

    execution = stop(project_of(context), plan)
    if as_json:
        say_json(execution)
    elif execution.end_time is None:
        steps = ", ".join(step.name for step in execution.steps if step.status == "RUNNING")
        say(f"Execution {execution.id} is canceled and starts nothing more, but these have not stopped yet: {steps}.")
    else:
        say(f"Execution {execution.id} has ended: {execution.status}. {execution.error or ''}".rstrip())
    raise typer.Exit(0 if execution.end_time else 1)


def _params(pairs: list[str]) -> dict[str, str]:
    if any("=" not in pair or pair.startswith("=") for pair in pairs):
        raise DefinitionError("Write each --param as NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


def _conclude(execution: "Execution", as_json: bool) -> None:
    # The errors have just been logged.
    say_execution(execution, as_json, errors=False)
    if not as_json and any(step.status != "OK" for step in execution.steps):
        say(f"To run what did not succeed: loadbay resume {execution.id}")
    raise typer.Exit({"OK": 0, "CANCELED": 4}.get(execution.status, 1))


def _queue(context: typer.Context, plan: str | None, asked: dict[str, Any], as_json: bool) -> None:
    from loadbay.operations.run import queue

    execution = queue(project_of(context), plan, **asked)
    say_json(execution) if as_json else say(f"Execution {execution.id} is in the queue, for `loadbay serve` to run.")


def _dry_run(context: typer.Context, plan: str | None, asked: dict[str, Any], as_json: bool) -> None:
    from loadbay.operations.run import dry_run

    explained = dry_run(project_of(context), plan, **asked)
    if as_json:
        say_json(explained)
    else:
        for step in explained["steps"]:
            say(step["name"])
            say_outline({key: value for key, value in step.items() if key not in ("name", "load")}, indent="  ")
    if any(step.get("error") for step in explained["steps"]):
        raise typer.Exit(1)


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
