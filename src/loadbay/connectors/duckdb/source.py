"""A DuckDB file as a source."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from loadbay.connectors.database import database_file
from loadbay.connectors.duckdb.session import DuckDB, scalar_type
from loadbay.connectors.source import SessionSource, SourceTable, quoted_text, source_file
from loadbay.core.environment import Connection
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column

_OWN = "database_name = current_database() AND schema_name <> '_loadbay'"
_TABLES = f"""
    SELECT schema_name, table_name, false, estimated_size * column_count * 8 FROM duckdb_tables() WHERE {_OWN}
    UNION ALL SELECT schema_name, view_name, true, 0 FROM duckdb_views() WHERE {_OWN} AND NOT internal ORDER BY 1, 2"""
_COLUMNS = f"""
    SELECT schema_name, table_name, column_name, data_type, is_nullable FROM duckdb_columns()
    WHERE {_OWN} AND NOT internal ORDER BY column_index"""
_KEYS = f"""
    SELECT schema_name, table_name, constraint_column_names FROM duckdb_constraints()
    WHERE {_OWN} AND constraint_type = 'PRIMARY KEY'"""
# Arrow's decimals end at 38 digits, and these have up to 39 or more.
_ANY_NUMBER = ("HUGEINT", "UHUGEINT", "BIGNUM")


class DuckDBSource(SessionSource):
    dialect = "duckdb"
    default_schema = "main"
    database: DuckDB

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        columns: dict[TableName, list[Column]] = defaultdict(list)
        for schema, table, *facts in self.rows(_COLUMNS):
            columns[TableName(schema, table)].append(column_of(*facts))
        keys = {TableName(schema, table): tuple(key) for schema, table, key in self.rows(_KEYS)}
        return [
            SourceTable(name, tuple(columns[name]), keys.get(name, ()), is_view, size=size or 0)
            for schema, table, is_view, size in self.rows(_TABLES)
            if wanted(name := TableName(schema, table))
        ]

    @contextmanager
    def snapshot(self, joining: str | None = None) -> Iterator[str | None]:
        self.database.execute("BEGIN TRANSACTION READ ONLY")
        try:
            # A transaction starts in a file when it first looks there.
            self.rows("SELECT count(*) FROM duckdb_schemas()")
            yield None
        finally:
            self.database.roll_back()

    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        own = {column.name: column for column in table.columns}
        values = [self._value(own.get(column.name, column), column) for column in columns]
        schema = pa.schema([(column.name, column.type) for column in columns])
        for batch in self.database.stream(self.select(table, values, where, order)):
            yield batch.rename_columns(schema.names).cast(schema)

    def literal(self, text: str, column: Column) -> str:
        return f"CAST({quoted_text(text)} AS {self.database.sql_type(column)})"

    def _value(self, own: Column, wanted: Column) -> str:
        name = quote(own.name)
        if wanted.type != TEXT:
            return f"CAST({name} AS {self.database.sql_type(wanted)})"
        if pa.types.is_binary(own.type):
            return rf"'\x' || lower(hex({name}))"
        return f"CAST({name} AS VARCHAR)"


def column_of(name: str, sql_type: str, nullable: bool = True) -> Column:
    if sql_type not in _ANY_NUMBER and (type := scalar_type(sql_type)):
        return Column(name, type, nullable)
    return Column(name, TEXT, nullable, native="uuid" if sql_type == "UUID" else sql_type)


def connect(connection: Connection, context: StepContext, target: Connection | None) -> DuckDBSource:
    path = source_file(connection, context)
    # One process cannot hold a file in two ways.
    is_target = target and target.scheme == "duckdb" and database_file(target, context.environment.root) == path
    database = DuckDB(connection, context, read_only=not is_target)
    database.start_in_utc()
    return DuckDBSource(database)
