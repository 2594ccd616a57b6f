"""The step that brings one table up to date."""

from dataclasses import replace
from functools import partial

from loadbay.connectors import open_database, open_source
from loadbay.connectors.database import Database
from loadbay.connectors.source import NeedsText
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions, StepContext, StepResult
from loadbay.loads.replicate.copies import FEED, TableCopy, is_outdated, settled
from loadbay.loads.replicate.whole import copy_whole
from loadbay.writing import bookkeeping
from loadbay.writing.target import Target


def replicate(copy: TableCopy, options: RunOptions, context: StepContext) -> StepResult:
    while True:
        try:
            return _replicate(copy, options, context)
        except NeedsText as error:
            if (wider := copy.with_odd([error.column])) == copy:
                raise
            context.log("info", f'The column "{error.column}" of {copy.source.name} is read as text: {error.reason}.')
            copy = wider


def _replicate(copy: TableCopy, options: RunOptions, context: StepContext) -> StepResult:
    connection, has_range = context.environment.connection, (options.start, options.end) != (None, None)
    if copy.problem:
        raise DefinitionError(copy.problem)
    if has_range and copy.method != "cursor":
        return StepResult(message="Left as it is: --from and --to are for tables with a cursor.")
    with (
        open_database(connection(copy.target_connection), context) as database,
        open_source(connection(copy.source_connection), context, database.connection) as source,
    ):
        target = Target(database, copy.target, FEED)
        # Held from the first look at the position to the commit, so no swap is ever lost.
        with database.guard(target.table):
            seen = target.stream()
            if not seen.version:
                _refuse_foreign(database, target)
            copy = settled(copy, seen.position)
            whole = partial(copy_whole, source, target, seen, copy)
            if copy.method != "cursor":
                return whole()
            from loadbay.loads.replicate import cursor

            if seen.version and is_outdated(copy, seen.position):
                if has_range:
                    raise DefinitionError(f"{target.table} must be copied anew. Run once without --from and --to.")
                options = replace(options, full=True)
            return cursor.run(source, target, copy, options, whole)


def _refuse_foreign(database: Database, target: Target) -> None:
    # Asking takes a scan of all positions, which a table that is not there yet does not need.
    if not database.is_prepared or not database.columns(target.table):
        return
    if set(bookkeeping.feeds_of(database, target.table)) - {FEED}:
        raise DefinitionError(
            f"{target.table} is filled by another load. Give `to` another name, or retire that load with `loadbay drop`."
        )
