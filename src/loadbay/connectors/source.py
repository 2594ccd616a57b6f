"""What a database must be able to do to be copied from. It is only ever read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from loadbay.core.environment import Connection
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.core.types import Column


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

        A column given as text is read as text, whatever its type in the source.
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

    def missing_rights(self, tables: Sequence[SourceTable]) -> list[str]:
        """Say which of the tables this account may not read in full, and how to allow it."""
        return []
