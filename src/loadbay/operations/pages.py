"""Lists, a page at a time. A page of history costs the same however long the history is."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from loadbay.catalog.executions import Execution, Status
from loadbay.catalog.logs import LogLine
from loadbay.catalog.rejects import KeptReject
from loadbay.catalog.steps import Step
from loadbay.core.errors import DefinitionError
from loadbay.operations.history import execution as execution
from loadbay.operations.history import require_execution
from loadbay.operations.plans import PlanView, plan_names, view_of
from loadbay.operations.project import ProjectHandle
from loadbay.operations.schedules import Listed, listed
from loadbay.operations.status import LoadStatus
from loadbay.operations.status import Status as WholeStatus
from loadbay.operations.status import status as whole_status

DEFAULT_LIMIT, MAX_LIMIT = 50, 1000

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    # Where the next page starts. None on the last.
    next: int | str | None


@dataclass(frozen=True)
class StatusPage(WholeStatus):
    next: int | str | None


@dataclass(frozen=True)
class LinkedStep(Step):
    # The steps of its own load that it waits for, and the loads that its load waits for.
    needs_steps: list[str]
    needs_loads: list[str]


def page_of(found: Sequence[Item], limit: int, key: Callable[[Item], int | str]) -> Page[Item]:
    """`found` has more than `limit` items if another page follows."""
    return Page(list(found[:limit]), key(found[limit - 1]) if len(found) > limit else None)


def by_name(names: Sequence[str], after: str | None, limit: int, make: Callable[[str], Item]) -> Page[Item]:
    ordered = sorted(names)
    page = page_of(ordered[bisect_right(ordered, after or "") :], limit, str)
    return Page([make(name) for name in page.items], page.next)


def plans(project: ProjectHandle, *, after: str | None = None, limit: int = DEFAULT_LIMIT) -> Page[PlanView]:
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    return by_name(plan_names(defined), after, limit, lambda name: view_of(defined, name))


def schedules(project: ProjectHandle, *, after: str | None = None, limit: int = DEFAULT_LIMIT) -> Page[Listed]:
    with project.catalog() as catalog:
        defined = project.defined(catalog)
        names = [name for name in plan_names(defined) if defined.schedule_origin(name)]
        return by_name(names, after, limit, lambda name: listed(catalog, defined, name))


def status(project: ProjectHandle, *, after: str | None = None, limit: int = MAX_LIMIT) -> StatusPage:
    whole = whole_status(project, ask_sources=False)
    found = {load.name: load for load in whole.loads}
    page = by_name(list(found), after, limit, found.__getitem__)
    return StatusPage(**vars(replace(whole, loads=page.items)), next=page.next)


def loads(project: ProjectHandle, *, after: str | None = None, limit: int = DEFAULT_LIMIT) -> Page[LoadStatus]:
    found = {load.name: load for load in whole_status(project, ask_sources=False).loads if load.kind != "plan"}
    return by_name(list(found), after, limit, found.__getitem__)


def executions(
    project: ProjectHandle,
    *,
    plan: str | None = None,
    load: str | None = None,
    status: Status | None = None,
    before: int | None = None,
    limit: int = DEFAULT_LIMIT,
) -> Page[Execution]:
    """Newest first, without their steps. `load` chooses those in which it took part, whatever their plan."""
    if load is not None and (plan, status) != (None, None):
        raise DefinitionError("Choose executions by load, or by plan and status.")
    with project.catalog() as catalog:
        if load is None:
            found = catalog.executions.page(plan, status, before, limit + 1)
        else:
            found = catalog.executions.page_of_load(load, before, limit + 1)
    return page_of(found, limit, lambda each: each.id)


def steps(project: ProjectHandle, id: int, *, after: str | None = None, limit: int = DEFAULT_LIMIT) -> Page[LinkedStep]:
    """By name, which keeps pages apart while a running load expands into its steps."""
    with project.catalog() as catalog:
        require_execution(catalog, id)
        page = page_of(catalog.steps.page(id, after or "", limit + 1), limit, lambda step: step.name)
        of_steps = catalog.steps.needs(id, "step", {step.name for step in page.items})
        of_loads = catalog.steps.needs(id, "load", {step.load for step in page.items})
    linked = [
        LinkedStep(**vars(step), needs_steps=of_steps.get(step.name, []), needs_loads=of_loads.get(step.load, []))
        for step in page.items
    ]
    return Page(linked, page.next)


def log_lines(
    project: ProjectHandle,
    id: int,
    *,
    step: str | None = None,
    after: int | None = None,
    limit: int = DEFAULT_LIMIT,
    debug: bool = False,
) -> Page[LogLine]:
    """Oldest first. A load's name stands for all of its steps."""
    with project.catalog() as catalog:
        require_execution(catalog, id)
        found = catalog.logs.of(id, step, after or 0, limit=limit + 1, debug=debug)
    return page_of(found, limit, lambda line: line.id)


def rejects(
    project: ProjectHandle, load: str, *, before: int | None = None, limit: int = DEFAULT_LIMIT
) -> Page[KeptReject]:
    """Newest first. They outlive their load's definition."""
    with project.catalog() as catalog:
        if not (found := catalog.rejects.page(load, before, limit + 1)) and before is None:
            project.defined(catalog).load(load)
    page = page_of(found, limit, lambda pair: pair[0])
    return Page([reject for _, reject in page.items], page.next)


def files(
    project: ProjectHandle, load: str, *, before: int | None = None, limit: int = DEFAULT_LIMIT
) -> Page[dict[str, Any]]:
    """Newest first. The ledger is in the target, so this opens it."""
    from loadbay.operations.files import ledger_page

    page = page_of(ledger_page(*project.files_load(load), before, limit + 1), limit, lambda pair: pair[0])
    return Page([line for _, line in page.items], page.next)
