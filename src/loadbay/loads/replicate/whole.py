"""Reads all of a table, and replaces its copy or writes the differences."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from loadbay.connectors.database import Database
from loadbay.connectors.source import Source
from loadbay.core.names import quote
from loadbay.core.steps import StepResult
from loadbay.core.types import Column
from loadbay.loads.replicate import ranges, staging
from loadbay.loads.replicate.copies import TableCopy
from loadbay.loads.replicate.reading import batches, undecoded
from loadbay.loads.replicate.shape import add_key, evolve, in_target
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.queries import Query
from loadbay.writing.target import Mode, Target, Transaction

# Called in the source's snapshot before any row is read. What it returns is committed as part of the position.
# A first copy that resumes keeps the mark of its first snapshot, so some of its rows may be newer than the mark.
Mark = Callable[[], dict[str, Any]]
# What the cursor method is given. Call it outside any snapshot and transaction.
FirstCopy = Callable[[Mark], StepResult]


def copy_whole(
    source: Source, target: Target, seen: Stream, copy: TableCopy, mark: Mark = dict, mode: Mode | None = None
) -> StepResult:
    """Without `mode`, the copy's method decides. The table's guard is held."""
    database = target.database
    # One statement would not see the moment of the mark.
    stays_inside = copy.is_local and not copy.hashed and mark is dict
    is_staged = ranges.is_large(copy) and not stays_inside and mode is None and not database.is_lake
    if is_staged and not database.columns(target.table):
        return staging.copy_in_ranges(source, target, seen, copy, mark)
    with source.snapshot() as token, target.transaction(seen) as transaction:
        marked, is_new = mark(), not transaction.columns
        columns = evolve(transaction, copy)
        chosen = mode or ("replace" if is_new else _mode(transaction, copy))
        key = in_target(copy.key, copy, columns) if chosen in ("merge", "compare") else []
        if stays_inside and (query := _query(database, target, copy, columns)):
            transaction.write(query, chosen, key)
        elif transaction.takes_raw(chosen) and (raw := undecoded(source, copy, columns, database, target.table)):
            transaction.write(raw, chosen)
        else:
            with closing(_all_batches(source, token, copy, columns)) as rows:
                transaction.write(rows, chosen, key)
        if is_new and mode is None:
            add_key(transaction, copy, columns)
        transaction.advance(transaction.position | marked)
    if is_new or not seen.version:
        staging.discard(database, target.table)
    result = transaction.result
    is_changed = is_new or transaction.changes or result.rows_inserted or result.rows_updated or result.rows_deleted
    result.is_idle, result.message = not is_changed, None if is_new else " ".join(transaction.changes) or None
    return result


def _mode(transaction: Transaction, copy: TableCopy) -> Mode:
    # A replace would empty the columns that the source no longer has.
    return "compare" if copy.method == "compare" or len(transaction.columns) > len(copy.columns) else "replace"


def _all_batches(
    source: Source, token: str | None, copy: TableCopy, columns: Sequence[Column]
) -> Generator[pa.RecordBatch, None, None]:
    sessions, count = ranges.readers(source, copy), 0
    conditions = ranges.split(source, copy) if token and sessions > 1 and ranges.is_large(copy) else [None]
    parts = range(len(conditions))
    read = ranges.across(source, token, sessions, parts, lambda own, at: batches(own, copy, columns, conditions[at]))
    with closing(read):
        for batch in read:
            count += len(batch)
            source.context.progress(count, None)
            yield batch


def _query(database: Database, target: Target, copy: TableCopy, columns: Sequence[Column]) -> Query | None:
    """Return the rows as a query in their own database, unless a value might not arrive as it is."""
    source, declared = database.resolve(copy.source.name), dict(database.declared(target.table))
    own, values = dict(database.declared(source)), []
    for column, into in zip(copy.columns, columns, strict=True):
        value, type = quote(column.name), declared[into.name]
        if own.get(column.name) != type:
            is_bounded = into.length is not None or into.second_digits is not None or into.altered is not None
            if is_bounded or (into.type, into.native) != (column.type, column.native) or database.dialect == "sqlite":
                return None
            value = f"CAST({value} AS {type})"
        values.append(f"{value} AS {quote(into.name)}")
    return Query(f"SELECT {', '.join(values)} FROM {database.name(source)} WHERE {copy.condition() or 'true'}")
