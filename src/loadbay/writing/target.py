"""The one way in which rows reach a table: a transaction that commits them together with their position."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any, Literal

import pyarrow as pa

from loadbay.connectors.database import Database, RawRows
from loadbay.core.buffers import Mask
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepResult
from loadbay.core.types import TEXT, Column, common_type, is_exact_number, type_name
from loadbay.writing import bookkeeping, queries
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.merge import DELIVERY, MANY_ROWS, refuse_repeats, staged, staged_query
from loadbay.writing.queries import Query

Mode = Literal["append", "replace", "merge", "compare"]


class Target:
    """A table of a database, and one feed of it."""

    def __init__(self, database: Database, table: TableName, feed: str) -> None:
        self.database, self.table = database, database.resolve(table)
        if (self.table.schema or "").lower() == bookkeeping.SCHEMA:
            raise DefinitionError(f"The schema {bookkeeping.SCHEMA} is loadbay's own. Load into another.")
        self.stream_id = f"{database.identity(self.table)} < {feed}"

    def stream(self) -> Stream:
        """Read the position. This changes nothing."""
        is_prepared = bookkeeping.is_prepared(self.database)
        return bookkeeping.read_stream(self.database, self.stream_id) if is_prepared else Stream(self.stream_id)

    @contextmanager
    def transaction(self, seen: Stream) -> Iterator["Transaction"]:
        """Commit all or nothing. Raises `LostSwap` if the stream has moved since it was seen."""
        with transactions([self], [seen]) as [transaction]:
            yield transaction


@contextmanager
def transactions(
    targets: Sequence[Target], seen: Sequence[Stream], known: Sequence[list[Column]] | None = None
) -> Iterator[list["Transaction"]]:
    """Commit tables of one database together, all or nothing. `known` are their columns, if those were just read."""
    database = targets[0].database
    with ExitStack() as guards:
        # In one order, so that no two writers wait for each other.
        for target in sorted(targets, key=lambda target: target.stream_id):
            guards.enter_context(database.guard(target.table))
        bookkeeping.prepare(database)
        before = known or [database.columns(target.table) for target in targets]
        parts = [Transaction(database, t.table, c, s.position) for t, c, s in zip(targets, before, seen, strict=True)]
        for part in parts:
            part.shapes = parts[0].shapes
        if schemas := {part.table.schema for part in parts if part.table.schema and not part.columns}:
            # Apart from the rows, since two transactions that create one schema would conflict.
            with database.guard(bookkeeping.STREAMS), database.transaction() if len(schemas) > 1 else nullcontext():
                for schema in sorted(schemas):
                    database.create_schema(schema)
        with database.transaction():
            database.commit_in_order([part.table for part in parts])
            yield parts
            for part in parts:
                if part.is_written:
                    database.context.before_commit(database, part.table)
            receipts = [{"attempt": database.context.attempt_id, **vars(part.result)} for part in parts]
            bookkeeping.swap_all(database, list(zip(seen, (part.position for part in parts), receipts, strict=True)))
            crash_point("before_commit")
    for part, columns in zip(parts, before, strict=True):
        database.context.committed.schema_changes += tuple(part.changes if columns else ())
    crash_point("after_commit")


def streams_of(targets: Sequence[Target]) -> list[Stream]:
    """Read the positions of tables of one database. This changes nothing."""
    ids = [target.stream_id for target in targets]
    is_prepared = targets and bookkeeping.is_prepared(targets[0].database)
    return bookkeeping.read_streams(targets[0].database, ids) if is_prepared else [Stream(id) for id in ids]


class Transaction:
    def __init__(self, database: Database, table: TableName, columns: list[Column], position: dict[str, Any]) -> None:
        self.database, self.table, self.columns, self.position = database, table, columns, position
        self.result = StepResult()
        # What `evolve` did, for the log.
        self.changes: list[str] = []
        self.is_written = False
        self._is_empty = not columns
        # The columns that each definition of a table has given. Tables that commit together share it.
        self.shapes: dict[str, list[Column]] = {}

    def advance(self, position: dict[str, Any]) -> None:
        self.position = position

    def evolve(self, wanted: Sequence[Column]) -> None:
        """Create the table, or add and retype columns, so that it has these. Nothing is ever dropped."""
        database, name = self.database, self.database.name(self.table)
        present = {column.name: column for column in self.columns}
        changed = [new for new in wanted if (old := present.get(new.name)) is None or old.type != new.type]
        if not changed:
            return
        if not present:
            definition = ", ".join(map(self._definition, wanted))
            database.execute(f"CREATE TABLE {name} ({definition})")
            self.changes.append(f"Created {self.table}: {', '.join(f'{c.name} {type_name(c.type)}' for c in wanted)}.")
            self.columns = self.shapes[definition] = self.shapes.get(definition) or database.columns(self.table)
            return
        for column in changed:
            if column.name in present:
                self._retype(present[column.name], column)
            else:
                database.execute(f"ALTER TABLE {name} ADD COLUMN {self._definition(column)}")
                self.changes.append(f'Added the column "{column.name}" {type_name(column.type)} to {self.table}.')
        self.columns = database.columns(self.table)

    def widen(self, old: Column, new: Column) -> None:
        """Give the column a type that holds both the old values and the new."""
        database, table = self.database, self.table
        if old.native == new.native and old.type == new.type:
            length = old.length and new.length and max(old.length, new.length)
            wider = Column(old.name, old.type, length=length, native=old.native)
        elif new.is_any_number and is_exact_number(old.type):
            wider = replace(new, name=old.name)
        else:
            wider = Column(old.name, TEXT if old.native or new.native else common_type(old.type, new.type))
        if database.sql_type(wider) == database.sql_type(old) and old.second_digits is None:
            return
        change = f'"{old.name}" of {table} from {database.sql_type(old)} to {database.sql_type(wider)}'
        try:
            database.retype(table, old, wider)
        except (DataError, DefinitionError) as error:
            advice = "Drop what depends on the column, or change its type yourself."
            raise DataError(f"The column must widen, {change}, and the database refuses: {error}. {advice}") from error
        self.changes.append(f"Widened the column {change}.")
        self.columns = database.columns(table)

    def empty_column(self, name: str) -> None:
        self.database.execute(f"UPDATE {self.database.name(self.table)} SET {quote(name)} = NULL")

    def drop_column(self, name: str) -> None:
        self.database.execute(f"ALTER TABLE {self.database.name(self.table)} DROP COLUMN {quote(name)}")
        self.columns = self.database.columns(self.table)

    def write(
        self,
        rows: Iterable[pa.RecordBatch] | Query | RawRows,
        mode: Mode,
        key: Sequence[str] = (),
        *,
        may_reshape: bool = False,
    ) -> None:
        """Write batches that are cast to the table's types, or a query's rows.

        Each batch may have any of the table's columns, but in a compare all have the same. A replace with a key
        replaces only those partitions, and its batches have the column `DELIVERY`.

        A query makes a table that is missing. One that exists must have its columns and types, or `may_reshape`.
        """
        if isinstance(rows, Query):
            self._write_query(rows, mode, key, may_reshape)
        elif isinstance(rows, RawRows):
            self._write_raw(rows, mode)
        else:
            self._write_batches(self._watched(rows), mode, key)
        self.is_written, self._is_empty = bool(self.columns), False

    def merge_likely_new(self, rows: pa.RecordBatch, is_new: Mask, key: Sequence[str]) -> None:
        """Merge rows with distinct keys. Those that should be new skip the stage if the table refuses repeats."""
        if is_new.sum() >= MANY_ROWS and not any(rows[name].null_count for name in key):
            new = rows.filter(pa.array(is_new))
            if self.database.copy_in_unless_present(self.table, self._named(rows.schema.names), key, new):
                self.result.rows_inserted += len(new)
                rows = rows.filter(pa.array(~is_new))
        self.write(filter(len, [rows]), "merge", key)

    def add_lacking(self, batches: Iterable[pa.RecordBatch], compared: Sequence[str], among: str) -> None:
        """Append each row as often as the batches have it more than the table's rows that meet the condition."""
        for names, run in groupby(self._watched(batches), lambda batch: batch.schema.names):
            with staged(self.database, self._named(names), (), run) as stage:
                self.result.rows_inserted += stage.add_lacking_to(self.table, self._named(compared), among)
        self.is_written, self._is_empty = True, False

    def create_view(self, query: Query) -> None:
        database, name = self.database, self.database.name(self.table)
        verb = "CREATE OR REPLACE" if self.columns else "CREATE"
        database.execute(f"{verb} VIEW {name} AS {query.sql}")
        # SQLite accepts any view, and only finds its faults when it is read.
        database.rows(f"SELECT 1 FROM {name} LIMIT 0")
        self.is_written = True

    def delete(self, condition: str, *parameters: object) -> None:
        statement = f"DELETE FROM {self.database.name(self.table)} WHERE {condition}"
        self.result.rows_deleted += self.database.execute(statement, *parameters)

    def delete_matching(self, values: pa.RecordBatch, condition: str = "true", *parameters: object) -> None:
        """Delete the rows that have these values, which are in the table's types, and meet a condition on `t`."""
        with staged(self.database, self._named(values.schema.names), values.schema.names, [values]) as stage:
            self.result.rows_deleted += stage.delete_from(self.table, condition, *parameters)

    def takes_raw(self, mode: Mode) -> bool:
        """Whether a write without a key would go straight into the table, as undecoded rows must."""
        return mode == "append" or (
            mode == "replace" and (self._is_empty or not self.database.referenced_key(self.table))
        )

    def _write_raw(self, rows: RawRows, mode: Mode) -> None:
        if mode == "replace" and not self._is_empty:
            self.delete("true")
        with closing(rows.pieces):
            watched = replace(rows, pieces=self._watched(rows.pieces))
            self.result.rows_inserted += self.database.copy_raw(self.table, watched)

    def _write_query(self, query: Query, mode: Mode, key: Sequence[str], may_reshape: bool) -> None:
        database, table, name = self.database, self.table, self.database.name(self.table)
        if not self.columns:
            made = database.execute(f"CREATE TABLE {name} AS SELECT * FROM {query.source}", *query.parameters)
            self.result.rows_inserted += made or database.rows(f"SELECT count(*) FROM {name}")[0][0]
            self.columns = database.columns(table)
            if key:
                refuse_repeats(database, table, database.spelled(table, key))
            return
        names = self._fit(query, keeps_rows=mode in ("append", "merge"), may_reshape=may_reshape)
        if mode == "replace" and (referenced := database.referenced_key(table)):
            mode, key = "compare", referenced
        if mode in ("merge", "compare"):
            with staged_query(database, names, key, query) as stage:
                compare = partial(stage.compare_into, columns=self._named(names))
                self.result.add((compare if mode == "compare" else stage.merge_into)(table))
            return
        if mode == "replace":
            self.delete("true")
        insert = f"INSERT INTO {name} ({', '.join(map(quote, names))}) SELECT * FROM {query.source}"
        self.result.rows_inserted += database.execute(insert, *query.parameters)

    def _fit(self, query: Query, *, keeps_rows: bool, may_reshape: bool) -> list[str]:
        """Return the query's columns, once the table has their very types, so that no value is cast."""
        database, table = self.database, self.table
        old, new = database.declared(table), database.describe(query.source, *query.parameters)
        if old != new and (may_reshape or not set(new) <= set(old)):
            difference = f"{table} has ({queries.listed(old)}), and the query gives ({queries.listed(new)})."
            if not may_reshape:
                raise DefinitionError(f"{difference} loadbay did not make it so. Cast the columns, or drop the table.")
            if not keeps_rows:
                queries.reshape(database, table, old, new)
            elif set(old) <= set(new):
                queries.add_columns(database, table, [column for column in new if column not in old])
            else:
                raise DefinitionError(f"{difference} Cast the columns, or run with --full to keep only today's rows.")
            self.columns = database.columns(table)
            if database.declared(table) != old:
                self.changes.append(f"The columns of {table} are now: {', '.join(c.name for c in self.columns)}.")
        return [name for name, _ in new]

    def _write_batches(self, batches: Iterator[pa.RecordBatch], mode: Mode, key: Sequence[str]) -> None:
        if mode == "compare":
            self._compare(batches, key)
            return
        if mode == "replace" and not key and not self._is_empty:
            # Deleting a row that stays would break or cascade along a foreign key.
            if referenced := self.database.referenced_key(self.table):
                self._apply_difference(batches, referenced)
                return
            # TRUNCATE would show a reader with an older snapshot no rows at all.
            self.delete("true")
        for names, run in groupby(batches, lambda batch: batch.schema.names):
            columns = self._named(names)
            if key:
                with staged(self.database, columns, key, run) as stage:
                    apply = stage.merge_into if mode == "merge" else stage.replace_partitions_of
                    self.result.add(apply(self.table))
            else:
                self.result.rows_inserted += self.database.copy_in(self.table, columns, run)

    def _compare(self, batches: Iterator[pa.RecordBatch], key: Sequence[str]) -> None:
        if (first := next(batches, None)) is None:
            self.delete("true")
            return
        columns = self._named(first.schema.names)
        with staged(self.database, columns, key, chain([first], batches)) as stage:
            self.result.add(stage.compare_into(self.table, columns))

    def _apply_difference(self, batches: Iterator[pa.RecordBatch], key: Sequence[str]) -> None:
        first = next(batches, None)
        if first is None:
            self.delete("true")
            return
        if missing := [name for name in key if name not in first.schema.names]:
            raise DataError(f'the column "{missing[0]}" is missing, and a foreign key points at it')
        columns = [column for column in self.columns if column.name in first.schema.names or not column.has_default]
        complete = (_with_columns(batch, columns) for batch in chain([first], batches))
        with staged(self.database, columns, key, complete) as stage:
            self.result.rows_deleted += stage.delete_others_from(self.table)
            self.result.add(stage.merge_into(self.table))

    def _watched(self, batches: Iterable[Any]) -> Generator[Any, None, None]:
        for batch in batches:
            self.database.context.check_canceled()
            yield batch
            crash_point("in_write")

    def _named(self, names: Sequence[str]) -> list[Column]:
        by_name = {column.name: column for column in (*self.columns, DELIVERY)}
        return [by_name[name] for name in names]

    def _retype(self, old: Column, new: Column) -> None:
        change = f'"{new.name}" of {self.table} from {type_name(old.type)} to {type_name(new.type)}'
        advice = "Drop what depends on the column, or change its type yourself."
        try:
            self.database.retype(self.table, old, replace(new, native=None))
        except (DataError, DefinitionError) as error:
            raise DataError(f"the column must widen, {change}, and the database refuses: {error}. {advice}") from error
        self.changes.append(f"Widened the column {change}.")

    def _definition(self, column: Column) -> str:
        return f"{quote(column.name)} {self.database.sql_type(column)}"


def _with_columns(batch: pa.RecordBatch, columns: Sequence[Column]) -> pa.RecordBatch:
    names = batch.schema.names
    values = [batch[column.name] if column.name in names else pa.nulls(len(batch), column.type) for column in columns]
    return pa.record_batch(values, names=[column.name for column in columns])
