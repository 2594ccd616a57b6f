"""MySQL or MariaDB as a source. A schema is what they call a database."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from typing import Any

import pyarrow as pa
import pymysql

from loadbay.connectors.log import ChangeLog
from loadbay.connectors.mysql import checksums, types
from loadbay.connectors.mysql.canonical import MySqlCanonical
from loadbay.connectors.mysql.session import Session, arguments_of
from loadbay.connectors.source import NeedsText, Source, SourceTable
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column

_TABLES = """SELECT table_schema, table_name, table_type = 'VIEW', coalesce(data_length, 0)
    FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW')
    AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys') ORDER BY 1, 2"""
_COLUMNS = """SELECT table_schema, table_name, column_name, CAST(column_type AS CHAR), is_nullable = 'YES'
    FROM information_schema.columns WHERE table_schema IN ({}) ORDER BY ordinal_position"""
_KEYS = """SELECT table_schema, table_name, column_name
    FROM information_schema.statistics WHERE table_schema IN ({}) AND index_name = 'PRIMARY' ORDER BY seq_in_index"""
# The server's codes for a right that is missing, and for what else no second try can mend.
_DENIED = {1044, 1142, 1143, 1227, 1356}
_WRONG = _DENIED | {1045, 1049, 1054, 1064, 1146, 1267, 1305, 1370, 1698, 1792}


class MySqlSource(Source):
    dialect = "mysql"
    canonical = MySqlCanonical()

    def __init__(self, connection: Connection, context: StepContext) -> None:
        super().__init__(connection, context)
        self._arguments = arguments_of(connection)
        with self.translated():
            self._session = Session(self._arguments)

    @property
    def default_schema(self) -> str:
        return self._arguments["database"] or ""

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        found = {name: row[2:] for row in self.rows(_TABLES) if wanted(name := TableName(*row[:2]))}
        if not found:
            return []
        schemas = ", ".join(types.literal(schema, Column("", TEXT)) for schema in {name.schema or "" for name in found})
        columns: dict[TableName, dict[str, Column]] = defaultdict(dict)
        for schema, table, name, sql_type, nullable in self.rows(_COLUMNS.format(schemas)):
            columns[TableName(schema, table)][name] = types.column_of(name, sql_type, bool(nullable))
        keys = defaultdict(list)
        for schema, table, name in self.rows(_KEYS.format(schemas)):
            if name in columns[TableName(schema, table)]:  # A versioned table's key has a hidden part.
                keys[TableName(schema, table)].append(name)
        return [
            SourceTable(name, tuple(columns[name].values()), tuple(keys[name]), bool(is_view), size=int(size))
            for name, (is_view, size) in found.items()
        ]

    @contextmanager
    def snapshot(self, joining: str | None = None) -> Iterator[None]:
        """Only InnoDB tables keep still, and no other session can join."""
        self.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        try:
            yield
        finally:
            with suppress(pymysql.Error):
                self._session.rows("ROLLBACK")

    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        lost: Counter[str] = Counter()
        with self.translated(), closing(self._session.stream(self._select(table, columns, where, order))) as pieces:
            for piece in pieces:
                self.context.check_canceled()
                arrays = [_parse(values, column, table, lost) for values, column in zip(piece, columns, strict=True)]
                yield pa.record_batch(arrays, names=[column.name for column in columns])
        self.context.check_canceled()
        for name, count in (+lost).items():
            message = f'{table.name}: {count:,} of the dates in "{name}" are in no calendar, like 0000-00-00.'
            self.context.log("warning", f"{message} They are read as NULL.")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.translated():
            return self._session.rows(sql)

    def name(self, table: TableName) -> str:
        return ".".join(self.quote(part) for part in (table.schema, table.name) if part)

    def quote(self, column: str) -> str:
        return "`" + column.replace("`", "``") + "`"

    def text_of(self, expression: str, column: Column) -> str:
        return types.text_of(expression, column)

    def row_hash(self, columns: Sequence[Column]) -> str:
        return checksums.row_hash(columns, self.quote)

    def clock(self) -> datetime:
        return datetime.fromisoformat(self.rows("SELECT CAST(UTC_TIMESTAMP(6) AS CHAR)")[0][0])

    def literal(self, text: str, column: Column) -> str:
        return types.literal(text, column)

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def log(self, name: str, slot: str | None = None, publication: str | None = None) -> ChangeLog:
        from loadbay.connectors.mysql.binlog.log import Binlog

        if slot or publication:
            raise DefinitionError(f'"{self.connection.name}" has a binlog, so it takes no slot and no publication.')
        return Binlog(self)

    def another_session(self) -> closing[Session]:
        return closing(Session(self._arguments))

    def account(self) -> str:
        user, _, host = self.rows("SELECT CURRENT_USER()")[0][0].rpartition("@")
        return f"{self.quote(user)}@{self.quote(host)}"

    def missing_rights(self, tables: Sequence[SourceTable]) -> list[str]:
        """The catalogue hides the columns that an account may not read, so only asking for all of them tells."""
        account, problems = self.account(), []
        for table in tables:
            with self.translated():
                try:
                    self._session.rows(f"SELECT * FROM {self.name(table.name)} LIMIT 0")
                except pymysql.Error as error:
                    if error.args[0] not in _DENIED:
                        raise
                    grant = f"GRANT SELECT ON {self.name(table.name)} TO {account}"
                    problems.append(f"{table.name} cannot be read in full ({error.args[-1]}). To allow it: {grant}")
        return problems

    def _select(self, table: SourceTable, columns: Sequence[Column], where: str | None, order: Sequence[str]) -> str:
        own = {column.name: column for column in table.columns}
        values = [
            (types.text_of if column.type == TEXT != own[column.name].type else types.selected)(
                self.quote(column.name), own[column.name]
            )
            for column in columns
        ]
        # Enums and sets are compared as text, but sorted by their members' numbers.
        listed = {name for name, column in own.items() if (column.native or "").startswith(("enum", "set"))}
        sort = ", ".join(f"CONCAT({self.quote(name)})" if name in listed else self.quote(name) for name in order)
        sql = f"SELECT {', '.join(values) or '*'} FROM {self.relation(table)}"
        return sql + (f" WHERE ({where}\n)" if where else "") + (f" ORDER BY {sort}" if sort else "")

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except (pymysql.Error, OSError) as error:
            self.context.check_canceled()
            kind = DefinitionError if error.args and error.args[0] in _WRONG else UnavailableError
            reason = error.args and error.args[-1]
            raise kind(f'Reading "{self.connection.name}" failed: {reason or "The connection is lost"}.') from None


def connect(connection: Connection, context: StepContext, target: Connection | None) -> MySqlSource:
    return MySqlSource(connection, context)


def _parse(values: pa.Array, column: Column, table: SourceTable, lost: Counter[str]) -> pa.Array:
    try:
        parsed = types.parse(values, column.type)
    except pa.ArrowInvalid:  # Arrow's message would show the value, which may be one to hide.
        raise DataError(f'{table.name}: a value of "{column.name}" cannot be read as {column.type}.') from None
    lost[column.name] += parsed.null_count - values.null_count
    if lost[column.name] and column.name in table.key:
        raise NeedsText(column.name, "it is part of the key and has a date that is in no calendar, like 0000-00-00")
    return parsed
