"""`status`, `history`, `show` and `logs`."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loadbay.cli.options import Json, Verbose, project_of
from loadbay.cli.output import local_time, say, say_json, say_outline, say_table

if TYPE_CHECKING:
    from loadbay.catalog.executions import Execution
    from loadbay.catalog.steps import Step
    from loadbay.operations.status import Status

_COUNTED = ("inserted", "updated", "deleted", "rejected", "warned")

IdOrPlan = Annotated[str, typer.Argument(metavar="ID|PLAN", help="An execution's id, or a name for its newest one.")]


def status(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if anything is failed, late or dead.")] = False,
    as_json: Json = False,
) -> None:
    """Show how each load and the scheduler are doing.

    \b
    Example:
      loadbay status --check || echo "Something has failed."
    """
    from loadbay.operations.status import status

    found = status(project_of(context))
    if as_json:
        say_json(found)
    else:
        say_table(
            ("load", "schedule", "status", "last run", "inserted", "last check", "next check"),
            (
                (
                    *(load.name, load.schedule),
                    ("RUNNING" if load.running else load.status or "not run yet") + ", LATE" * load.late,
                    *(local_time(load.last_run), load.rows_inserted),
                    *(local_time(load.last_check), local_time(load.next_check)),
                )
                for load in found.loads
            ),
        )
        _say_logs(found)
        for load in found.loads:
            if load.error:
                say(f"\n{load.name}: {load.error}")
        for reason in found.undelivered:
            say(f"\n{reason} Its alerts wait.")
        if found.problem:
            say(f"\n{found.problem}\nThe loads above are those of the last good definitions.")
        if found.scheduler.running:
            say(f"\nThe scheduler is running as {found.scheduler.process}.")
        elif found.scheduler.dead:
            last = local_time(found.scheduler.heartbeat_time)
            say(f"\nThe scheduler, {found.scheduler.process}, is dead: silent since {last}. Start `loadbay serve`.")
        else:
            say("\nNo scheduler is running. `loadbay serve` starts one.")
    if check and not found.ok:
        raise typer.Exit(1)


def _say_logs(found: "Status") -> None:
    from loadbay.definitions.expectations import write_size

    def size(retained: int | None) -> str | None:
        return None if retained is None else write_size(retained)

    if following := [load for load in found.loads if load.lag_seconds is not None]:
        say("")
        rows = ((load.name, f"{load.lag_seconds:,.1f} s", size(load.retained_bytes), load.slot) for load in following)
        say_table(("load", "lag", "retained log", "holds"), rows)
    for load in following:
        if load.log_problem:
            say(f"\n{load.name}: Its source could not be asked, so these are the last figures. {load.log_problem}")
    for each in found.abandoned_slots:
        kept = size(each.retained_bytes) or "an unknown amount"
        say(
            f"\n{each.load}: No load reads {each.slot} on {each.connection} any more, and it retains {kept} of log. "
            f"To remove it: loadbay drop {each.drop}"
        )
        if each.log_problem:
            say(f"Its source could not be asked. {each.log_problem}")


def history(
    context: typer.Context,
    plan: Annotated[str | None, typer.Argument(help="Only the executions of this plan or load.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to show.")] = 50,
    as_json: Json = False,
) -> None:
    """List executions, newest first.

    \b
    Example:
      loadbay history sales --limit 5
    """
    from loadbay.operations.history import history

    executions = history(project_of(context), plan, limit)
    if as_json:
        say_json([{key: value for key, value in vars(each).items() if key != "steps"} for each in executions])
    else:
        say_table(
            ("id", "plan", "status", "trigger", "started", "took"),
            (
                (e.id, e.plan, e.status, e.trigger, local_time(e.start_time), _took(e.start_time, e.end_time))
                for e in executions
            ),
        )


def show(context: typer.Context, execution: IdOrPlan, as_json: Json = False) -> None:
    """Show an execution with its steps.

    \b
    Examples:
      loadbay show 7
      loadbay show sales --json
    """
    from loadbay.operations.history import show

    say_execution(show(project_of(context), execution), as_json, errors=True)


def logs(
    context: typer.Context,
    execution: IdOrPlan,
    step: Annotated[str | None, typer.Option(metavar="NAME", help="Only this step's or load's lines.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the execution ends.")] = False,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Print an execution's log.

    \b
    Example:
      loadbay logs 7 --step sales --follow
    """
    from loadbay.cli.console import log_line
    from loadbay.operations.logs import logs

    lines = logs(project_of(context), execution, step, follow=follow, debug=verbose)
    if as_json and not follow:
        say_json(list(lines))
        return
    for line in lines:
        say_json(line, indent=None) if as_json else say(log_line(line.time, line.step, line.level, line.message))


def say_execution(execution: "Execution", as_json: bool, *, errors: bool) -> None:
    if as_json:
        say_json(execution)
        return
    steps = execution.steps
    columns: dict[str, list[Any]] = {
        "step": [step.name for step in steps],
        "status": [step.status for step in steps],
        "took": [_took(step.start_time, step.end_time) for step in steps],
        **{what: [getattr(step, f"rows_{what}") for step in steps] for what in _COUNTED},
        "blocked by": [step.blocked_by for step in steps],
    }
    shown = {title: cells for title, cells in columns.items() if title not in ("warned", "blocked by") or any(cells)}
    say_table(list(shown), zip(*shown.values(), strict=True))
    if len(steps) > 1:
        _say_counts(steps)
    for step in execution.steps:
        if errors and step.error:
            say(f"\n{step.name}{f' (attempt {step.attempt})' if step.attempt > 1 else ''}: {step.error}")
    say("")
    is_dated = execution.effective_time != execution.load_time
    params = [f"{name}={value}" for name, value in execution.params.items()]
    say_outline(
        {"resumed from": execution.resumed_from, "effective time": execution.effective_time if is_dated else None}
    )
    say_outline({"description": execution.description, "reference": execution.reference, "params": params or None})
    started = local_time(execution.start_time)
    say(f"Execution {execution.id}, started {started}: {execution.status}. {execution.error or ''}".rstrip())


def _say_counts(steps: list["Step"]) -> None:
    total = Counter(step.status for step in steps)
    layers: dict[str | None, Counter[str]] = defaultdict(Counter)
    for step in steps:
        layers[step.layer][step.status] += 1
    rows = [(layer or "(none)", *(counts[status] for status in total)) for layer, counts in layers.items()]
    say("")
    say_table(("layer", *total), [*(rows if any(layers) else ()), ("(all)", *total.values())])


def _took(start: datetime | None, end: datetime | None) -> str | None:
    if start is None:
        return None
    return f"{((end or datetime.now(UTC)) - start).total_seconds():.2f} s{'' if end else ' so far'}"
