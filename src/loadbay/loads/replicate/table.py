"""The step that brings one table up to date."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from loadbay.connectors import open_database, open_source
from loadbay.connectors.source import NeedsText, Source
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions, StepContext, StepResult
from loadbay.loads.replicate.copies import FEED, TableCopy, is_outdated, settled
from loadbay.loads.replicate.whole import copy_whole
from loadbay.writing import bookkeeping
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target


def replicate(copy: TableCopy, options: RunOptions, context: StepContext) -> StepResult:
    if copy.problem:
        raise DefinitionError(copy.problem)
    if _has_range(options) and copy.method != "cursor":
        return StepResult(message="Left as it is: --from and --to are for tables with a cursor.")
    with opened(copy, context) as (source, target):
        seen = target.stream()
        if not seen.version:
            refuse_foreign(target)
        return with_odd_as_text(partial(_update, source, target, seen, options), settled(copy, seen.position), context)


@contextmanager
def opened(copy: TableCopy, context: StepContext) -> Iterator[tuple[Source, Target]]:
    """The table's guard is held from the first look at its position to the commit, so no swap is ever lost."""
    connection = context.environment.connection
    with (
        open_database(connection(copy.target_connection), context) as database,
        open_source(connection(copy.source_connection), context, database.connection) as source,
    ):
        target = Target(database, copy.target, FEED)
        with database.guard(target.table):
            if copy.is_local and database.dialect == "sqlite":
                # In any other mode, the source's snapshot would keep the target from committing.
                database.execute("PRAGMA journal_mode = WAL")
            yield source, target


def with_odd_as_text(work: Callable[[TableCopy], StepResult], copy: TableCopy, context: StepContext) -> StepResult:
    """Start again whenever a column turns out to hold a value that only text can carry."""
    while True:
        try:
            return work(copy)
        except NeedsText as error:
            if (wider := copy.with_odd([error.column])) == copy:
                raise
            context.log("info", f'The column "{error.column}" of {copy.source.name} is read as text: {error.reason}.')
            copy = wider


def _update(source: Source, target: Target, seen: Stream, options: RunOptions, copy: TableCopy) -> StepResult:
    whole = partial(copy_whole, source, target, seen, copy)
    if copy.method != "cursor":
        return whole()
    from loadbay.loads.replicate import cursor

    if seen.version and is_outdated(copy, seen.position):
        if _has_range(options):
            raise DefinitionError(f"{target.table} must be copied anew. Run once without --from and --to.")
        options = replace(options, full=True)
    return cursor.run(source, target, seen, copy, options, whole)


def _has_range(options: RunOptions) -> bool:
    return (options.start, options.end) != (None, None)


def refuse_foreign(target: Target) -> None:
    database = target.database
    feeds = bookkeeping.feeds_of(database, target.table) if database.is_prepared else []
    if feeds and database.columns(target.table):
        raise DefinitionError(
            f"{target.table} is filled by another load. Give `to` another name, or retire that with `loadbay drop`."
        )
