"""The step that asks a service for its tables, and commits what comes."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from loadbay.connectors import open_database, open_source
from loadbay.connectors.service import Checkpoint, Request, Rows, Service
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.steps import RunOptions, StepContext, StepResult
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.replicate.copies import FEED, TableCopy, settled
from loadbay.loads.replicate.selection import selected
from loadbay.loads.replicate.services.commits import COMPLETE, MARK, Commits, Table
from loadbay.loads.replicate.services.spool import Spool
from loadbay.loads.replicate.table import refuse_foreign
from loadbay.writing.target import Mode, Target, streams_of

# Seconds between commits while a service goes on sending.
_COMMIT_EVERY = 5.0


def run(
    load: ReplicateLoad,
    copies: Sequence[TableCopy],
    options: RunOptions,
    context: StepContext,
    mode: Mode | None = None,
) -> StepResult:
    """A table that is at fault holds up no other. `mode` is for a one-off copy."""
    if (options.start, options.end) != (None, None):
        return StepResult(message="Left as it is: --from and --to are for tables with a cursor.")
    origin, errors = context.environment.connection(copies[0].source_connection), list[str]()
    with open_source(origin, context) as service, tempfile.TemporaryFile(prefix="loadbay-") as file:
        assert isinstance(service, Service)
        tables = _due(load, service, copies, options, mode, errors)
        commits = Commits(tables, Spool(file), load.allow_empty, context, errors)
        if tables:
            _follow(load, service, commits)
    return replace(commits.result, error="\n".join(errors) or None, is_idle=commits.is_idle and not errors)


def copy_once(load: ReplicateLoad, copy: TableCopy, mode: Mode | None, context: StepContext) -> StepResult:
    result = run(load, [copy], RunOptions(), context, mode or "replace")
    if result.error:
        raise DataError(result.error)
    return result


def _due(
    load: ReplicateLoad,
    service: Service,
    copies: Sequence[TableCopy],
    options: RunOptions,
    mode: Mode | None,
    errors: list[str],
) -> dict[str, Table]:
    context, tables = service.context, {}
    with open_database(context.environment.connection(copies[0].target_connection), context) as database:
        targets = [Target(database, copy.target, FEED) for copy in copies]
        present = [target.table for target in targets if database.columns(target.table)]
        filled = database.filled(present)
        for copy, target, seen in zip(copies, targets, streams_of(targets), strict=True):
            try:
                if not seen.version and not mode:
                    refuse_foreign(target)
                copy = settled(copy, seen.position)
            except DefinitionError as error:
                errors.append(str(error))
                continue
            position, is_empty = seen.position, target.table not in filled
            is_current = (
                not (options.full or is_empty)
                and position.get("fingerprint") == copy.fingerprint
                and copy.types().keys() <= position["types"].keys()
            )
            is_tracked = copy.method == "cdc" and service.can_track(copy.source, copy.key)
            mark = position.get(MARK) if is_current and is_tracked else None
            if (
                copy.method == "cdc"
                and is_current
                and not mark
                and position.get(COMPLETE)
                and not options.is_reload_due
            ):
                continue
            request = Request(copy.source, copy.where, is_tracked, mark)
            stores = is_tracked and "store" in load.changes
            tables[copy.source.name.name] = Table(
                copy, request, seen, is_empty, stores, None if mode == "replace" else mode
            )
    return tables


def _follow(load: ReplicateLoad, service: Service, commits: Commits) -> None:
    context, tables, spool = commits.context, commits.tables, commits.spool
    reached: tuple[Checkpoint, dict[str, int]] | None = None
    count, committed_at = 0, time.monotonic()
    with closing(service.feed([table.request for table in tables.values()])) as events:
        while True:
            try:
                event = next(events)
            except (DataError, UnavailableError):
                if reached:
                    commits.commit(*reached)
                raise
            if isinstance(event, Rows):
                if event.undeclared and load.on_new_columns != "ignore":
                    raise DefinitionError(
                        f"{event.table} has properties that the service does not declare, so they have no column: "
                        f"{', '.join(sorted(event.undeclared))}. Have it declare them, or set `new_columns: ignore`."
                    )
                spool.add(event, {column.name for column in tables[event.table].copy.columns})
                context.progress(count := count + len(event.deleted), None)
            elif isinstance(event, Checkpoint):
                reached = event, {name: len(parts) for name, parts in spool.waiting.items()}
                if event.is_last or time.monotonic() - committed_at > _COMMIT_EVERY:
                    commits.commit(*reached)
                    reached, committed_at = None, time.monotonic()
                if event.is_last:
                    return
            else:
                table = tables[event.name.name]
                [new] = [
                    each for each in selected(load, context.environment, service) if each.source.name == event.name
                ]
                if table.request.is_tracked and not new.key:
                    raise DefinitionError(f"The key that {event.name} is sent with is not among the copied columns.")
                # The next run knows only the first shape, and must find the rules that it expects.
                new = replace(new.with_odd(table.copy.odd), fingerprint=table.copy.fingerprint)
                table.copy = settled(new, table.seen.position)
