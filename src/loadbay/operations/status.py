"""How each load and the scheduler are doing. No target is opened, and a source is only asked about its log."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime

from loadbay.catalog import Catalog
from loadbay.catalog.database import among
from loadbay.catalog.load_states import FAILED, LoadState
from loadbay.catalog.log_states import KnownLog
from loadbay.catalog.schedulers import Check, SchedulerState
from loadbay.catalog.schedules import ScheduleState
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.definitions.project import parse_load
from loadbay.definitions.records import Load
from loadbay.definitions.schedules import Schedule
from loadbay.operations.project import ProjectHandle, unknown_load
from loadbay.operations.slots import is_followed, name_to_drop
from loadbay.scheduler.calendars import describe
from loadbay.scheduler.deadlines import deadline_of, excess, lateness
from loadbay.scheduler.lags import looked_at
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
    # For a load that follows a log: how old the oldest change may be that it lacks, and what the source keeps for it.
    lag_seconds: float | None = None
    retained_bytes: int | None = None
    slot: str | None = None
    # Why the source could not be asked. The figures are then the last known.
    log_problem: str | None = None


@dataclass(frozen=True)
class AbandonedSlot:
    """It keeps the source's log for a load that is gone, or that no longer reads it."""

    load: str
    slot: str
    connection: str
    retained_bytes: int | None
    log_problem: str | None
    # What to give `drop`.
    drop: str


@dataclass(frozen=True)
class Status:
    ok: bool
    # What is wrong with the definitions. The loads are then those of the last good version.
    problem: str | None
    scheduler: SchedulerState
    loads: list[LoadStatus]
    # Why alerts wait in the outbox.
    undelivered: list[str]
    abandoned_slots: list[AbandonedSlot]


def status(project: ProjectHandle, *, ask_sources: bool = True, only: Collection[str] | None = None) -> Status:
    """Without `ask_sources`, a lag is as the scheduler last measured it. `only` names the loads and plans."""
    with project.catalog() as catalog:
        scheduler, problem = catalog.schedulers.state(), None
        misfits: list[str] = []
        try:
            found = project.defined(catalog)
            defined, plans, environment = found.loads, found.plans, found.environment
            problem = found.mistake
            misfits = [f'What the API defined as "{name}" is not in use. {why}' for name, why in found.misfits.items()]
        except DefinitionError as error:
            plans, environment = {}, Environment(project.root)
            stored = catalog.definitions.of("statement") | catalog.definitions.of("file")
            defined, problem = {name: parse_load(plain) for name, plain in stored.items()}, str(error)
        everything = defined
        if only is not None:
            defined = {name: defined[name] for name in only if name in defined}
            plans = {name: plans[name] for name in only if name in plans}
        checks, running = catalog.schedulers.checks(only), catalog.steps.claimed()
        states, switches = catalog.load_states.all(only=only), catalog.schedules.states(*among("plan", only))
        now = catalog.now()
        loads = [
            _load_status(name, load, states.get(name) or LoadState(), name in running, now)
            for name, load in defined.items()
        ]
        known = catalog.log_states.all()
        loads += [_plan_status(catalog, name) for name in plans]
        undelivered = [f"Alert destination {place + 1}: {why}" for place, why in catalog.alerts.stuck().items()]
    schedules = [each.schedule for each in defined.values()] + [each.schedule for each in plans.values()]
    loads = [
        _with_schedule(load, schedule, switches.get(load.name), checks.get(load.name), scheduler.running, now)
        for load, schedule in zip(loads, schedules, strict=True)
    ]
    known = [log for log in known if log.slot or is_followed(log, defined)]
    logs = looked_at(known, environment, now) if ask_sources else [(log, None) for log in known]
    followed = {log.load: (log, why) for log, why in logs if is_followed(log, defined)}
    loads = [
        _with_log(load, defined[load.name], *followed[load.name], now) if load.name in followed else load
        for load in loads
    ]
    abandoned = [
        AbandonedSlot(log.load, log.slot, log.source.connection, log.retained_bytes, why, name_to_drop(log, everything))
        for log, why in logs
        if log.slot and not is_followed(log, everything)
    ]
    problem = problem or scheduler.problem or "\n".join(misfits) or None
    ok = problem is None and not scheduler.dead and not any(load.late or load.status in FAILED for load in loads)
    return Status(ok, problem, scheduler, loads, undelivered, abandoned)


def load_status(project: ProjectHandle, name: str) -> LoadStatus:
    """No source is asked."""
    for load in status(project, ask_sources=False, only=[name]).loads:
        if load.kind != "plan":
            return load
    raise unknown_load(name, [load.name for load in status(project, ask_sources=False).loads if load.kind != "plan"])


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


def _with_log(status: LoadStatus, load: Load, log: KnownLog, problem: str | None, now: datetime) -> LoadStatus:
    late = excess(load, log, now)
    return replace(
        status,
        late=status.late or late is not None,
        error=" ".join(filter(None, (status.error, late))) or None,
        lag_seconds=round(log.lag(now).total_seconds(), 3),
        retained_bytes=log.retained_bytes,
        slot=log.slot,
        log_problem=problem,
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
