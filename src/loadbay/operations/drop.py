"""Retires a load or some of its workspaces: its positions, whatever else it holds and, on request, its tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loadbay import loads
from loadbay.core.errors import PlanActiveError
from loadbay.core.steps import StepContext
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.operations.workspaces import distributing

_SHOWN = 20


@dataclass(frozen=True)
class Dropped:
    load: str
    # The tables whose positions were removed, and whether they went too.
    tables: list[str]
    data: bool
    message: str


def drop(
    project: ProjectHandle,
    name: str,
    *,
    data: bool = False,
    workspaces: Sequence[str] = (),
    confirm: Callable[[str], None] | None = None,
) -> Dropped:
    """`confirm` is told what would happen, and raises to prevent it."""
    defined = _while_idle(project, name)
    environment, holdings = defined.environment, _holdings(defined, name, workspaces)
    if not holdings:
        return Dropped(name, [], data, f'The load "{name}" has no positions or tables to drop.')
    places = {each.connection: environment.connection(each.connection).name for each in holdings}
    tables = [f"{t}@{places[each.connection]}" if len(places) > 1 else t for each in holdings for t in each.tables]
    listed = _listed([*tables, *dict.fromkeys(extra for each in holdings for extra in each.extras)])
    if confirm:
        fate = "drops these tables with all their rows" if data else "keeps the rows, and forgets what was loaded into"
        where = f" on {next(iter(places.values()))}" if len(places) == 1 else ""
        confirm(f"This {fate}{where}: {listed}.")
        _while_idle(project, name)
    for holding in holdings:
        holding.retire(StepContext(environment), data=data)
    ending = "Remove it from loadbay.yaml" if name in defined.from_file else "End it with DROP SCHEDULED LOAD"
    advice = "A workspace that is still listed" if workspaces else f"{ending}, or its next run"
    done = "Dropped" if data else "Forgot the positions of"
    return Dropped(name, tables, data, f"{done} {listed}. {advice} starts afresh.")


def _holdings(defined: Defined, name: str, workspaces: Sequence[str]) -> Sequence[loads.Holding]:
    load, environment = defined.load(name), defined.environment
    kind = distributing(defined, name) if workspaces else loads.kind_of(load.kind)
    if not isinstance(kind, loads.Retirable):
        return []
    others = {
        other: loads.kind_of(each.kind).touches(each, environment).writes
        for other, each in defined.loads.items()
        if other != name
    }
    if workspaces and isinstance(kind, loads.HasWorkspaces):
        return kind.holdings_of(load, environment, others, workspaces)
    return kind.holdings(load, environment, others)


def _while_idle(project: ProjectHandle, name: str) -> Defined:
    with project.catalog() as catalog:
        if name in catalog.steps.claimed():
            raise PlanActiveError(f'The load "{name}" is running. Stop it, or wait for its end.')
        return project.defined(catalog)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")
