"""List schedules, preview their ticks, and switch them on and off."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from loadbay.catalog import Catalog
from loadbay.catalog.executions import Execution
from loadbay.catalog.schedules import ScheduleState, Ticks
from loadbay.core.errors import DefinitionError, NotFoundError
from loadbay.definitions.problems import validate
from loadbay.definitions.schedules import Schedule, parse_time
from loadbay.operations.project import Defined, ProjectHandle, unknown_load
from loadbay.scheduler.calendars import describe, instant_of, is_calendar, next_after
from loadbay.scheduler.timing import INSTANT, is_on

MAX_PREVIEW = 10_000


@dataclass(frozen=True)
class Listed:
    plan: str
    schedule: str
    enabled: bool
    disabled_reason: str | None
    # None if it is off, or does not go by the clock.
    next_run: datetime | None
    last_run: datetime | None
    last_status: str | None
    # In a row.
    failures: int


@dataclass(frozen=True)
class Preview:
    description: str
    # In the schedule's zone. There are none unless it goes by the clock.
    runs: list[datetime]


def schedules(project: ProjectHandle) -> list[Listed]:
    with project.catalog() as catalog:
        defined = _schedules_of(project.defined(catalog))
        states, runs = catalog.schedules.states(), catalog.executions.newest_by_plan()
    now = project.now()
    return [_listed(name, each, states.get(name), runs.get(name), now) for name, each in defined.items() if each]


def schedule(project: ProjectHandle, plan: str) -> Listed:
    with project.catalog() as catalog:
        return listed(catalog, project.defined(catalog), plan)


def listed(catalog: Catalog, defined: Defined, plan: str) -> Listed:
    found, run = _schedule_of(defined, plan), next(iter(catalog.executions.page(plan, None, None, 1)), None)
    return _listed(plan, found, catalog.schedules.state(plan), run, catalog.now())


def _listed(name: str, schedule: Schedule, state: ScheduleState | None, run: Execution | None, now: datetime) -> Listed:
    state = state or ScheduleState(anchor=now)
    # A scheduler that sees it for the first time counts from then, and this very moment may be a tick.
    after, anchor = (now, state.anchor) if state.rhythm else (now - INSTANT, now)
    return Listed(
        plan=name,
        schedule=describe(schedule),
        enabled=is_on(schedule, state),
        disabled_reason=state.disabled_reason,
        next_run=next_after(schedule, after, anchor) if is_on(schedule, state) else None,
        last_run=run.start_time if run else None,
        last_status=run.status if run else None,
        failures=state.failures,
    )


def next_runs(project: ProjectHandle, plan: str, after: datetime | str | None, count: int) -> list[datetime]:
    """Also for a schedule that is off. They are in the schedule's zone, as is an `after` that has no offset."""
    with project.catalog() as catalog:
        schedule, state = _schedule_of(project.defined(catalog), plan), catalog.schedules.state(plan)
    if not is_calendar(schedule):
        raise DefinitionError(f'"{plan}" does not run by the clock. Its schedule is: {describe(schedule)}.')
    return _runs_of(schedule, state, project.now(), after, count)


def preview(project: ProjectHandle, plain: object, after: datetime | str | None, count: int) -> Preview:
    """Of a schedule as the project file would have it, if it were set now."""
    asked = validate(Schedule, plain)
    return Preview(describe(asked), _runs_of(asked, None, project.now(), after, count) if is_calendar(asked) else [])


def _runs_of(
    schedule: Schedule, state: ScheduleState | None, now: datetime, after: datetime | str | None, count: int
) -> list[datetime]:
    if not 1 <= count <= MAX_PREVIEW:
        raise DefinitionError(f"The count must be from 1 to {MAX_PREVIEW}.")
    zone = ZoneInfo(schedule.timezone)
    try:
        moment = now if after is None else instant_of(parse_time(after), zone)
    except ValueError as error:
        raise DefinitionError(f"--after: {error}") from None
    anchor = min(state.anchor, moment) if state else moment
    ticks: list[datetime] = []
    try:
        while len(ticks) < count and (tick := next_after(schedule, moment, anchor)):
            ticks.append(tick.astimezone(zone))
            moment = tick
    except (OverflowError, ValueError):
        raise DefinitionError("Those runs go past the year 9999. Ask for fewer.") from None
    return ticks


def ticks(project: ProjectHandle, plan: str, limit: int) -> list[Ticks]:
    """What became of past ticks, newest first."""
    with project.catalog() as catalog:
        if not (found := catalog.schedules.ticks(plan, limit)):
            _schedule_of(project.defined(catalog), plan)
    return found


def switch(project: ProjectHandle, plan: str, on: bool) -> Listed:
    with project.catalog() as catalog:
        _schedule_of(project.defined(catalog), plan)
    with project.catalog(create=True) as catalog:
        catalog.schedules.switch(plan, on)
    return schedule(project, plan)


def _schedules_of(defined: Defined) -> dict[str, Schedule | None]:
    of_loads = {name: load.schedule for name, load in defined.loads.items()}
    return of_loads | {name: plan.schedule for name, plan in defined.plans.items()}


def _schedule_of(defined: Defined, plan: str) -> Schedule:
    if (known := defined.loads.get(plan) or defined.plans.get(plan)) is None:
        raise unknown_load(plan, _schedules_of(defined))
    if (schedule := known.schedule) is None:
        raise NotFoundError(f'"{plan}" has no schedule. Give it one in the project file: schedule: {{every: 1h}}.')
    return schedule
