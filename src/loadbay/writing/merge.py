"""Applies staged rows to a table by key. It is specified here once, in SQL that every target reads."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from loadbay.connectors.database import Database
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepResult
from loadbay.core.types import Column
from loadbay.writing.queries import Query, repeated, sample

_ORDER = Column("_loadbay_order", pa.int64())
# In batches that replace partitions: all the rows with a partition's highest number stay.
DELIVERY = Column("_loadbay_delivery", pa.int64())
MANY_ROWS, _MOST_KEYS_HELD = 1000, 500_000


@dataclass(frozen=True)
class Stage:
    """Rows in a temporary table, only the latest for each key."""

    database: Database
    table: TableName
    columns: Sequence[str]
    key: Sequence[str]
    # The columns of the key in which some row is NULL.
    nullable: set[str]
    # Whether it is known to have few rows.
    is_small: bool = False

    def merge_into(self, table: TableName, changed: str = "true") -> StepResult:
        """Update the rows whose key is staged, and insert the others. Columns that are not staged stay as they are."""
        target, stage, matched = self.database.name(table), self.database.name(self.table), self._matched()
        names = ", ".join(map(quote, self.columns))
        is_plain = changed == "true" and not self.nullable
        if is_plain and (merged := self.database.upsert(table, self.table, self.columns, self.key)):
            return merged
        if changed == "true" and self._is_quicker_to_rewrite(table):
            written = self.replace_partitions_of(table)
            return StepResult(
                rows_inserted=written.rows_inserted - written.rows_deleted, rows_updated=written.rows_deleted
            )
        changes = ", ".join(f"{quote(name)} = s.{quote(name)}" for name in self._to_update(table))
        execute, update = self.database.execute, f"UPDATE {target} AS t SET {changes} FROM {stage} AS s"
        updated = execute(f"{update} WHERE {matched} AND ({changed})") if changes else 0
        if self.database.dialect == "sqlite":
            # It has no anti-join, and would scan the table once for each staged row.
            found = f"SELECT s.{_ORDER.name} FROM {target} AS t JOIN {stage} AS s ON {matched}"
            is_new = f"{_ORDER.name} NOT IN ({found})"
        else:
            is_new = f"NOT EXISTS (SELECT 1 FROM {target} AS t WHERE {matched})"
        inserted = execute(f"INSERT INTO {target} ({names}) SELECT {names} FROM {stage} AS s WHERE {is_new}")
        return StepResult(rows_inserted=inserted, rows_updated=updated)

    def compare_into(self, table: TableName, columns: Sequence[Column]) -> StepResult:
        """Make the table hold exactly the staged rows in these columns, and touch no row that is right already."""
        database, result = self.database, StepResult()
        target, stage = database.name(table), database.name(self.table)
        if self.key:
            result.rows_deleted = self.delete_others_from(table)
            result.add(self.merge_into(table, self._differ(columns)))
            counts = f"SELECT (SELECT count(*) FROM {target}) = (SELECT count(*) FROM {stage})"
            # Keys that are equal but not the same, such as 1.0 and 1.00, and keys held twice are left for below.
            key = [column for column in columns if column.name in self.key]
            respelled = f"SELECT 1 FROM {target} AS t JOIN {stage} AS s ON {self._matched()} WHERE {self._differ(key)}"
            if database.rows(counts)[0][0] and not database.rows(f"{respelled} LIMIT 1"):
                return result
        self._refuse_hidden_row_id([name for name, _ in database.declared(table)])
        result.rows_deleted += database.execute(f"DELETE FROM {target} WHERE {self._surplus(target, stage, columns)}")
        result.rows_inserted += self.add_lacking_to(table, columns)
        return result

    def add_lacking_to(self, table: TableName, columns: Sequence[Column], among: str = "true") -> int:
        """Insert the copies of each row beyond those that the table has `among` its rows, judged by these columns."""
        self._refuse_hidden_row_id(self.columns)
        target, stage = self.database.name(table), self.database.name(self.table)
        names, lacking = ", ".join(map(quote, self.columns)), self._surplus(stage, target, columns, among)
        return self.database.execute(f"INSERT INTO {target} ({names}) SELECT {names} FROM {stage} WHERE {lacking}")

    def replace_partitions_of(self, table: TableName) -> StepResult:
        target, stage = self.database.name(table), self.database.name(self.table)
        names = ", ".join(quote(name) for name in self.columns if name != DELIVERY.name)
        deleted = self.delete_from(table)
        inserted = self.database.execute(f"INSERT INTO {target} ({names}) SELECT {names} FROM {stage}")
        return StepResult(rows_inserted=inserted, rows_deleted=deleted)

    def delete_from(self, table: TableName, condition: str = "true", *parameters: object) -> int:
        staged = f"SELECT 1 FROM {self.database.name(self.table)} AS s WHERE {self._matched()}"
        statement = f"DELETE FROM {self.database.name(table)} AS t WHERE ({condition}) AND EXISTS ({staged})"
        return self.database.execute(statement, *parameters)

    def delete_others_from(self, table: TableName) -> int:
        staged = f"SELECT 1 FROM {self.database.name(self.table)} AS s WHERE {self._matched()}"
        return self.database.execute(f"DELETE FROM {self.database.name(table)} AS t WHERE NOT EXISTS ({staged})")

    def values_in(self, table: TableName, key: Sequence[str], column: str) -> pa.Table:
        """Return the table's `value` of a column for the staged rows that it has, and the `row` number of each."""
        stage, matched = self.database.name(self.table), replace(self, key=key)._matched()
        joined = f"{stage} AS s JOIN {self.database.name(table)} AS t ON {matched}"
        query = f'SELECT s.{_ORDER.name} AS "row", t.{quote(column)} AS "value" FROM {joined}'
        self.database.index_stage(self.table, key)
        return pa.Table.from_batches(list(self.database.read(query)))

    def drop_superseded(self) -> None:
        stage, key = self.database.name(self.table), ", ".join(map(quote, self.key))
        age = DELIVERY.name if DELIVERY.name in self.columns else _ORDER.name
        if self.database.rows(f"SELECT 1 FROM {stage} GROUP BY {key} HAVING min({age}) < max({age}) LIMIT 1"):
            rank = f"rank() OVER (PARTITION BY {key} ORDER BY {age} DESC)"
            earlier = f"SELECT n FROM (SELECT {_ORDER.name} AS n, {rank} AS r FROM {stage}) AS ranked WHERE r > 1"
            self.database.execute(f"DELETE FROM {stage} WHERE {_ORDER.name} IN ({earlier})")

    def _is_quicker_to_rewrite(self, table: TableName) -> bool:
        """DuckDB only marks deleted rows, but compresses every row group that has an updated one again."""
        database = self.database
        if database.dialect != "duckdb" or self.is_small:
            return False
        joined = f"{database.name(table)} AS t JOIN {database.name(self.table)} AS s ON {self._matched()}"
        rows, keys = database.rows(f"SELECT count(*), count(DISTINCT s.{_ORDER.name}) FROM {joined}")[0]
        # The result must be that of an update: no column lost, no second row of a key, no foreign key broken.
        return (
            MANY_ROWS <= rows == keys
            and len(self.key) < len(self.columns) == len(database.declared(table))
            and not database.referenced_key(table)
        )

    def _to_update(self, table: TableName) -> list[str]:
        database, names = self.database, [name for name in self.columns if name not in self.key]
        if not names or database.dialect != "duckdb" or not database.referenced_key(table):
            return names
        # DuckDB sets an indexed column by deleting the row, which a foreign key forbids, even if the value stays.
        tests = ", ".join(f"bool_or(t.{name} IS DISTINCT FROM s.{name})" for name in map(quote, names))
        joined = f"{database.name(table)} AS t JOIN {database.name(self.table)} AS s ON {self._matched()}"
        return list(compress(names, database.rows(f"SELECT {tests} FROM {joined}")[0]))

    def _differ(self, columns: Sequence[Column]) -> str:
        pairs = zip(self.database.image("t", columns), self.database.image("s", columns), strict=True)
        return _any([f"NOT ({self.database.same(t, s)})" for t, s in pairs])

    def _refuse_hidden_row_id(self, names: Sequence[str]) -> None:
        if hiding := [name for name in names if name.lower() in self.database.row_id]:
            raise DefinitionError(f'The column "{hiding[0]}" hides the database\'s own. Rename it, or give a key.')

    def _surplus(self, first: str, second: str, columns: Sequence[Column], among: str = "true") -> str:
        """Return the condition for those copies of each row in the first table beyond its copies in the second."""
        row_id, image = self.database.row_id, self.database.image("t", columns)
        ids, values = (", ".join(f"{x}{n}" for n in range(len(own))) for x, own in (("i", row_id), ("v", image)))
        fields = ", ".join(f"{e} AS {x}{n}" for x, own in (("i", row_id), ("v", image)) for n, e in enumerate(own))
        others = ", ".join([*["NULL"] * len(row_id), *image])
        both = f"SELECT {fields}, 1 AS side FROM {first} AS t UNION ALL SELECT {others}, -1 FROM {second} AS t"
        both += f" WHERE {among}"
        # Each of the second's rows comes first and cancels one of the first's.
        balance = f"sum(side) OVER (PARTITION BY {values} ORDER BY side ROWS UNBOUNDED PRECEDING)"
        counted = f"SELECT {ids}, {balance} AS balance FROM ({both}) AS u"
        return f"({', '.join(row_id)}) IN (SELECT {ids} FROM ({counted}) AS w WHERE balance > 0)"

    def _matched(self) -> str:
        sides = ((name, f"t.{quote(name)}", f"s.{quote(name)}") for name in self.key)
        same = self.database.same
        return " AND ".join(same(t, s) if name in self.nullable else f"{t} = {s}" for name, t, s in sides)


