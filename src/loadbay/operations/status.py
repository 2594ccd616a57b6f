"""How each load and the scheduler are doing. No target is opened."""

from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog import Catalog
from loadbay.catalog.schedulers import Check, SchedulerState
from loadbay.core.errors import DefinitionError
from loadbay.definitions.plans import PlanDefinition
from loadbay.definitions.project import parse_load
from loadbay.definitions.records import Load
from loadbay.definitions.schedules import Schedule
from loadbay.operations.project import ProjectHandle
from loadbay.scheduler.calendars import describe


@dataclass(frozen=True)
class LoadStatus:
    name: str
    # "plan" for a plan.
    kind: str
    schedule: str | None
    # Of the last run that ended, or ERROR if a later look at the source failed. None before either.
    status: str | None
    running: bool
    error: str | None
    execution: int | None
    last_run: datetime | None
    rows_inserted: int | None
    last_check: datetime | None
    next_check: datetime | None


@dataclass(frozen=True)
class Status:
    ok: bool
    # What is wrong with the definitions. The loads are then those of the last good version.
    problem: str | None
    scheduler: SchedulerState
    loads: list[LoadStatus]


def status(project: ProjectHandle) -> Status:
    with project.catalog() as catalog:
        scheduler, problem = catalog.schedulers.state(), None
        try:
            found = project.defined(catalog)
            defined, plans = found.loads, found.plans
        except DefinitionError as error:
            plans = {}
            stored = catalog.definitions.of("statement") | catalog.definitions.of("file")
            defined, problem = {name: parse_load(plain) for name, plain in stored.items()}, str(error)
        checks, running = catalog.schedulers.checks(), catalog.steps.claimed()
        loads = [
            _load_status(catalog, name, load, checks.get(name), name in running, scheduler.running)
            for name, load in defined.items()
        ]
        loads += [
            _plan_status(catalog, name, plan, checks.get(name), scheduler.running) for name, plan in plans.items()
        ]
    problem = problem or scheduler.problem
    return Status(
        problem is None and all(load.status not in ("ERROR", "TIMEOUT") for load in loads), problem, scheduler, loads
    )


def _load_status(
    catalog: Catalog, name: str, load: Load, check: Check | None, running: bool, served: bool
) -> LoadStatus:
    execution, step = catalog.steps.last_result(name) or (None, None)
    last_run = step.end_time if step else None
    result, error = (step.status, step.error) if step else (None, None)
    if check and check.error and (last_run is None or check.last_time > last_run):
        result, error = "ERROR", check.error
    scheduled = served and load.schedule is not None and load.schedule.enabled
    return LoadStatus(
        name=name,
        kind=load.kind,
        schedule=_in_words(load.schedule) if load.schedule else None,
        status=result,
        running=running,
        error=error,
        execution=execution,
        last_run=last_run,
        rows_inserted=step.rows_inserted if step else None,
        last_check=check.last_time if check else None,
        next_check=check.next_time if check and scheduled else None,
    )


def _plan_status(catalog: Catalog, name: str, plan: PlanDefinition, check: Check | None, served: bool) -> LoadStatus:
    newest = catalog.executions.newest(name, 2)
    last = next((execution for execution in newest if execution.end_time), None)
    last_run = last.end_time if last else None
    result, error = (last.status, last.error) if last else (None, None)
    if check and check.error and (last_run is None or check.last_time > last_run):
        result, error = "ERROR", check.error
    scheduled = served and plan.schedule is not None and plan.schedule.enabled
    return LoadStatus(
        name=name,
        kind="plan",
        schedule=_in_words(plan.schedule) if plan.schedule else None,
        status=result,
        running=any(execution.end_time is None for execution in newest),
        error=error,
        execution=last.id if last else None,
        last_run=last_run,
        rows_inserted=None,
        last_check=check.last_time if check else None,
        next_check=check.next_time if check and scheduled else None,
    )


def _in_words(schedule: Schedule) -> str:
    rhythm = describe(schedule)
    return rhythm if schedule.enabled else f"{rhythm} (off)"
