"""Retires a load or some of its workspaces: its positions, whatever else it holds and, on request, its tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loadbay import loads
from loadbay.catalog.log_states import KnownLog
from loadbay.core.errors import DefinitionError, PlanActiveError
from loadbay.core.steps import StepContext
from loadbay.operations import slots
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
    forget: bool = False,
    confirm: Callable[[str], None] | None = None,
) -> Dropped:
    """`confirm` is told what would happen, and raises to prevent it. `forget` is for a slot whose server is gone."""
    defined = _while_idle(project, name)
    with project.catalog() as catalog:
        logs = [log for log in catalog.log_states.all() if name in (log.load, slots.name_to_drop(log, defined.loads))]
    held = [log for log in logs if log.slot and not workspaces]
    if held and name not in defined.loads:
        return _drop_slots(project, defined, name, held, data, forget, confirm)
    if forget:
        raise DefinitionError("--forget is only for a slot that `loadbay status` lists as read by no load.")
    environment, holdings = defined.environment, _holdings(defined, name, workspaces)
    if not holdings and not held:
        return Dropped(name, [], data, f'The load "{name}" has no positions or tables to drop.')
    places = {each.connection: environment.connection(each.connection).name for each in holdings}
    tables = [f"{t}@{places[each.connection]}" if len(places) > 1 else t for each in holdings for t in each.tables]
    extras = list(dict.fromkeys(extra for each in holdings for extra in each.extras))
    untold = [log for log in held if not (log.opened_as and log.opened_as[0] in "".join(extras))]
    extras += _held(untold)
    listed = _listed([*tables, *extras])
    if confirm:
        fate = "drops these tables with all their rows" if data else "keeps the rows, and forgets what was loaded into"
        where = f" on {next(iter(places.values()))}" if len(places) == 1 else ""
        confirm(f"This {fate}{where}: {listed}.")
        _while_idle(project, name)
    for holding in holdings:
        holding.retire(StepContext(environment), data=data)
    for log in () if workspaces else logs:
        slots.retire(project, defined, log)
    with project.catalog() as catalog:
        catalog.reloads.forget(name)
    ending = "Remove it from loadbay.yaml" if name in defined.from_file else "End it with DROP SCHEDULED LOAD"
    advice = "A workspace that is still listed" if workspaces else f"{ending}, or its next run"
    done = [f"{'Dropped' if data else 'Forgot the positions of'} {_listed(tables)}."] if tables else []
    done += [f"Removed {_listed(extras)}."] if extras else []
    return Dropped(name, tables, data, " ".join([*done, f"{advice} starts afresh."]))


def _drop_slots(
    project: ProjectHandle,
    defined: Defined,
    name: str,
    logs: Sequence[KnownLog],
    data: bool,
    forget: bool,
    confirm: Callable[[str], None] | None,
) -> Dropped:
    listed = _listed(_held(logs))
    if data:
        raise DefinitionError(
            f'Only {listed} is known of "{name}". Leave out --data, or define the load again to drop its tables.'
        )
    if forget:
        if confirm:
            confirm(f"This takes {listed} off the list, and leaves the source as it is.")
        with project.catalog() as catalog:
            for log in logs:
                catalog.log_states.forget(log)
        return Dropped(name, [], False, f"Forgot {listed}. If it still exists, it goes on retaining log.")
    named = [log for log in logs if log.opened_as and log.opened_as[1]]
    staying = f" loadbay did not make {_listed(_held(named))}, so it stays until you drop it there." if named else ""
    if confirm:
        confirm(f"This retires {listed}, and with it the changes that were never loaded.{staying}")
    for log in logs:
        slots.retire(project, defined, log)
    with project.catalog() as catalog:
        catalog.reloads.forget(name)
    return Dropped(name, [], False, f"Retired {listed}, and left the tables as they are.{staying}")


def _held(logs: Sequence[KnownLog]) -> list[str]:
    return [f"{log.slot} on {log.source.connection}" for log in logs]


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
            load = project.defined(catalog).loads.get(name)
            is_endless = load and load.follows_log and load.schedule and load.schedule.continuous
            advice = f" It is continuous, so first: loadbay schedule disable {name}" if is_endless else ""
            raise PlanActiveError(f'The load "{name}" is running. Stop it, or wait for its end.{advice}')
        return project.defined(catalog)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")
