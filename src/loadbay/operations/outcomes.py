"""How a plan's executions went, cheaply enough to be asked again and again."""

from loadbay.catalog.outcomes import Outcome
from loadbay.core.errors import NotFoundError
from loadbay.operations.project import ProjectHandle

_LONGEST_ID = 18


def outcome(project: ProjectHandle, id: str, plan: str | None = None) -> Outcome:
    with project.catalog() as catalog:
        found = catalog.outcomes.get(int(id)) if id.isdecimal() and len(id) <= _LONGEST_ID else None
    if found is None or plan not in (None, found.plan):
        raise NotFoundError(f'There is no execution "{id}"' + (f' of "{plan}".' if plan else "."))
    return found


def outcomes(project: ProjectHandle, plan: str, offset: int, limit: int) -> list[Outcome]:
    with project.catalog() as catalog:
        return catalog.outcomes.of(plan, offset, limit)


def latest(project: ProjectHandle, plan: str) -> tuple[Outcome | None, Outcome | None]:
    """Its last execution, and its last successful one."""
    with project.catalog() as catalog:
        return next(iter(catalog.outcomes.of(plan, 0, 1)), None), catalog.outcomes.last_success(plan)
