"""What a SQL database must be able to do. The write path is built from these and is the same for all."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError, LoadbayError, UnavailableError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext, StepResult
from loadbay.core.types import TEXT, Column, portable_type
from loadbay.definitions.base import parse_duration

# The wait for a lock that someone else holds, unless the connection sets `lock_wait`.
LOCK_WAIT = "30s"
_BATCH_BYTES, _BATCH_ROWS = 8 << 20, 20_000
_PROBES = 100
# Columns' names, with their types as the database spells them.
Declared = list[tuple[str, str]]
# The tables of the schema `_loadbay`.
OWN_TABLES = {
    "file": """stream TEXT NOT NULL, version BIGINT NOT NULL, place BIGINT NOT NULL, path TEXT NOT NULL,
              stamp TEXT NOT NULL, digest TEXT NOT NULL, size BIGINT NOT NULL, outcome TEXT NOT NULL,
              loaded BIGINT NOT NULL, rejected BIGINT NOT NULL, error TEXT, time TEXT NOT NULL""",
    # Created last, so that its presence says that the rest is there.
    "stream": """id TEXT PRIMARY KEY, format INTEGER NOT NULL, version BIGINT NOT NULL,
                position TEXT NOT NULL, receipt TEXT NOT NULL""",
}


@dataclass(frozen=True)
class RawRows:
    """Rows in the form that a system sends them, for a table of the same system with the same types."""

    names: Sequence[str]
    pieces: Generator[memoryview, None, None]


class Database(ABC):
    """One session, in autocommit outside `transaction`. Parameters are $1, $2. It raises only `LoadbayError`."""

    # sqlglot's name for it.
    dialect: ClassVar[str]
    driver_error: ClassVar[type[Exception]]
    # The most bytes in the name of a column or table.
    longest_name: ClassVar[int] = 1000
    holds_nested: ClassVar[bool] = False
    # A lake commits table by table, and has no indexes or renames.
    is_lake: ClassVar[bool] = False
    # Counts a query's rows, and works out its columns too: one may be there to raise an error or call a function.
    counting: ClassVar[str]
    # The hidden columns that tell equal rows apart.
    row_id: ClassVar[tuple[str, ...]] = ("rowid",)

    def __init__(self, connection: Connection, context: StepContext) -> None:
        self.connection, self.context = connection, context
        self._guarded: set[Hashable] = set()
        # Whether this session has seen loadbay's own tables.
        self.is_prepared = False

    @abstractmethod
    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def execute(self, sql: str, *parameters: object) -> int:
        """Return the number of rows changed."""

    @abstractmethod
    def run(self, sql: str, *parameters: object) -> pa.Table | int | None:
        """Run a user's statement, and return its rows or the number that it changed."""

    @abstractmethod
    def read(self, sql: str, *parameters: object) -> Generator[pa.RecordBatch, None, None]:
        """Yield a query's rows in bounded memory, as at least one batch and all of one schema.

        A type that Arrow lacks comes as text. Exhaust or close it before using the session again.
        """

    @abstractmethod
    def roll_back(self) -> bool:
        """Undo the transaction that a user's statements left open, and say whether there was one."""

    @abstractmethod
    def error_code(self, error: LoadbayError) -> str | None:
        """Return the driver's name for an error that this session raised."""

    @abstractmethod
    def copy_in(self, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> int:
        """Append batches that have exactly these columns and types, by the fastest way."""

    @abstractmethod
    def resolve(self, table: TableName) -> TableName:
        """Return the one spelling of a table's name, with its schema, whether or not it exists."""

    @abstractmethod
    def columns(self, table: TableName) -> list[Column]:
        """Return none for a table that does not exist."""

    @abstractmethod
    def listed(self, tables: Sequence[TableName]) -> dict[TableName, bool]:
        """Return those of the resolved tables that exist, and whether statistics say that each has rows."""

    @abstractmethod
    def declared(self, table: TableName) -> Declared: ...

    @abstractmethod
    def is_view(self, table: TableName) -> bool: ...

    @abstractmethod
    def dependents(self, table: TableName, columns: Sequence[str] | None) -> list[str]:
        """Name what would be lost or stand in the way if these columns, or with None the table, were dropped."""

    @abstractmethod
    def image(self, alias: str, columns: Sequence[Column]) -> list[str]:
        """Return expressions that are the same for two rows only if the values are: 1.0 is not 1.00, nor a A."""

    @abstractmethod
    def sql_type(self, column: Column) -> str: ...

    @abstractmethod
    def referenced_key(self, table: TableName) -> list[str]:
        """Return columns of the table that a foreign key points at, if any does."""

    @abstractmethod
    def create_schema(self, name: str) -> None:
        """Create it unless it exists."""

    @abstractmethod
    def temporary(self, name: str) -> TableName:
        """Return the name for a table that ends with the session."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running statement. Called from another thread."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _lock(self, key: Hashable, what: str) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _sorted(self, error: Any) -> LoadbayError:
        """Say whose fault a driver's error is."""

    def column_for(self, source: Column, dialect: str) -> Column:
        """Return the column that this database makes for one of a source with that dialect."""
        type = portable_type(source.type)
        if pa.types.is_null(type) or pa.types.is_nested(type) or getattr(source.type, "unit", None) == "ns":
            type = TEXT
        return Column(source.name, type, native=self._native_for(source.native, dialect) if source.native else None)

    def _native_for(self, native: str, dialect: str) -> str | None:
        """Return this database's type for one that travels as text, if it has one that keeps every value."""
        return None

    def copy_raw(self, table: TableName, rows: RawRows) -> int:
        """Append what `Source.read_raw` gave for this table. Only a system whose source gives any needs it."""
        raise NotImplementedError

    def count(self, sql: str, *parameters: object) -> int:
        """Run a query without fetching its rows."""
        return int(self.rows(self.counting.format(sql), *parameters)[0][0])

    def filled(self, tables: Sequence[TableName]) -> set[TableName]:
        """Return the tables that have a row. It raises if one of them is missing."""
        probes = [
            f"SELECT * FROM (SELECT {at} FROM {self.name(table)} LIMIT 1) AS probe" for at, table in enumerate(tables)
        ]
        pieces = (" UNION ALL ".join(probes[at : at + _PROBES]) for at in range(0, len(probes), _PROBES))
        return {tables[at] for piece in pieces for (at,) in self.rows(piece)}

    def name(self, table: TableName) -> str:
        return quote(table.name) if table.schema is None else f"{quote(table.schema)}.{quote(table.name)}"

    def lasting_name(self, table: TableName) -> str:
        """Return the name for use in SQL that is stored, such as a view's."""
        return self.name(table)

    def spelled(self, table: TableName, names: Sequence[str]) -> list[str]:
        """Return columns' names as the table spells them."""
        present = [name for name, _ in self.declared(table)]
        known = {name.lower(): name for name in present}
        if unknown := [name for name in names if name.lower() not in known]:
            raise DefinitionError(f'There is no column "{unknown[0]}" among: {", ".join(present)}.')
        return [name if name in present else known[name.lower()] for name in names]

    def describe(self, source: str, *parameters: object) -> Declared:
        """Return the columns that a table made from this FROM clause would have."""
        shape = self.temporary("_loadbay_shape")
        self.execute(f"CREATE TEMPORARY TABLE {quote(shape.name)} AS SELECT * FROM {source} LIMIT 0", *parameters)
        columns = self.declared(shape)
        self.execute(f"DROP TABLE {self.name(shape)}")
        return columns

    def views_on(self, table: TableName, columns: Sequence[str] | None) -> list[TableName]:
        """Return the views among its `dependents`."""
        return []

    def grants(self, table: TableName) -> list[str]:
        """Return the statements that give others the rights that they have on it."""
        return []

    def identity(self, table: TableName) -> str:
        """Return the same text for every spelling of a resolved name."""
        return str(table).lower()

    def same(self, left: str, right: str) -> str:
        """Return a join condition under which NULL equals NULL."""
        return f"{left} IS NOT DISTINCT FROM {right}"

    def retype(self, table: TableName, old: Column, new: Column) -> None:
        name, type = quote(new.name), self.sql_type(new)
        self.execute(f"ALTER TABLE {self.name(table)} ALTER COLUMN {name} TYPE {type} USING CAST({name} AS {type})")

    def drop(self, tables: Sequence[TableName]) -> None:
        """Drop the tables and views that exist. Never with CASCADE: what others have built on one makes it fail."""
        views = [table for table in tables if self.is_view(table)]
        for sort, some in (("VIEW", views), ("TABLE", [table for table in tables if table not in views])):
            names = list(map(self.name, some))
            # Named together, they may depend on each other.
            for each in [", ".join(names)] if names and self.dialect == "postgres" else names:
                self.execute(f"DROP {sort} IF EXISTS {each}")

    def missing_rights(self, table: TableName) -> list[str]:
        """Say what this account may not do that loading the table needs, and how to allow it."""
        return []

    def upsert(
        self, table: TableName, stage: TableName, columns: Sequence[str], key: Sequence[str]
    ) -> StepResult | None:
        """Merge rows with distinct keys, none NULL, in one pass, if that gives what an update and an insert would."""
        return None

    def copy_in_unless_present(
        self, table: TableName, columns: Sequence[Column], key: Sequence[str], rows: pa.RecordBatch
    ) -> bool:
        """In a transaction, append all the rows if an index proves their keys new. Otherwise change nothing."""
        return False

    def commit_in_order(self, tables: Sequence[TableName]) -> None:  # noqa: B027
        """Say in which order the open transaction's tables become visible, where they cannot do so at once."""

    def expect_updates(self, table: TableName) -> None:  # noqa: B027
        """Prepare a new, empty table for having its rows updated, where that helps."""

    def refresh(self) -> None:
        """Forget what was seen before a pause. It raises if the session has been lost."""
        self.is_prepared = False
        self.rows("SELECT 1")

    def index_stage(self, stage: TableName, key: Sequence[str]) -> None:  # noqa: B027
        """Prepare a filled temporary table for joins on the key, where the planner needs that."""

    @contextmanager
    def guard(self, table: TableName) -> Iterator[None]:
        """Keep every other loadbay session from writing the table. It may be taken again by the same session."""
        key = self._guard_key(table)
        if key in self._guarded:
            yield
            return
        with self._lock(key, str(table)):
            self._guarded.add(key)
            try:
                yield
            finally:
                self._guarded.remove(key)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._begin()
        try:
            yield
            self.context.check_canceled()
            self.execute("COMMIT")
        except BaseException:
            # If this fails too, the session is broken or has no transaction, and nothing was kept either way.
            with suppress(LoadbayError):
                self.execute("ROLLBACK")
            raise

    def _begin(self) -> None:
        self.execute("BEGIN")

    def _guard_key(self, table: TableName) -> Hashable:
        return self.identity(table)

    @contextmanager
    def _sorting_errors(self) -> Iterator[None]:
        try:
            yield
        except self.driver_error as error:
            self.context.check_canceled()
            raise self._sorted(error) from error


def lock_wait(connection: Connection) -> float:
    return parse_duration(connection.options.get("lock_wait", LOCK_WAIT)).total_seconds()


def wait_for_lock(attempt: Callable[[], str | None], connection: Connection, context: StepContext) -> None:
    """Repeat `attempt`, which returns None once it has the lock and otherwise says who holds it."""
    started, pause, told = time.monotonic(), 0.002, False
    while (holder := attempt()) is not None:
        waited = time.monotonic() - started
        if waited >= lock_wait(connection):
            raise UnavailableError(f"{holder}, and still was after {waited:.0f} s. Try again when it is free.")
        if waited > 1 and not told:
            context.log("info", f"Waiting: {holder}.")
            told = True
        context.wait(pause)
        pause = min(pause * 1.5, 0.1)


def database_file(connection: Connection, root: Path) -> Path:
    """Return the file in `scheme:///relative` or `scheme:////absolute`."""
    rest = connection.url.partition("://")[2].partition("?")[0]
    if not rest.startswith("/") or rest in ("/", "/:memory:"):
        example = f"{connection.scheme}:///relative.db or {connection.scheme}:////absolute.db"
        raise DefinitionError(f'The connection "{connection.name}" must name a file, as in {example}.')
    return (root / Path(rest[1:]).expanduser()).resolve()


def lake_folder(connection: Connection, root: Path) -> Path:
    """Return the folder in `scheme:///relative` or `scheme:////absolute`."""
    rest = connection.url.partition("://")[2].partition("?")[0]
    if not rest.startswith("/") or rest == "/":
        example = f"{connection.scheme}:///relative or {connection.scheme}:////absolute"
        raise DefinitionError(f'The connection "{connection.name}" must name a folder, as in {example}.')
    return (root / Path(rest[1:]).expanduser()).resolve()


def rows_to_fetch(rows: int, size: int) -> int:
    """Return how many rows make the next batch, after so many rows had so many bytes."""
    return max(min(rows * _BATCH_BYTES // max(size, 1), rows * 16, _BATCH_ROWS), 1)


def table_of(names: Sequence[str], rows: Sequence[Sequence[object]]) -> pa.Table:
    """Return the rows of a user's statement, as a driver gave them, as a table."""
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    return pa.table([_array(values) for values in columns], names=names)


def _array(values: Sequence[object]) -> pa.Array:
    if not any(isinstance(value, dict) for value in values):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, TypeError):  # Arrow has no type for them.
            return pa.array(values)
    texts = (json.dumps(value, default=str) if isinstance(value, dict | list) else value for value in values)
    return pa.array([None if text is None else str(text) for text in texts], pa.string())
