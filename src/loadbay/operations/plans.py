"""From a name to the plan that it stands for."""

from dataclasses import dataclass, field
from typing import Any

from loadbay.catalog.definitions import Origin
from loadbay.control.plans import DEFAULT_THREADS, EVERY_LOAD, Plan
from loadbay.core.steps import RunOptions
from loadbay.operations.project import Defined, ProjectHandle


@dataclass(frozen=True)
class PlanView:
    name: str
    is_load: bool
    origin: Origin
    loads: list[str]
    threads: int
    params: dict[str, str]
    # Only their names.
    hidden_params: list[str]
    # As the project file would have it.
    schedule: dict[str, Any] | None
    # The API may set the schedule if this is "api" or None.
    schedule_origin: Origin | None
    notes: dict[str, Any] = field(default_factory=dict)
    # Why what the API has defined under this name is not in use.
    problem: str | None = None


def plan_of(defined: Defined, name: str) -> Plan:
    everything, environment = defined.loads, defined.environment
    if name == EVERY_LOAD:
        return Plan(name, everything, environment, project=everything)
    if plan := defined.plans.get(name):
        options, threads = RunOptions(params=plan.params), plan.threads or DEFAULT_THREADS
        hidden = defined.amendments[name].hidden if defined.origin(name) == "api" else {}
        return Plan(
            name, plan.choose(everything), environment, options, threads, plan.schedule, everything, hidden=hidden
        )
    load = defined.load(name)
    return Plan(name, {name: load}, environment, schedule=load.schedule, project=everything)


def plans(project: ProjectHandle) -> list[PlanView]:
    """Each load is a plan of one."""
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    return [view_of(defined, name) for name in plan_names(defined)]


def plan(project: ProjectHandle, name: str) -> PlanView:
    with project.catalog() as catalog:
        return view_of(project.defined(catalog), name)


def params_of(project: ProjectHandle, name: str) -> dict[str, str]:
    """None at all for a name that is no plan's."""
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    return view_of(defined, name).params if defined.origin(name) else {}


def plan_names(defined: Defined) -> list[str]:
    return sorted({*defined.loads, *defined.plans, *(name for name, each in defined.amendments.items() if each.plan)})


def view_of(defined: Defined, name: str) -> PlanView:
    origin, problem = defined.origin(name), defined.misfits.get(name)
    if origin is None:
        defined.load(name)
    assert origin is not None
    notes = defined.amendments[name].notes if origin == "api" else {}
    if origin == "api" and name not in defined.plans:
        kept = defined.amendments[name]
        params, schedule = (kept.plan or {}).get("params", {}), (kept.plan or {}).get("schedule")
        owner = origin if schedule else None
        return PlanView(
            name, False, origin, [], DEFAULT_THREADS, params, [*kept.hidden], schedule, owner, notes, problem
        )
    found = plan_of(defined, name)
    return PlanView(
        name=name,
        is_load=name in defined.loads,
        origin=origin,
        loads=list(found.loads),
        threads=found.threads,
        params=dict(found.options.params),
        hidden_params=list(found.hidden),
        schedule=found.schedule.plain() if found.schedule else None,
        schedule_origin=defined.schedule_origin(name),
        notes=notes,
        problem=problem,
    )
