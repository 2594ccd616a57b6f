"""A session on a SQLite file."""

import sqlite3
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from loadbay.connectors.database import Database, Declared, database_file, table_of, wait_for_lock
from loadbay.connectors.sqlite import reading, types
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError, LoadbayError, UnavailableError
from loadbay.core.locks import FileLock
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import Column

_DATA_CODES = (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG)
_TEMPORARY = "\0temp"


class Sqlite(Database):
    dialect = "sqlite"
    driver_error = sqlite3.Error
    counting = "WITH _loadbay_counted AS MATERIALIZED ({}) SELECT count(*) FROM _loadbay_counted"
    row_id = ("_rowid_",)

    def __init__(
        self, connection: Connection, context: StepContext, *, create: bool = True, read_only: bool = False
    ) -> None:
        super().__init__(connection, context)
        self._path = database_file(connection, context.environment.root)
        is_new = not self._path.exists()
        with self._sorting_errors():
            place = self._path.as_uri() + "?mode=ro" * read_only if create or not is_new else ":memory:"
            self._session = sqlite3.connect(place, uri=True, timeout=0.1, isolation_level=None, check_same_thread=False)
        if is_new:  # So that a reader and a load need not wait for each other.
            self.execute("PRAGMA journal_mode = WAL")

    @property
    def driver_session(self) -> sqlite3.Connection:
        """For registering functions."""
        return self._session

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._sorting_errors():
            return self._cursor(sql, parameters).fetchall()

    def execute(self, sql: str, *parameters: object) -> int:
        with self._sorting_errors():
            return max(self._cursor(sql, parameters).rowcount, 0)

    def run(self, sql: str, *parameters: object) -> pa.Table | int | None:
        with self._sorting_errors():
            cursor = self._cursor(sql, parameters)
            if cursor.description is None:
                return cursor.rowcount if cursor.rowcount >= 0 else None
            return table_of([facts[0] for facts in cursor.description], cursor.fetchall())

    def read(self, sql: str, *parameters: object) -> Generator[pa.RecordBatch, None, None]:
        with self._sorting_errors():
            yield from reading.batches(self._cursor(sql, parameters))

    def fetch(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        """Yield a query's rows as the driver gives them, column by column, in pieces of bounded size."""
        with self._sorting_errors(), closing(self._cursor(sql, ())) as cursor:
            yield from reading.pieces(cursor)

    def define(self, name: str, function: Callable[..., int]) -> None:
        with self._sorting_errors():
            self._session.create_function(name, -1, function, deterministic=True)

    def roll_back(self) -> bool:
        if is_open := self._session.in_transaction:
            self.execute("ROLLBACK")
        return is_open

    def error_code(self, error: LoadbayError) -> str | None:
        return getattr(error.__cause__, "sqlite_errorname", None)

    def copy_in(self, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> int:
        names = ", ".join(quote(column.name) for column in columns)
        statement = f"INSERT INTO {self.name(table)} ({names}) VALUES ({', '.join('?' * len(columns))})"
        count = 0
        with self._sorting_errors():
            for batch in batches:
                # SQLite has no bulk path but this one, whose loop over the rows is in C.
                values = map(types.storable, batch.columns)
                count += self._session.executemany(statement, zip(*values, strict=True)).rowcount
        return count

    def resolve(self, table: TableName) -> TableName:
        return TableName(table.schema or "main", table.name)

    def columns(self, table: TableName) -> list[Column]:
        try:
            found = self.rows(
                'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo($1)', _stored_name(table)
            )
        except DefinitionError:  # A view that has lost what it reads.
            return []
        return [
            types.column_of(name, type, not required, bool(default or hidden or (key and type.upper() == "INTEGER")))
            for name, type, required, default, key, hidden in found
        ]

    def listed(self, tables: Sequence[TableName]) -> dict[TableName, bool]:
        found = {name.lower() for (name,) in self.rows("SELECT name FROM sqlite_master")}
        return {table: False for table in tables if _stored_name(table).lower() in found}

    def declared(self, table: TableName) -> Declared:
        place = (table.name, "temp") if table.schema == _TEMPORARY else (_stored_name(table), "main")
        found = self.rows("SELECT name, type FROM pragma_table_info($1, $2)", *place)
        return [(name, types.affinity(type)) for name, type in found]

    def is_view(self, table: TableName) -> bool:
        found = "SELECT 1 FROM sqlite_master WHERE type = 'view' AND name = $1 COLLATE NOCASE"
        return bool(self.rows(found, _stored_name(table)))

    def dependents(self, table: TableName, columns: Sequence[str] | None) -> list[str]:
        """Views find their tables when they are read, and so depend on none."""
        found = self.rows(
            "SELECT type || ' ' || name FROM sqlite_master "
            "WHERE type IN ('index', 'trigger') AND tbl_name = $1 COLLATE NOCASE",
            _stored_name(table),
        )
        return [text for (text,) in found]

    def image(self, alias: str, columns: Sequence[Column]) -> list[str]:
        values = (f"{alias}.{quote(column.name)}" for column in columns)
        return [part for value in values for part in (f"typeof({value})", f"{value} COLLATE BINARY")]

    def sql_type(self, column: Column) -> str:
        return types.sql_type(column)

    def referenced_key(self, table: TableName) -> list[str]:
        """None: this session leaves foreign keys off, as SQLite does, so a delete touches no other table."""
        return []

    def create_schema(self, name: str) -> None:
        """SQLite has none. A schema's name becomes part of the table's."""

    def temporary(self, name: str) -> TableName:
        return TableName(_TEMPORARY, name)

    def name(self, table: TableName) -> str:
        return f"temp.{quote(table.name)}" if table.schema == _TEMPORARY else quote(_stored_name(table))

    def same(self, left: str, right: str) -> str:
        return f"{left} IS {right}"

    def retype(self, table: TableName, old: Column, new: Column) -> None:
        """There is no ALTER COLUMN. Editing the stored definition keeps the table's indexes, views and triggers."""
        name, column, declared = _stored_name(table), quote(new.name), self._declared(table, new.name)
        version = self.rows("PRAGMA schema_version")[0][0]
        self.execute("PRAGMA writable_schema = ON")
        self.execute(
            "UPDATE sqlite_master SET sql = replace(sql, $1, $2) WHERE type = 'table' AND name = $3 COLLATE NOCASE",
            f"{column} {declared}",
            f"{column} {self.sql_type(new)}",
            name,
        )
        self.execute(f"PRAGMA schema_version = {version + 1}")
        self.execute("PRAGMA writable_schema = RESET")
        if self._declared(table, new.name) != self.sql_type(new):
            raise DefinitionError("the table was made by hand, and SQLite cannot change a column's type")
        # SQLite's own text for a double may lack its last digits.
        self._session.create_function("_loadbay_text", 1, str, deterministic=True)
        self.execute(f"UPDATE {self.name(table)} SET {column} = {_widened(column, old, new)} WHERE {column} NOT NULL")

    def index_stage(self, stage: TableName, key: Sequence[str]) -> None:
        index = f"temp.{quote(stage.name + '_key')}"
        self.execute(f"CREATE INDEX {index} ON {quote(stage.name)} ({', '.join(map(quote, key))})")

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def _declared(self, table: TableName, column: str) -> str:
        found = self.rows("SELECT type FROM pragma_table_info($1) WHERE name = $2", _stored_name(table), column)
        return str(found[0][0])

    def _cursor(self, sql: str, parameters: Sequence[object]) -> sqlite3.Cursor:
        """SQLite's own wait for a lock cannot be interrupted, so it is short and repeated."""
        cursor = self._session.cursor()

        def attempt() -> str | None:
            try:
                cursor.execute(sql, {str(place): value for place, value in enumerate(parameters, 1)})
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                return f"{self._path} is locked by another connection"
            return None

        wait_for_lock(attempt, self.connection, self.context)
        return cursor

    def _begin(self) -> None:
        self.execute("BEGIN IMMEDIATE")

    def _guard_key(self, table: TableName) -> Hashable:
        return "the whole file, which has one writer at a time"

    @contextmanager
    def _lock(self, key: Hashable, what: str) -> Iterator[None]:
        lock = FileLock(self._path.with_name(f".{self._path.name}.lock"))
        busy = f"{self._path} is being written by another load"
        with self._sorting_errors():
            wait_for_lock(lambda: None if lock.acquire() else busy, self.connection, self.context)
        try:
            yield
        finally:
            lock.release()

    def _sorted(self, error: sqlite3.Error) -> LoadbayError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in _DATA_CODES:
            return DataError(str(error))
        return (DefinitionError if code == sqlite3.SQLITE_ERROR else UnavailableError)(f"{self._path}: {error}")


def _stored_name(table: TableName) -> str:
    return table.name if (table.schema or "main").lower() == "main" else f"{table.schema}.{table.name}"


def _widened(column: str, old: Column, new: Column) -> str:
    """Return SQL that spells old values as new ones are, so that equal keys stay equal."""
    if pa.types.is_floating(old.type) and pa.types.is_string(new.type):
        return f"_loadbay_text({column})"
    if pa.types.is_timestamp(new.type):
        return f"{column} || ' 00:00:00'"
    before, after = (getattr(each.type, "scale", 0) for each in (old, new))
    return f"{column} || '{'.' * (not before)}{'0' * (after - before)}'" if after > before else column
