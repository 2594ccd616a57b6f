"""Past and running executions, from the catalog alone."""

from loadbay.catalog import Catalog
from loadbay.catalog.executions import Execution
from loadbay.core.errors import DefinitionError, NotFoundError
from loadbay.operations.project import ProjectHandle

DEFAULT_LIMIT = 50
_LONGEST_ID = 18


def history(project: ProjectHandle, name: str | None = None, limit: int = DEFAULT_LIMIT) -> list[Execution]:
    with project.catalog() as catalog:
        executions = catalog.executions.newest(name, limit)
        if name is not None and not executions:
            # A load that has not run has no history, but a misspelt name is a mistake.
            defined = project.defined(catalog)
            if name not in defined.plans:
                defined.load(name)
        return executions


def show(project: ProjectHandle, id_or_name: int | str) -> Execution:
    with project.catalog() as catalog:
        return find_execution(catalog, id_or_name)


def execution(project: ProjectHandle, id: int) -> Execution:
    """Unlike `show`, it never takes the number for a plan's name."""
    with project.catalog() as catalog:
        require_execution(catalog, id)
        return find_execution(catalog, id)


def require_execution(catalog: Catalog, id: int) -> None:
    if not catalog.executions.exists(id):
        raise NotFoundError(f"There is no execution {id}.")


def find_execution(catalog: Catalog, id_or_name: int | str) -> Execution:
    """A name stands for the newest execution of that plan or load."""
    text = str(id_or_name)
    return _first(catalog, text, [newest.id for newest in catalog.executions.newest(text, 1)])


def find_of_plan(catalog: Catalog, id_or_plan: int | str) -> Execution:
    """A load's name stands only for its own plan, since acting on another would reach other loads too."""
    text = str(id_or_plan)
    last = catalog.executions.last_of_plan(text)
    if not last and not text.isdecimal():
        for other in catalog.executions.newest(text, 1):
            raise DefinitionError(
                f'"{text}" has run only as part of a plan, last in execution {other.id} of "{other.plan}". '
                f"To act on all of that execution, give its id: {other.id}"
            )
    return _first(catalog, text, [last] if last else [])


def _first(catalog: Catalog, text: str, named: list[int]) -> Execution:
    ids = [int(text)] if text.isdecimal() and len(text) <= _LONGEST_ID else []
    for id in ids + named:
        if execution := catalog.executions.get(id):
            return execution
    raise DefinitionError(f'There is no execution with the id or plan "{text}". `loadbay history` lists them.')
