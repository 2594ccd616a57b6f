"""How each load and the scheduler are doing. No target is opened."""

from dataclasses import dataclass, replace
from datetime import datetime

from loadbay.catalog import Catalog
from loadbay.catalog.load_states import FAILED, LoadState
from loadbay.catalog.schedulers import Check, SchedulerState
from loadbay.catalog.schedules import ScheduleState
from loadbay.core.errors import DefinitionError
from loadbay.definitions.project import parse_load
from loadbay.definitions.records import Load
from loadbay.definitions.schedules import Schedule
from loadbay.operations.project import ProjectHandle
from loadbay.scheduler.calendars import describe
from loadbay.scheduler.deadlines import deadline_of, lateness
from loadbay.scheduler.timing import is_on, next_check


@dataclass(frozen=True)
class LoadStatus:
    name: str
    # "plan" for a plan.
    kind: str
    # Of the last run that ended, or ERROR if a later look at the source failed. None before either.
    status: str | None = None
    running: bool = False
    error: str | None = None
    execution: int | None = None
    last_run: datetime | None = None
    rows_inserted: int | None = None
    schedule: str | None = None
    last_check: datetime | None = None
    next_check: datetime | None = None
    late: bool = False
    # By when `expect` wants the next delivery or success.
    deadline: datetime | None = None
    last_success: datetime | None = None
    last_delivery: datetime | None = None


@dataclass(frozen=True)
class Status:
    ok: bool
    # What is wrong with the definitions. The loads are then those of the last good version.
    problem: str | None
    scheduler: SchedulerState
    loads: list[LoadStatus]
    # Why alerts wait in the outbox.
    undelivered: list[str]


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
        states, switches, now = catalog.load_states.all(), catalog.schedules.states(), catalog.now()
        loads = [
            _load_status(name, load, states.get(name) or LoadState(), name in running, now)
            for name, load in defined.items()
        ]
        loads += [_plan_status(catalog, name) for name in plans]
        undelivered = [f"Alert destination {place + 1}: {why}" for place, why in catalog.alerts.stuck().items()]
    schedules = [each.schedule for each in defined.values()] + [each.schedule for each in plans.values()]
    loads = [
        _with_schedule(load, schedule, switches.get(load.name), checks.get(load.name), scheduler.running, now)
        for load, schedule in zip(loads, schedules, strict=True)
    ]
    problem = problem or scheduler.problem
    ok = problem is None and not scheduler.dead and not any(load.late or load.status in FAILED for load in loads)
    return Status(ok, problem, scheduler, loads, undelivered)


def _load_status(name: str, load: Load, state: LoadState, running: bool, now: datetime) -> LoadStatus:
    deadline = deadline_of(load, state)
    late = lateness(load, deadline) if deadline and deadline < now else None
    return LoadStatus(
        name=name,
        kind=load.kind,
        status=state.status,
        running=running,
        error=state.error or late,
        execution=state.execution_id,
        last_run=state.end_time,
        rows_inserted=state.rows_inserted,
        late=late is not None,
        deadline=deadline,
        last_success=state.success_time,
        last_delivery=state.delivery_time,
    )


def _plan_status(catalog: Catalog, name: str) -> LoadStatus:
    newest = catalog.executions.newest(name, 2)
    running = any(execution.end_time is None for execution in newest)
    if last := next((execution for execution in newest if execution.end_time), None):
        return LoadStatus(name, "plan", last.status, running, last.error, last.id, last.end_time)
    return LoadStatus(name, "plan", running=running)


def _with_schedule(
    load: LoadStatus,
    schedule: Schedule | None,
    switch: ScheduleState | None,
    check: Check | None,
    served: bool,
    now: datetime,
) -> LoadStatus:
    if check and check.error and (load.last_run is None or check.last_time > load.last_run):
        load = replace(load, status="ERROR", error=check.error)
    if schedule is None:
        return replace(load, last_check=check.last_time) if check else load
    return replace(
        load,
        schedule=describe(schedule) + ("" if is_on(schedule, switch) else " (off)"),
        last_check=check.last_time if check else None,
        next_check=next_check(schedule, switch, check, now) if served else None,
    )
