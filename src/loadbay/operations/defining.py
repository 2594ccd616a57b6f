"""Define plans and schedules without the project file. `serve` takes them up within a second."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from loadbay.catalog import Catalog
from loadbay.control.lineage import Lineage
from loadbay.core.errors import ConflictError, DefinitionError, NotFoundError
from loadbay.definitions.amendments import Amendment
from loadbay.definitions.plans import PlanDefinition
from loadbay.definitions.problems import validate
from loadbay.definitions.project import checked_name
from loadbay.definitions.schedules import Schedule
from loadbay.loads import Watchable, kind_of
from loadbay.operations.hidden import encrypted
from loadbay.operations.plans import PlanView, plan_of, view_of
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.operations.run import check_params

MAX_AMENDMENTS = 10_000


def define_plan(
    project: ProjectHandle,
    name: str,
    plain: Mapping[str, Any],
    *,
    hidden: Mapping[str, str | None] | None = None,
    notes: Mapping[str, Any] | None = None,
    must_be_new: bool = False,
) -> PlanView:
    """Make or replace it. `plain` is as in the file. A hidden parameter of None keeps its value, as do no `notes`."""
    try:
        checked_name(name)
    except ValueError as error:
        raise DefinitionError(str(error)) from None
    definition = validate(PlanDefinition, dict(plain))
    with project.catalog(create=True) as catalog, catalog.database.transaction():
        defined = _current(project, catalog)
        old = defined.amendments.get(name, Amendment())
        if defined.origin(name) in ("file", "statement"):
            raise _owned(defined, name, f'"{name}"')
        if must_be_new and name in defined.amendments:
            raise ConflictError(f'There is a plan named "{name}" already.')
        secrets = encrypted(defined.environment, hidden or {}, definition.params, old.hidden)
        new = Amendment(definition.plain(), None, secrets, old.notes if notes is None else dict(notes))
        return _store(catalog, defined, name, new)


def remove_plan(project: ProjectHandle, name: str) -> None:
    """Its history stays, and so does a run that has begun."""
    with project.catalog(create=True) as catalog, catalog.database.transaction():
        defined = _current(project, catalog)
        if defined.amendments.get(name, Amendment()).plan is None:
            plan_of(defined, name)
            raise _owned(defined, name, f'"{name}"')
        _remove(catalog, defined, name)
        for entry in catalog.queue.waiting(name) if defined.origin(name) == "api" else ():
            catalog.executions.cancel(entry.id)


def set_schedule(project: ProjectHandle, name: str, plain: object) -> PlanView:
    """For a plan of the API, or a load or plan whose own definition has no schedule."""
    schedule = validate(Schedule, plain).plain()
    with project.catalog(create=True) as catalog, catalog.database.transaction():
        defined = _current(project, catalog)
        if view_of(defined, name).schedule_origin in ("file", "statement"):
            raise _owned(defined, name, f'The schedule of "{name}"')
        new = Amendment(schedule=schedule)
        if defined.origin(name) == "api":
            old = defined.amendments[name]
            new = replace(old, plan={**(old.plan or {}), "schedule": schedule})
        return _store(catalog, defined, name, new)


def remove_schedule(project: ProjectHandle, name: str) -> None:
    with project.catalog(create=True) as catalog, catalog.database.transaction():
        defined = _current(project, catalog)
        old = defined.amendments.get(name, Amendment())
        if old.schedule:
            _remove(catalog, defined, name)
        elif old.plan and old.plan.get("schedule"):
            _store(catalog, defined, name, replace(old, plan=old.plan | {"schedule": None}))
        elif view_of(defined, name).schedule:
            raise _owned(defined, name, f'The schedule of "{name}"')
        else:
            raise NotFoundError(f'"{name}" has no schedule.')


def _current(project: ProjectHandle, catalog: Catalog) -> Defined:
    """The scheduler takes up no change while the project file is broken."""
    if (defined := project.defined(catalog)).mistake:
        raise ConflictError(f"Mend the project file first.\n{defined.mistake}")
    return defined


def _store(catalog: Catalog, defined: Defined, name: str, new: Amendment) -> PlanView:
    if name not in defined.amendments and len(defined.amendments) >= MAX_AMENDMENTS:
        raise DefinitionError(f"The API has defined {MAX_AMENDMENTS:,} plans and schedules, which is the limit.")
    try:
        json.dumps(asdict(new), ensure_ascii=False).encode()
    except UnicodeError:
        raise DefinitionError("The definition holds text that is not Unicode.") from None
    changed = defined.amended({**defined.amendments, name: new})
    if problem := changed.misfits.get(name):
        raise DefinitionError(problem)
    _refuse_new_misfits(defined, changed)
    plan = plan_of(changed, name)
    check_params(plan)
    if plan.schedule:
        _check_schedule(changed, name, plan.schedule)
    catalog.definitions.put_amendment(name, asdict(new))
    if plan.schedule is None:
        catalog.schedules.reset(name)
    elif "enabled" in plan.schedule.model_fields_set:
        catalog.schedules.switch(name, plan.schedule.enabled)
    return view_of(changed, name)


def _remove(catalog: Catalog, defined: Defined, name: str) -> None:
    _refuse_new_misfits(defined, defined.amended({n: each for n, each in defined.amendments.items() if n != name}))
    catalog.definitions.remove_amendment(name)
    if defined.schedule_origin(name) not in ("file", "statement"):
        catalog.schedules.reset(name)


def _refuse_new_misfits(old: Defined, new: Defined) -> None:
    for other in sorted(new.misfits.keys() - old.misfits.keys()):
        raise ConflictError(f'That would break the schedule of "{other}": {new.misfits[other]}')


def _check_schedule(defined: Defined, name: str, schedule: Schedule) -> None:
    """What the scheduler would otherwise find, when nobody is there to be told."""
    if (load := defined.loads.get(name)) is None:
        return
    if schedule.continuous and not load.follows_log and not isinstance(kind_of(load.kind), Watchable):
        raise DefinitionError("This kind of load cannot be continuous. Give it an interval: {every: 5m}.")
    if conflict := Lineage(defined.loads, defined.environment).conflicts().get(name):
        raise DefinitionError(conflict)


def _owned(defined: Defined, name: str, what: str) -> ConflictError:
    place = "CREATE SCHEDULED LOAD" if defined.origin(name) == "statement" else "the project file"
    return ConflictError(f"{what} is defined by {place}, and only that can change it.")
