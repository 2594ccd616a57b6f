"""What a database must be able to do to be copied from. It is only ever read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from loadbay.connectors.canonical import Canonical
from loadbay.connectors.database import Database, RawRows, database_file
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column

if TYPE_CHECKING:
    from loadbay.connectors.log import ChangeLog


@dataclass(frozen=True)
class SourceTable:
    """A table or view as the source's catalogue has it. A partitioned table is one."""

    name: TableName
    # `type` is what the values travel in. `native` is the source's own name for a type that travels as text.
    columns: tuple[Column, ...]
    # Its primary key, or nothing.
    key: tuple[str, ...] = ()
    is_view: bool = False
    # Changes when it is dropped and made again, where the source can tell.
    identity: str = ""
    # About its bytes, where the source can tell.
    size: int = 0
    # A query that `read` takes in the place of a stored table. `name` is then its alias, without a schema.
    query: str | None = None


@dataclass(frozen=True)
class Horizon:
    """Which transactions a read could not see, by numbers that only grow."""

    # Every transaction with a lower number had ended.
    oldest: int
    # No transaction had this number yet, or a higher one.
    next: int


class NeedsText(DataError):
    """A column holds a value that its type cannot carry, such as NaN among decimals. Read it again as text."""

    def __init__(self, column: str, reason: object) -> None:
        super().__init__(f'The column "{column}" cannot be read: {reason}. Select it as text.')
        self.column, self.reason = column, reason


class Source(ABC):
    """One read-only session. It raises only `LoadbayError`. Conditions are SQL in the source's own dialect."""

    # sqlglot's name for it.
    dialect: ClassVar[str]

    def __init__(self, connection: Connection, context: StepContext) -> None:
        self.connection, self.context = connection, context

    @property
    @abstractmethod
    def default_schema(self) -> str: ...

    @abstractmethod
    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        """Describe the users' tables and views that are wanted, in a number of queries that does not grow with them."""

    @abstractmethod
    def snapshot(self, joining: str | None = None) -> AbstractContextManager[str | None]:
        """Make all reads see one moment. Gives a token by which another session joins it, if the system has such."""

    @abstractmethod
    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yield the rows in bounded memory, in exactly the columns' types. Exhaust or close it before the next call.

        A column given as text is read as text, whatever its type in the source. It may raise `NeedsText`.
        """

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a query with a small result."""

    @abstractmethod
    def name(self, table: TableName) -> str: ...

    @abstractmethod
    def quote(self, column: str) -> str: ...

    @abstractmethod
    def text_of(self, expression: str, column: Column) -> str:
        """Return SQL for a value of the column as text that `literal` turns back into that very value."""

    @abstractmethod
    def literal(self, text: str, column: Column) -> str:
        """Return SQL for a value of the column, from text as `text_of` or Arrow's cast spells it."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running query. Called from another thread."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def canonical(self) -> Canonical | None:
        """Its SQL for checksums that other engines share. Without it, tables are verified by reading them."""
        return None

    def read_raw(
        self, table: SourceTable, names: Sequence[str], target: Database, into: TableName, where: str | None = None
    ) -> RawRows | None:
        """Return the rows undecoded, if that table's columns of these names take every value as it is."""
        return None

    def checksum(self, columns: Sequence[Column]) -> str | None:
        """Return an aggregate that sums a whole number for each row, which changes with any of these columns.

        Without one, a cursor reads its window again at every run.
        """
        value = self.row_hash(columns)
        return value and f"sum({value})"

    def row_hash(self, columns: Sequence[Column]) -> str | None:
        """Return that number for one row."""
        return None

    def relation(self, table: SourceTable) -> str:
        """Return what stands for the table after FROM."""
        return f"({table.query}\n) {self.name(table.name)}" if table.query else self.name(table.name)

    def clock(self) -> datetime:
        """Return the source's time in UTC, without a zone. A file's is this machine's."""
        return datetime.now(UTC).replace(tzinfo=None)

    def horizon(self) -> Horizon | None:
        """Say which transactions are open, as of the snapshot if there is one, where the source can tell."""
        return None

    def log(self, name: str, slot: str | None = None, publication: str | None = None) -> "ChangeLog | None":
        """Return its log, where it has one. `name` is a lower-case identifier, for what the user has not named."""
        return None

    def refresh(self) -> None:
        """Raise if the session has been lost."""
        self.rows("SELECT 1")

    def missing_rights(self, tables: Sequence[SourceTable]) -> list[str]:
        """Say which of the tables this account may not read in full, and how to allow it."""
        return []


class SessionSource(Source):
    """A source that reads through the kind of session that also writes to its system."""

    def __init__(self, database: Database) -> None:
        self.database, self.connection = database, database.connection

    @property
    def context(self) -> StepContext:
        return self.database.context

    @context.setter
    def context(self, context: StepContext) -> None:
        self.database.context = context

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.database.rows(sql)

    def name(self, table: TableName) -> str:
        return self.database.name(table)

    def quote(self, column: str) -> str:
        return quote(column)

    def text_of(self, expression: str, column: Column) -> str:
        return f"CAST({expression} AS text)"

    def interrupt(self) -> None:
        self.database.interrupt()

    def close(self) -> None:
        self.database.close()

    def select(self, table: SourceTable, values: Sequence[str], where: str | None, order: Sequence[str]) -> str:
        name = self.name(table.name)
        # A bare name would sort by the selected value, which may be the column's text.
        ordering = f" ORDER BY {', '.join(f'{name}.{quote(column)}' for column in order)}" if order else ""
        condition = f" WHERE ({where}\n)" if where else ""
        return f"SELECT {', '.join(values)} FROM {self.relation(table)}{condition}{ordering}"


def quoted_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def source_file(connection: Connection, context: StepContext) -> Path:
    path = database_file(connection, context.environment.root)
    if not path.is_file():
        raise DefinitionError(f'The connection "{connection.name}" names the file {path}, which does not exist.')
    return path


def as_text(column: Column) -> Column:
    """Return the column to read after `NeedsText`. Decimals stay numbers in a target that has ones of any size."""
    native = "numeric" if pa.types.is_decimal(column.type) else column.native
    return Column(column.name, TEXT, column.nullable, holds_nul=column.holds_nul, native=native)
