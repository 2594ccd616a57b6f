"""A session on a DuckDB file."""

import re
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa
from pyarrow import types

from loadbay.connectors.database import Database, Declared, database_file
from loadbay.connectors.duckdb.files import SharedFile, shared_file
from loadbay.connectors.moments import finite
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
# On their way to Arrow these lose their sign, zone or meaning.
_READ_AS_TEXT = ("UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE")
_NOT_WHOLE = r".*(\.\d*[1-9]|[eExXbB_]).*|\s*[-+]?0\d.*"
_TEMPORARY = "\0temp"
_ROW_GROUP, _ROW_GROUP_BYTES = 122_880, 32 << 20
_READ_ROWS = 8192


class DuckDB(Database):
    dialect = "duckdb"
    driver_error = duckdb.Error
    holds_nested = True
    counting = "SELECT count(*), max(hash(*COLUMNS(*))) FROM (\n{})"

    def __init__(
        self, connection: Connection, context: StepContext, *, create: bool = True, read_only: bool = False
    ) -> None:
        super().__init__(connection, context)
        self._file: SharedFile | None = None
        self._session = self._connect(create=create, read_only=read_only)
        self._has_zone = self._is_writing = False
        # Listing them reads the whole catalog, so a transaction does it once.
        self._foreign_keys: list[tuple[Any, ...]] | None = None
        # For files that users' SQL reads.
        root = str(context.environment.root.absolute()).replace("'", "''")
        self.rows(f"SET SESSION file_search_path = '{root}'")

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._sorting_errors():
            return self._session.execute(sql, parameters or None).fetchall()

    def execute(self, sql: str, *parameters: object) -> int:
        changed = self.rows(sql, *parameters)
        return int(changed[0][0]) if changed and isinstance(changed[0][0], int) else 0

    def run(self, sql: str, *parameters: object) -> pa.Table | int | None:
        result: pa.Table | int | None = None
        with self._sorting_errors():
            self.start_in_utc()
            for statement in self._session.extract_statements(sql):
                if statement.type.name in _CHANGES and not re.search(r"(?i)\breturning\b", statement.query):
                    result = self.execute(statement.query, *parameters)
                elif parameters and statement.type.name in ("CREATE", "SET"):  # As a relation it would give a count.
                    self.execute(statement.query, *parameters)
                    result = None
                else:
                    relation = self._session.sql(statement.query, params=parameters or None)
                    result = None if relation is None else relation.to_arrow_table()
        return result

    def read(self, sql: str, *parameters: object) -> Generator[pa.RecordBatch, None, None]:
        with closing(self.stream(sql, *parameters)) as batches:
            yield from map(finite, batches)

    def stream(self, sql: str, *parameters: object, rows: int = _READ_ROWS) -> Generator[pa.RecordBatch, None, None]:
        """Like `read`, but infinite dates pass."""
        self.start_in_utc()
        with self._sorting_errors():
            relation = self._session.sql(sql, params=parameters or None)
            casts = ["::VARCHAR" * (str(type) in _READ_AS_TEXT) for type in relation.types]
            if any(casts):
                columns = enumerate(zip(casts, relation.columns, strict=True), 1)
                relation = relation.project(", ".join(f"#{at}{cast} AS {quote(name)}" for at, (cast, name) in columns))
            with relation.to_arrow_reader(rows) as reader:
                try:
                    yield next(reader, None) or pa.RecordBatch.from_pylist([], reader.schema)
                    yield from reader
                except (OSError, pa.ArrowException) as error:  # Through Arrow, DuckDB's error is mere text.
                    self.context.check_canceled()
                    raise DataError(str(error)) from error

    def count(self, sql: str, *parameters: object) -> int:
        self.start_in_utc()
        return super().count(sql, *parameters)

    def roll_back(self) -> bool:
        with self._sorting_errors():
            try:
                self._session.execute("ROLLBACK")
            except duckdb.TransactionException:
                return False
        return True

    def error_code(self, error: LoadbayError) -> str | None:
        return type(error.__cause__).__name__ if isinstance(error.__cause__, duckdb.Error) else None

    def copy_in(self, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> int:
        failures: list[BaseException] = []

        def guarded() -> Iterator[pa.RecordBatch]:
            # DuckDB would hand the source's error back as mere text.
            try:
                for batch in _in_row_groups(batches):
                    self.make_room(batch.nbytes // max(len(batch), 1))
                    yield batch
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

    def make_room(self, row_bytes: int) -> None:
        if self._file:
            self._file.make_room(self.connection, row_bytes)

    def resolve(self, table: TableName) -> TableName:
        return TableName(table.schema or "main", table.name)

    def columns(self, table: TableName) -> list[Column]:
        return [
            self._column(table, name, type, not required, default is not None)
            for _, name, type, required, default, _ in self._table_info(table)
        ]

    def listed(self, tables: Sequence[TableName]) -> dict[TableName, bool]:
        sizes = "SELECT schema_name, table_name, estimated_size > 0 FROM duckdb_tables() WHERE database_name = $1"
        found = {(schema.lower(), name.lower()): has for schema, name, has in self.rows(sizes, self._catalog)}
        keys = ((table, ((table.schema or "").lower(), table.name.lower())) for table in tables)
        return {table: found[key] for table, key in keys if key in found}

    def declared(self, table: TableName) -> Declared:
        return [(name, type) for _, name, type, *_ in self._table_info(table)]

    def describe(self, source: str, *parameters: object) -> Declared:
        found = [(name, type) for name, type, *_ in self.rows(f"DESCRIBE SELECT * FROM {source}", *parameters)]
        # A column that is only NULL gets its type when a table is made.
        return super().describe(source, *parameters) if any("NULL" in type for _, type in found) else found

    def is_view(self, table: TableName) -> bool:
        return bool(self._entries("view_name", "duckdb_views()", "view_name", table))

    def dependents(self, table: TableName, columns: Sequence[str] | None) -> list[str]:
        """Views find their tables when they are read, and so depend on none."""
        indexes = self._entries("'index ' || index_name", "duckdb_indexes()", "table_name", table)
        return indexes + self._entries("'constraint ' || constraint_text", "duckdb_constraints()", "table_name", table)

    def image(self, alias: str, columns: Sequence[Column]) -> list[str]:
        exact = (types.is_integer, types.is_decimal, types.is_temporal, types.is_boolean, types.is_binary)
        values = ((f"{alias}.{quote(column.name)}", column.type) for column in columns)
        return [v if any(test(type) for test in exact) else f"encode(CAST({v} AS VARCHAR))" for v, type in values]

    def sql_type(self, column: Column) -> str:
        if types.is_decimal(column.type):
            return f"DECIMAL({column.type.precision},{column.type.scale})"
        if types.is_nested(column.type):
            return str(self._session.from_arrow(pa.table({"value": pa.nulls(0, column.type)})).types[0])
        return column.native or _SQL_TYPES[column.type]

    def column_for(self, source: Column, dialect: str) -> Column:
        if dialect == self.dialect and not source.native:
            return Column(source.name, source.type)
        return super().column_for(source, dialect)

    def _native_for(self, native: str, dialect: str) -> str | None:
        # An enum would refuse the source's next label.
        if dialect == self.dialect and not re.search(r"[(\[]|VARIANT", native):
            return native
        return {"uuid": "uuid", "json": "JSON", "jsonb": "JSON"}.get(native.lower())

    def referenced_key(self, table: TableName) -> list[str]:
        keys = self._foreign_keys
        if keys is None:
            keys = self.rows(
                "SELECT schema_name, referenced_table, referenced_column_names FROM duckdb_constraints() "
                "WHERE constraint_type = 'FOREIGN KEY' AND database_name = $1",
                self._catalog,
            )
            self._foreign_keys = keys if self._is_writing else None
        wanted = (table.schema or "").lower(), table.name.lower()
        return next((list(key) for schema, name, key in keys if (schema.lower(), name.lower()) == wanted), [])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._is_writing = True
        try:
            with super().transaction():
                yield
        finally:
            self._is_writing, self._foreign_keys = False, None

    def create_schema(self, name: str) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(self._catalog)}.{quote(name)}")

    def temporary(self, name: str) -> TableName:
        return TableName(_TEMPORARY, name)

    def name(self, table: TableName) -> str:
        # Without the catalog, a schema that is named like the file would be ambiguous.
        prefix = "temp" if table.schema == _TEMPORARY else f"{quote(self._catalog)}.{quote(table.schema or 'main')}"
        return f"{prefix}.{quote(table.name)}"

    def lasting_name(self, table: TableName) -> str:
        # The catalog's name changes with the file's.
        is_ambiguous = (table.schema or "").lower() == self._catalog.lower()
        return self.name(table) if is_ambiguous else super().name(table)

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()
        if self._file:
            self._file.leave()

    def start_in_utc(self) -> None:
        """Only users' statements pay for loading time zones, and a script may then set another."""
        if not self._has_zone:
            self.execute("SET TimeZone = 'UTC'")
            self._has_zone = True

    def _connect(self, *, create: bool, read_only: bool) -> duckdb.DuckDBPyConnection:
        path = database_file(self.connection, self.context.environment.root)
        self._file = shared_file(path) if create or path.exists() else None
        return self._file.join(self.connection, self.context, read_only) if self._file else duckdb.connect()

    @cached_property
    def _catalog(self) -> str:
        return str(self.rows("SELECT current_database()")[0][0])

    def _table_info(self, table: TableName) -> list[tuple[Any, ...]]:
        """duckdb_columns() reads the whole catalog. Unlike `execute`, a relation that fails spares the transaction."""
        with self._sorting_errors():
            try:
                name = self.name(table).replace("'", "''")
                return self._session.sql(f"FROM pragma_table_info('{name}')").fetchall()
            except (duckdb.CatalogException, duckdb.BinderException):
                return []

    def _entries(self, value: str, listing: str, by: str, table: TableName) -> list[str]:
        where = f"database_name = $1 AND lower(schema_name) = lower($2) AND lower({by}) = lower($3)"
        found = self.rows(f"SELECT {value} FROM {listing} WHERE {where}", self._catalog, table.schema, table.name)
        return [text for (text,) in found]

    def _column(self, table: TableName, name: str, sql_type: str, nullable: bool, has_default: bool) -> Column:
        type = scalar_type(sql_type)
        if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP")):
            type = self._session.sql(f"SELECT {quote(name)} FROM {self.name(table)} LIMIT 0").to_arrow_table()[0].type
        native = sql_type.lower() if sql_type == "UUID" else sql_type
        altered = _NOT_WHOLE if sql_type in ("HUGEINT", "UHUGEINT", "BIGNUM") else None
        return Column(
            name, type or TEXT, nullable, native=None if type else native, has_default=has_default, altered=altered
        )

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
        is_full = isinstance(error, duckdb.OutOfMemoryException) or "failed to pin block" in str(error)
        advice = " Raise it with ?memory_limit=8GB in the URL." if is_full else ""
        return UnavailableError(f"{self.connection.name}: {error}{advice}")


def scalar_type(sql_type: str) -> pa.DataType | None:
    decimal = re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", sql_type)
    return pa.decimal128(int(decimal[1]), int(decimal[2])) if decimal else _TYPES.get(sql_type)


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
