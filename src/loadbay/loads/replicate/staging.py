"""The first copy of a large table. Its ranges commit one by one into a table that at last takes the copy's name."""

import hashlib
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from loadbay.connectors import open_database
from loadbay.connectors.database import Database
from loadbay.connectors.source import Source
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DataError, FailedTestError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepResult
from loadbay.loads.replicate import ranges
from loadbay.loads.replicate.copies import FEED, TableCopy, is_outdated
from loadbay.loads.replicate.reading import batches, undecoded
from loadbay.loads.replicate.shape import add_key, evolve, target_columns
from loadbay.writing import bookkeeping
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target, Transaction


def copy_in_ranges(
    source: Source, target: Target, seen: Stream, copy: TableCopy, mark: Callable[[], dict[str, Any]]
) -> StepResult:
    """The target does not exist, and its guard is held."""
    stage = Target(target.database, stage_of(target.database, target.table), FEED)
    try:
        with source.snapshot() as token:
            if not _can_resume(source, stage, copy):
                discard(target.database, target.table)
                with stage.transaction(stage.stream()) as transaction:
                    transaction.advance(seen.position)
                    evolve(transaction, copy)
                    plan = {"ranges": ranges.split(source, copy), "copy_of": [target.table.schema, target.table.name]}
                    transaction.advance(transaction.position | mark() | plan)
            position = stage.stream().position
            del position["copy_of"]
            rows = _fill(source, token, stage, copy, position.pop("ranges"))
        with target.transaction(seen) as transaction:
            transaction.advance(position)
            _publish(transaction, stage.table, copy)
            transaction.result.rows_inserted = rows
    except (DataError, FailedTestError):
        # The source has to be mended, and the ranges that are done would not show that.
        discard(target.database, target.table)
        raise
    return transaction.result


def stage_of(database: Database, table: TableName) -> TableName:
    """It is in the copy's own schema, whose default grants it gets."""
    digest = hashlib.sha256(database.identity(table).encode()).hexdigest()[:16]
    return TableName(table.schema, f"{bookkeeping.SCHEMA}_stage_{digest}")


def discard(database: Database, table: TableName) -> None:
    """Remove what an unfinished first copy of the table has left, if anything."""
    stage = database.resolve(stage_of(database, table))
    if bookkeeping.is_prepared(database) and bookkeeping.feeds_of(database, stage):
        with database.transaction():
            database.execute(f"DROP TABLE IF EXISTS {database.name(stage)}")
            bookkeeping.forget(database, stage)


def _can_resume(source: Source, stage: Target, copy: TableCopy) -> bool:
    position, columns = stage.stream().position, stage.database.columns(stage.table)
    is_same = len(columns) == len(copy.columns) and not is_outdated(copy, position)
    return is_same and ranges.split_column(source, copy) is not None


def _fill(source: Source, token: str | None, stage: Target, copy: TableCopy, conditions: list[str | None]) -> int:
    """Copy the ranges that have no position yet, and return the rows of all."""
    database, table, context = stage.database, stage.table, stage.database.context
    columns, feeds = target_columns(database, copy, database.columns(table)), set(bookkeeping.feeds_of(database, table))
    left = [part for part in range(len(conditions)) if f"range {part}" not in feeds]
    if done := len(conditions) - len(left):
        context.log("info", f"Going on with the first copy: {done:,} of {len(conditions):,} ranges are done.")

    def copy_range(reader: Source, part: int) -> Generator[int, None, None]:
        with open_database(database.connection, context) as writer, writer.transaction():
            if raw := undecoded(reader, copy, columns, writer, table, conditions[part]):
                rows = writer.copy_raw(table, raw)
            else:
                with closing(batches(reader, copy, columns, conditions[part])) as read:
                    rows = writer.copy_in(table, columns, read)
            bookkeeping.swap(writer, Stream(f"{database.identity(table)} < range {part}"), {}, {"rows_inserted": rows})
        crash_point("after_range")
        yield rows

    sessions, total = 1 if database.dialect == "sqlite" else ranges.readers(source, copy), 0
    with closing(ranges.across(source, token, sessions, left, copy_range)) as copied:
        for count, rows in enumerate(copied, done + 1):
            total += rows
            context.progress(total, count / len(conditions))
    return int(database.rows(f"SELECT count(*) FROM {database.name(table)}")[0][0]) if done else total


def _publish(transaction: Transaction, stage: TableName, copy: TableCopy) -> None:
    database, table = transaction.database, transaction.table
    # In SQLite the schema is part of the name.
    name = database.name(table) if database.dialect == "sqlite" else quote(table.name)
    database.execute(f"ALTER TABLE {database.name(stage)} RENAME TO {name}")
    bookkeeping.forget(database, stage)
    transaction.columns, transaction.is_written = database.columns(table), True
    add_key(transaction, copy, target_columns(database, copy, transaction.columns))
