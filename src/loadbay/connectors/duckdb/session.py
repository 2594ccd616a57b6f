"""A session on a DuckDB file."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa
from pyarrow import types

from loadbay.connectors.database import Database, database_file
from loadbay.connectors.duckdb.files import shared_file
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError, LoadbayError, UnavailableError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, TIME, TIMESTAMP, TIMESTAMPTZ, Column

_TYPES = {
    "VARCHAR": TEXT,
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "UTINYINT": pa.uint8(),
    "USMALLINT": pa.uint16(),
    "UINTEGER": pa.uint32(),
    "UBIGINT": pa.uint64(),
    "HUGEINT": pa.decimal128(38, 0),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "TIME": TIME,
    "TIMESTAMP": TIMESTAMP,
    "TIMESTAMP_S": pa.timestamp("s"),
    "TIMESTAMP_MS": pa.timestamp("ms"),
    "TIMESTAMP_NS": pa.timestamp("ns"),
    "TIMESTAMP WITH TIME ZONE": TIMESTAMPTZ,
    "BLOB": pa.binary(),
}
_SQL_TYPES = {type: name for name, type in _TYPES.items()}
_DATA_ERRORS = (duckdb.DataError, duckdb.IntegrityError, duckdb.InvalidInputException)
_CHANGES = ("INSERT", "UPDATE", "DELETE", "MERGE_INTO", "COPY")
_TEMPORARY = "\0temp"
_ROW_GROUP, _ROW_GROUP_BYTES = 122_880, 32 << 20


class DuckDB(Database):
    dialect = "duckdb"
    driver_error = duckdb.Error
    holds_nested = True

    def __init__(self, connection: Connection, context: StepContext, *, create: bool = True) -> None:
        super().__init__(connection, context)
        path = database_file(connection, context.environment.root)
        self._file = shared_file(path) if create or path.exists() else None
        self._session = self._file.join(connection, context) if self._file else duckdb.connect()

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._sorting_errors():
            return self._session.execute(sql, parameters or None).fetchall()

    def execute(self, sql: str, *parameters: object) -> int:
        changed = self.rows(sql, *parameters)
        return int(changed[0][0]) if changed and isinstance(changed[0][0], int) else 0

    def run(self, sql: str) -> pa.Table | int | None:
        result: pa.Table | int | None = None
        with self._sorting_errors():
            self._session.execute("SET TimeZone = 'UTC'")
            for statement in self._session.extract_statements(sql):
                if statement.type.name in _CHANGES and not re.search(r"(?i)\breturning\b", statement.query):
                    result = self.execute(statement.query)
                else:
                    relation = self._session.sql(statement.query)
                    result = None if relation is None else relation.to_arrow_table()
        return result

    def copy_in(self, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> int:
        failures: list[BaseException] = []

        def guarded() -> Iterator[pa.RecordBatch]:
            # DuckDB would hand the source's error back as mere text.
            try:
                yield from _in_row_groups(batches)
            except Exception as error:
                failures.append(error)

        schema = pa.schema([(column.name, column.type) for column in columns])
        names = ", ".join(quote(column.name) for column in columns)
        with self._sorting_errors():
            self._session.register("_loadbay_rows", pa.RecordBatchReader.from_batches(schema, guarded()))
        count = self.execute(f"INSERT INTO {self.name(table)} ({names}) SELECT * FROM _loadbay_rows")
        if failures:
            raise failures[0]
        return count

    def resolve(self, table: TableName) -> TableName:
        return TableName(table.schema or "main", table.name)

    def columns(self, table: TableName) -> list[Column]:
        found = self.rows(
            "SELECT column_name, data_type, is_nullable, column_default IS NOT NULL FROM duckdb_columns() "
            "WHERE database_name = $1 AND lower(schema_name) = lower($2) AND lower(table_name) = lower($3) "
            "ORDER BY column_index",
            self._catalog,
            table.schema,
            table.name,
        )
        return [self._column(table, *facts) for facts in found]

    def sql_type(self, column: Column) -> str:
        if types.is_decimal(column.type):
            return f"DECIMAL({column.type.precision},{column.type.scale})"
        if types.is_nested(column.type):
            return str(self._session.from_arrow(pa.table({"value": pa.nulls(0, column.type)})).types[0])
        return column.native or _SQL_TYPES[column.type]

    def referenced_key(self, table: TableName) -> list[str]:
        keys = self.rows(
            "SELECT referenced_column_names FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY' "
            "AND database_name = $1 AND lower(schema_name) = lower($2) AND lower(referenced_table) = lower($3)",
            self._catalog,
            table.schema,
            table.name,
        )
        return list(keys[0][0]) if keys else []

    def create_schema(self, name: str) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(self._catalog)}.{quote(name)}")

    def temporary(self, name: str) -> TableName:
        return TableName(_TEMPORARY, name)

    def name(self, table: TableName) -> str:
        # Without the catalog, a schema that is named like the file would be ambiguous.
        prefix = "temp" if table.schema == _TEMPORARY else f"{quote(self._catalog)}.{quote(table.schema or 'main')}"
        return f"{prefix}.{quote(table.name)}"

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()
        if self._file:
            self._file.leave()

    @cached_property
    def _catalog(self) -> str:
        return str(self.rows("SELECT current_database()")[0][0])

    def _column(self, table: TableName, name: str, sql_type: str, nullable: bool, has_default: bool) -> Column:
        type = _TYPES.get(sql_type)
        if decimal := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", sql_type):
            type = pa.decimal128(int(decimal[1]), int(decimal[2]))
        elif sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP")):
            type = self._session.sql(f"SELECT {quote(name)} FROM {self.name(table)} LIMIT 0").to_arrow_table()[0].type
        native = sql_type.lower() if sql_type == "UUID" else sql_type
        return Column(name, type or TEXT, nullable, native=None if type else native, has_default=has_default)

    @contextmanager
    def _lock(self, key: Hashable, what: str) -> Iterator[None]:
        assert self._file is not None
        lock = self._file.table_locks[key]
        # Its holder is a step of this process, which is at work and will end, so the wait has no bound.
        while not lock.acquire(timeout=0.1):
            self.context.check_canceled()
        try:
            yield
        finally:
            lock.release()

    def _sorted(self, error: duckdb.Error) -> LoadbayError:
        if isinstance(error, _DATA_ERRORS):
            return DataError(str(error))
        if isinstance(error, duckdb.ProgrammingError | duckdb.NotSupportedError | duckdb.DependencyException):
            return DefinitionError(str(error))
        advice = (
            " Raise it with ?memory_limit=8GB in the URL." if isinstance(error, duckdb.OutOfMemoryException) else ""
        )
        return UnavailableError(f"{self.connection.name}: {error}{advice}")


def _in_row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """DuckDB compresses a batch of exactly one row group as it is. Smaller ones it copies together first."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        while rows + len(batch) >= _ROW_GROUP:
            yield pa.concat_batches([*held, batch[: _ROW_GROUP - rows]])
            held, batch, rows, size = [], batch[_ROW_GROUP - rows :], 0, 0
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if size > _ROW_GROUP_BYTES:
            yield from held
            held, rows, size = [], 0, 0
    yield from held
