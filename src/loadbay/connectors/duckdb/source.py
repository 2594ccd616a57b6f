"""A DuckDB file as a source."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from loadbay.connectors.database import database_file
from loadbay.connectors.duckdb import checksums
from loadbay.connectors.duckdb.canonical import DuckDBCanonical
from loadbay.connectors.duckdb.session import DuckDB, scalar_type
from loadbay.connectors.source import SessionSource, SourceTable, quoted_text, source_file
from loadbay.core.environment import Connection
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, TIMESTAMP, Column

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
_NESTED = re.compile(r"(STRUCT|MAP|UNION)\(.*|.*\]", re.DOTALL)
_CHANGED_BY_ARROW = re.compile(r"\b(U?HUGEINT|BIGNUM|BIT|TIME WITH|ENUM|UNION|VARIANT|GEOMETRY|UUID|JSON)\b")
_BATCH_BYTES, _BATCH_ROWS = 16 << 20, 32_768


class DuckDBSource(SessionSource):
    dialect = "duckdb"
    canonical = DuckDBCanonical()
    default_schema = "main"
    database: DuckDB

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        columns: dict[TableName, list[Column]] = defaultdict(list)
        for schema, table, *facts in self.rows(_COLUMNS):
            if wanted(TableName(schema, table)):
                columns[TableName(schema, table)].append(self._column(*facts))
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
        rows = self._batch_rows(table, columns, where)
        for batch in self.database.stream(self.select(table, values, where, order), rows=rows):
            yield batch.rename_columns(schema.names).cast(schema)

    def relation(self, table: SourceTable) -> str:
        return f"({table.query}\n) {quote(table.name.name)}" if table.query else self.name(table.name)

    def row_hash(self, columns: Sequence[Column]) -> str:
        return checksums.row_hash(columns)

    def literal(self, text: str, column: Column) -> str:
        return f"CAST({quoted_text(text)} AS {self.database.sql_type(column)})"

    def _value(self, own: Column, wanted: Column) -> str:
        name = quote(own.name)
        if wanted.type != TEXT:
            return f"CAST({name} AS {self.database.sql_type(wanted)})"
        if pa.types.is_binary(own.type):
            return rf"'\x' || lower(hex({name}))"
        is_nested = pa.types.is_nested(own.type) or _NESTED.fullmatch(own.native or "")
        return f"CAST({f'to_json({name})' if is_nested else name} AS VARCHAR)"

    def _batch_rows(self, table: SourceTable, columns: Sequence[Column], where: str | None) -> int:
        """DuckDB sizes batches by rows alone, so the longest row decides."""
        sizes = [
            f"coalesce(strlen(CAST({quote(column.name)} AS VARCHAR)), 0)"
            for column in columns
            if not (pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type) or column.native == "uuid")
        ]
        longest = sizes and self.rows(self.select(table, [f"max({' + '.join(sizes)})"], where, ()))[0][0]
        self.database.make_room(longest or 0)
        return max(min(_BATCH_BYTES // (longest or 1), _BATCH_ROWS), 1)

    def _column(self, name: str, sql_type: str, nullable: bool) -> Column:
        type = TIMESTAMP if sql_type in ("TIMESTAMP_S", "TIMESTAMP_MS") else scalar_type(sql_type)
        if _NESTED.fullmatch(sql_type) and not _CHANGED_BY_ARROW.search(sql_type):
            [empty] = self.database.stream(f"SELECT CAST(NULL AS {sql_type})")
            type = empty.schema[0].type
        if type:
            return Column(name, type, nullable)
        return Column(name, TEXT, nullable, native="uuid" if sql_type == "UUID" else sql_type)


def connect(connection: Connection, context: StepContext, target: Connection | None) -> DuckDBSource:
    path = source_file(connection, context)
    # One process cannot hold a file in two ways.
    is_target = target and target.scheme == "duckdb" and database_file(target, context.environment.root) == path
    database = DuckDB(connection, context, read_only=not is_target)
    database.start_in_utc()
    return DuckDBSource(database)