@contextmanager
def staged(
    database: Database, columns: Sequence[Column], key: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[Stage]:
    """For use in a transaction, whose rollback removes the stage."""
    stage = Stage(database, database.temporary("_loadbay_stage"), [column.name for column in columns], key, set())
    # Whole numbers are equal in Arrow only if they are in the database, and Arrow finds repeats ten times as fast.
    is_number = len(key) == 1 and any(c.name == key[0] and pa.types.is_integer(c.type) for c in columns)
    keys: list[pa.Array] = []
    first = 0

    def numbered() -> Iterator[pa.RecordBatch]:
        nonlocal first
        for batch in batches:
            if is_number and first < _MOST_KEYS_HELD:
                keys.append(pa.concat_arrays([batch[key[0]]]))
            stage.nullable.update(name for name in key if batch[name].null_count)
            yield batch.append_column(_ORDER.name, pa.array(np.arange(first, first + len(batch))))
            first += len(batch)

    definitions = ", ".join(f"{quote(column.name)} {database.sql_type(column)}" for column in (*columns, _ORDER))
    database.execute(f"CREATE TEMPORARY TABLE {quote(stage.table.name)} ({definitions})")
    database.copy_in(stage.table, [*columns, _ORDER], numbered())
    if key:
        database.index_stage(stage.table, key)
        if not keys or len(pa.chunked_array(keys).unique()) < first:
            stage.drop_superseded()
    yield replace(stage, is_small=first < MANY_ROWS)
    database.execute(f"DROP TABLE {database.name(stage.table)}")


@contextmanager
def staged_query(database: Database, columns: Sequence[str], key: Sequence[str], query: Query) -> Iterator[Stage]:
    """The same for a query. Its rows have no order, so none of two with one key can win."""
    stage = Stage(database, database.temporary("_loadbay_stage"), columns, (), set())
    name, numbered = database.name(stage.table), f"SELECT q.*, row_number() OVER () AS {_ORDER.name}"
    database.execute(
        f"CREATE TEMPORARY TABLE {quote(stage.table.name)} AS {numbered} FROM {query.source}", *query.parameters
    )
    if key:
        key = database.spelled(stage.table, key)
        database.index_stage(stage.table, key)
        refuse_repeats(database, stage.table, key)
        nulls = database.rows(f"SELECT {', '.join(f'count(*) - count({quote(each)})' for each in key)} FROM {name}")
        stage = replace(stage, key=key, nullable=set(compress(key, nulls[0])))
    yield stage
    database.execute(f"DROP TABLE {name}")


def refuse_repeats(database: Database, table: TableName, key: Sequence[str], origin: str = "The query") -> None:
    count, rows = sample(database, Query(repeated(database.name(table), key)))
    if count:
        keys = f"{count:,} key{'s' * (count != 1)}"
        raise DataError(f"{origin} gives {keys} more than once. Mend it, or add a column to `key`:\n{rows}")


def _any(conditions: Sequence[str]) -> str:
    """Nest them evenly, since SQLite limits an expression's depth."""
    half = len(conditions) // 2
    return f"({_any(conditions[:half])} OR {_any(conditions[half:])})" if half else conditions[0]
