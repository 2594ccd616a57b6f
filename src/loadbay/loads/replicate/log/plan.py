"""The steps of a load with `method: cdc`, what `check` says of it, and what `drop` retires."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from loadbay.connectors import open_database, open_source
from loadbay.connectors.database import Database
from loadbay.connectors.places import side
from loadbay.connectors.source import Source
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepContext, StepSpec
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.replicate.copies import FEED, TableCopy
from loadbay.loads.replicate.log.capture import Capture, log_of, logged
from loadbay.loads.replicate.log.progress import LOG_FEED, log_name, owner_of, read_progress, stand_in
from loadbay.writing import bookkeeping
from loadbay.writing.change_table import change_table
from loadbay.writing.target import Target, streams_of


def divided(
    load: ReplicateLoad, source: Source, database: Database, copies: Sequence[TableCopy]
) -> tuple[Capture, dict[str, str]]:
    """Return the tables that can follow the log, and by name why each of the others that should cannot."""
    environment = database.context.environment
    wanted = [copy for copy in copies if copy.method == "cdc" and not copy.problem]
    owner = owner_of(load, environment, [str(copy.target) for copy in wanted])
    name = log_name(database, owner)
    obstacles = log_of(source, name, owner).obstacles([logged(copy) for copy in wanted])
    keyless = {copy.name: "it has no key among the columns that are copied" for copy in wanted if not copy.key}
    reasons = keyless | {copy.name: obstacles[copy.source.name] for copy in wanted if copy.source.name in obstacles}
    captured = tuple(copy for copy in wanted if copy.name not in reasons)
    owner["tables"] = sorted(str(copy.target) for copy in captured)
    stored = {str(change_table(copy.target)).lower() for copy in captured if "store" in load.changes}
    if taken := [copy for copy in copies if str(copy.target).lower() in stored]:
        raise DefinitionError(f"{taken[0].target} is the name of a change table. `exclude` {taken[0].source.name}.")
    return Capture(name, owner, captured, "apply" in load.changes, "store" in load.changes), reasons


def steps(
    load: ReplicateLoad, source: Source, copies: Sequence[TableCopy], step_of: Callable[[TableCopy], StepSpec]
) -> list[StepSpec]:
    """The log is read beside the copies for the tables that need none, and once more after them for all."""
    environment, model = source.context.environment, step_of(copies[0])
    options, destination = model.options, environment.connection(copies[0].target_connection)
    with open_database(destination, StepContext(environment), create=False) as database:
        capture, reasons = divided(load, source, database, copies)
        log, progress = capture.log(source), read_progress(database, capture.name)
        standings = capture.standings(database, log, progress)
        reloaded = [copy for copy in copies if copy.name in reasons]
        targets = [Target(database, copy.target, FEED) for copy in reloaded]
        present = database.listed([target.table for target in targets])
        # These do not wait for `reload_every`: a column may have been hidden since.
        urgent = {
            copy.name
            for copy, target, stream in zip(reloaded, targets, streams_of(targets), strict=True)
            if stream.version and (target.table not in present or stream.position["fingerprint"] != copy.fingerprint)
        }
    pending = {each.copy.name for each in standings if options.full or not each.mark}
    # Even with no table to follow, the source must be told what it may forget.
    is_following = bool(progress.version) and not (options.full and pending)
    capture = replace(capture, floor=log.position() if is_following else 0)
    captured, specs = {copy.name for copy in capture.copies}, []
    for copy in copies:
        if copy.name in captured:
            detail = {"copy": copy, "capture": capture, "is_copied": copy.name not in pending}
            specs.append(replace(step_of(copy), detail=detail))
        elif copy.name not in reasons:
            specs.append(step_of(copy))
        else:
            spec = step_of(replace(copy, method="reload"))
            detail = spec.detail | {"reason": reasons[copy.name]}
            specs.append(replace(spec, detail=detail, is_reload=copy.name not in urgent))
    copying = [step_of(copy).name for copy in copies if copy.name in pending]
    first = replace(model, name=f"{model.load}._log", priority=max(copy.priority for copy in copies) + 1)
    if is_following:
        specs.append(replace(first, detail={"capture": capture, "without": tuple(pending)}))
        first, copying = replace(first, name=f"{model.load}._catch_up"), [*copying, first.name]
    if pending:
        # It does not stay, so that what follows the load sees the new copies at once.
        last = replace(first, options=replace(options, is_continuous=False), after=tuple(copying))
        specs.append(replace(last, detail={"capture": capture, "without": ()}))
    return specs


def explained(capture: Capture) -> dict[str, Any]:
    facts = {
        "method": "cdc",
        "changes": ["apply"] * capture.applies + ["store"] * capture.stores,
        "tables": [copy.name for copy in capture.copies],
        "slot": capture.owner["slot"],
        "publication": capture.owner["publication"],
    }
    return {name: fact for name, fact in facts.items() if fact}


def problems(load: ReplicateLoad, source: Source, database: Database, copies: Sequence[TableCopy]) -> list[str]:
    capture, _ = divided(load, source, database, copies)
    return capture.log(source).problems([logged(copy) for copy in capture.copies]) if capture.copies else []


@dataclass(frozen=True)
class HeldLog:
    """A load's place in a log, and what the source keeps for it."""

    connection: str
    target: str
    name: str
    owner: dict[str, Any]
    tables: Sequence[str] = ()

    @property
    def extras(self) -> list[str]:
        return [f"its place in the log, and any replication slot and publication that it made ({self.name})"]

    def retire(self, context: StepContext, *, data: bool) -> None:
        with open_source(context.environment.connection(self.connection), context) as source:
            log_of(source, self.name, self.owner).retire()
        with open_database(context.environment.connection(self.target), context) as database, database.transaction():
            bookkeeping.forget(database, stand_in(self.name))


def holdings(load: ReplicateLoad, environment: Environment, tables: Sequence[str]) -> list[HeldLog]:
    """Also for a load that has since been given another method."""
    origin, destination = (side(uri, environment)[0] for uri in (load.source, load.to))
    with open_database(environment.connection(destination), StepContext(environment), create=False) as database:
        if not any(feed == LOG_FEED for _, feed, _ in bookkeeping.written(database)):
            return []
        progress = read_progress(database, log_name(database, owner_of(load, environment, tables)))
    return [HeldLog(origin, destination, progress.name, progress.owner)] if progress.version else []
