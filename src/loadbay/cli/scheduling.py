"""`schedule list`, `next`, `ticks`, `enable` and `disable`."""

from datetime import UTC
from typing import Annotated

import typer

from loadbay.cli.options import Json, project_of
from loadbay.cli.output import local_time, say, say_json, say_table

Plan = Annotated[str, typer.Argument(metavar="PLAN", help="A plan or a load.")]

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _schedule() -> None:
    """List schedules, preview them, and switch them on and off.

    \b
    Examples:
      loadbay schedule list
      loadbay schedule next nightly --count 3
      loadbay schedule disable nightly
    """


@app.command("list")
def list_(context: typer.Context, as_json: Json = False) -> None:
    """Say each schedule in plain words, with its next and last run."""
    from loadbay.operations.schedules import schedules

    found = schedules(project_of(context))
    if as_json:
        say_json(found)
        return
    say_table(
        ("plan", "enabled", "next run", "last run", "status", "schedule"),
        (
            (
                *(each.plan, "yes" if each.enabled else "no", local_time(each.next_run)),
                *(local_time(each.last_run), each.last_status, each.schedule),
            )
            for each in found
        ),
    )
    for each in found:
        if each.disabled_reason:
            say(f"\n{each.plan}: {each.disabled_reason}")


@app.command("next")
def next_(
    context: typer.Context,
    plan: Plan,
    after: Annotated[
        str | None, typer.Option(metavar="T", help="In place of now. Without an offset, in the schedule's zone.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many to show.")] = 5,
    as_json: Json = False,
) -> None:
    """Preview the times at which a plan is due."""
    from loadbay.operations.schedules import next_runs

    ticks = next_runs(project_of(context), plan, after, count)
    if as_json:
        say_json([tick.astimezone(UTC) for tick in ticks])
    else:
        say("\n".join(f"{tick:%a %Y-%m-%d %H:%M:%S %Z}" for tick in ticks))


@app.command()
def ticks(
    context: typer.Context,
    plan: Plan,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="How many lines to show.")] = 50,
    as_json: Json = False,
) -> None:
    """Say which past ticks were queued, skipped or missed."""
    from loadbay.operations.schedules import ticks

    found = ticks(project_of(context), plan, limit)
    if as_json:
        say_json(found)
    else:
        rows = ((each.outcome, each.count, local_time(each.first_time), local_time(each.last_time)) for each in found)
        say_table(("outcome", "ticks", "first", "last"), rows)


@app.command()
def enable(context: typer.Context, plan: Plan, as_json: Json = False) -> None:
    """Switch a schedule on, whatever the project file says, and forget its failures."""
    _switch(context, plan, True, as_json)


@app.command()
def disable(context: typer.Context, plan: Plan, as_json: Json = False) -> None:
    """Switch a schedule off. An active run goes on, and the plan can still be run by hand."""
    _switch(context, plan, False, as_json)


def _switch(context: typer.Context, plan: str, on: bool, as_json: bool) -> None:
    from loadbay.operations.schedules import switch

    found = switch(project_of(context), plan, on)
    say_json(found) if as_json else say(f"The schedule of {plan} is {'on' if on else 'off'}: {found.schedule}.")
