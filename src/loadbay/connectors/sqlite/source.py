"""A SQLite file as a source. A declared type promises nothing, so each column's values are looked at."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import pyarrow as pa
from pyarrow import types

from loadbay.connectors.source import NeedsText, SessionSource, SourceTable, quoted_text, source_file
from loadbay.connectors.sqlite import checksums, reading, survey
from loadbay.connectors.sqlite.canonical import SqliteCanonical
from loadbay.connectors.sqlite.session import Sqlite
from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column
from loadbay.formats import plain

_TABLES = r"""
    SELECT name, type = 'view' FROM pragma_table_list WHERE schema = 'main' AND type <> 'shadow'
      AND name NOT LIKE 'sqlite\_%' ESCAPE '\' AND name NOT LIKE '\_loadbay.%' ESCAPE '\' ORDER BY name"""
_STORED = {pa.int64(): int, pa.float64(): float, pa.binary(): bytes}
_COLUMNS = "SELECT name, type, pk FROM pragma_table_xinfo($1) WHERE hidden <> 1"


class SqliteSource(SessionSource):
    dialect = "sqlite"
    default_schema = "main"
    database: Sqlite

    @cached_property
    def canonical(self) -> SqliteCanonical:
        return SqliteCanonical(self.database.driver_session)

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        names = ((TableName("main", name), bool(is_view)) for name, is_view in self.rows(_TABLES))
        return [self._table(name, is_view) for name, is_view in names if wanted(name)]

    @contextmanager
    def snapshot(self, joining: str | None = None) -> Iterator[str | None]:
        self.database.execute("BEGIN")
        try:
            # A transaction starts with its first read.
            self.rows("SELECT count(*) FROM sqlite_master")
            yield None
        finally:
            self.database.roll_back()

    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        # With its table, since SQLite takes a bare name that it does not know for a text.
        values = [f"{self.name(table.name)}.{quote(column.name)}" for column in columns]
        for piece in self.database.fetch(self.select(table, values, where, order)):
            yield pa.record_batch(list(map(_array, piece, columns)), names=[column.name for column in columns])

    def text_of(self, expression: str, column: Column) -> str:
        # A double's quoted form has all its digits.
        exact = f"WHEN 'real' THEN quote({expression}) WHEN 'blob' THEN '\\x' || lower(hex({expression}))"
        return f"CASE typeof({expression}) {exact} ELSE CAST({expression} AS text) END"

    def row_hash(self, columns: Sequence[Column]) -> str:
        self.database.define(checksums.FUNCTION, checksums.hashed)
        return checksums.row_hash(columns)

    def literal(self, text: str, column: Column) -> str:
        if types.is_binary(column.type):
            return "x" + quoted_text(text.removeprefix("\\x"))
        if types.is_boolean(column.type):
            return "1" if text in ("1", "true") else "0"
        if types.is_integer(column.type):
            return f"CAST({quoted_text(text)} AS INTEGER)"
        if types.is_floating(column.type):
            return f"CAST({quoted_text(text.lower().replace('inf', '9e999'))} AS REAL)"
        return quoted_text(text)

    def _table(self, name: TableName, is_view: bool) -> SourceTable:
        try:
            facts = self.database.rows(_COLUMNS, name.name)
            columns = survey.columns(self.rows, self.name(name), [(column, type) for column, type, _ in facts])
        except DefinitionError:  # A view that has lost what it reads must not stop the other tables.
            return SourceTable(name, (), is_view=is_view)
        key = tuple(column for column, _, place in sorted(facts, key=lambda fact: fact[2]) if place)
        return SourceTable(name, tuple(columns), key, is_view)


def _array(values: Sequence[object], column: Column) -> pa.Array:
    if column.type == TEXT:
        return reading.texts(values)
    if set(map(type, values)) <= {_STORED.get(column.type), type(None)}:
        return pa.array(values, column.type)
    text = reading.texts(values)
    parsed = pa.nulls(len(text), column.type) if types.is_binary(column.type) else plain.parse(text, column.type)
    if parsed.null_count > text.null_count:
        raise NeedsText(column.name, "it holds values of several types")
    return parsed


def connect(connection: Connection, context: StepContext, target: Connection | None) -> SqliteSource:
    source_file(connection, context)
    return SqliteSource(Sqlite(connection, context, read_only=True))
