"""A source through SQLAlchemy's inspector and the driver that the URL names."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.engine.reflection import ObjectKind

from loadbay.connectors.database import rows_to_fetch
from loadbay.connectors.generic.types import array_of, column_of
from loadbay.connectors.source import NeedsText, Source, SourceTable
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column, is_exact_number, is_moment, type_name


@dataclass(frozen=True)
class _System:
    """What SQLAlchemy has no common words for. An unlisted system keeps its own defaults."""

    dialect: str = ""
    settings: tuple[str, ...] = ()
    begin: tuple[str, ...] = ()
    # SQL that makes a float show all its digits: as a value, and as text.
    float_value: str = "{}"
    float_text: str = "{}"
    # Whether dates are selected as text, because it has some that its driver fails on.
    has_odd_dates: bool = False


_MYSQL = _System(
    "mysql",
    ("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", "SET time_zone = '+00:00'"),
    ("START TRANSACTION WITH CONSISTENT SNAPSHOT",),
    float_value="({} * 1e0)",
    float_text="({} * 1e0)",
)
_SYSTEMS = {
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "postgresql": _System(
        "postgres",
        ("SET default_transaction_read_only = on", "SET TIME ZONE 'UTC'", "SET DateStyle = ISO"),
        ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "SELECT 1"),
        has_odd_dates=True,
    ),
    "sqlite": _System("sqlite", begin=("BEGIN", "SELECT count(*) FROM sqlite_master"), float_text="quote({})"),
    "mssql": _System("tsql"),
    "oracle": _System("oracle"),
}
_INTERNAL = {"information_schema", "mysql", "performance_schema", "pg_catalog", "sys"}


class GenericSource(Source):
    def __init__(self, connection: Connection, context: StepContext) -> None:
        super().__init__(connection, context)
        engine = _engine(connection, context.environment.root)
        self._system, self._in_snapshot = _SYSTEMS.get(engine.name, _System()), False
        self.dialect = self._system.dialect  # type: ignore[misc]
        with self._translated():
            self._session = engine.connect().execution_options(no_parameters=True)
            self._driver: Any = self._session.connection.dbapi_connection
            for statement in self._system.settings:
                self._session.exec_driver_sql(statement)
            self._session.commit()

    @property
    def default_schema(self) -> str:
        return self._session.dialect.default_schema_name or ""

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        with self._reading():
            inspector = sa.inspect(self._session)
            schemas = sorted(set(inspector.get_schema_names()) - _INTERNAL)
            return [table for schema in schemas for table in _describe(inspector, schema, wanted)]

    @contextmanager
    def snapshot(self, joining: str | None = None) -> Iterator[None]:
        try:
            with self._translated():
                for statement in self._system.begin:
                    self._session.exec_driver_sql(statement).close()
            self._in_snapshot = True
            yield
        finally:
            self._in_snapshot = False
            self._end()

    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        own = {column.name: column for column in table.columns}
        values = ", ".join(self._selected(own[column.name], column.type) for column in columns)
        sql = f"SELECT {values} FROM {self.relation(table)}" + (f" WHERE ({where}\n)" if where else "")
        sql += (
            f" ORDER BY {', '.join(f'{self.name(table.name)}.{self.quote(name)}' for name in order)}" if order else ""
        )
        streaming = {"stream_results": True, "max_row_buffer": 1}
        with self._reading(), self._session.exec_driver_sql(sql, execution_options=streaming) as result:
            wanted = 16
            while rows := result.fetchmany(wanted):
                self.context.check_canceled()
                arrays = list(map(_array, zip(*rows, strict=True), columns))
                batch = pa.record_batch(arrays, names=[column.name for column in columns])
                yield batch
                wanted = rows_to_fetch(len(rows), batch.nbytes)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._reading():
            return [tuple(row) for row in self._session.exec_driver_sql(sql)]

    def name(self, table: TableName) -> str:
        return ".".join(self.quote(part) for part in (table.schema, table.name) if part)

    def quote(self, column: str) -> str:
        return self._sql(sa.column(column))

    def text_of(self, expression: str, column: Column) -> str:
        if pa.types.is_floating(column.type):
            expression = self._system.float_text.format(expression)
        before, _, after = self._sql(sa.cast(sa.literal_column("?"), sa.Text)).partition("?")
        return before + expression + after

    def literal(self, text: str, column: Column) -> str:
        if column.type == pa.binary():
            raise DefinitionError(f'The binary column "{column.name}" cannot be a cursor or key through SQLAlchemy.')
        if column.type == pa.bool_():
            return self._sql(sa.literal(text in ("true", "1")))
        is_number = is_exact_number(column.type) or column.native in ("numeric", "decimal")
        return text if is_number and re.fullmatch(r"-?\d+(\.\d+)?(E[-+]?\d+)?", text) else self._sql(sa.literal(text))

    def interrupt(self) -> None:
        """With a driver that has neither method, a read stops at its next batch."""
        if stop := getattr(self._driver, "cancel", None) or getattr(self._driver, "interrupt", None):
            with suppress(self._session.dialect.loaded_dbapi.Error):
                stop()

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):
            self._session.close()

    def missing_rights(self, tables: Sequence[SourceTable]) -> list[str]:
        problems = []
        for table in tables:
            try:
                self.rows(f"SELECT * FROM {self.name(table.name)} WHERE 1 = 0")
            except (DefinitionError, UnavailableError) as error:
                problems.append(f"{table.name} needs the right to SELECT all its columns. {error}")
        return problems

    def _selected(self, column: Column, type: pa.DataType) -> str:
        name = self.quote(column.name)
        is_respelled = type == TEXT and (column.native or column.type != TEXT)
        if is_respelled or (is_moment(type) and self._system.has_odd_dates):
            return self.text_of(name, column)
        return self._system.float_value.format(name) if pa.types.is_floating(type) else name

    def _sql(self, element: sa.ColumnElement[Any]) -> str:
        """SQLAlchemy doubles each % for some drivers, which leave it so in a statement without parameters."""
        dialect = self._session.dialect
        sql = str(element.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
        return sql.replace("%%", "%") if dialect.paramstyle in ("format", "pyformat") else sql

    def _end(self) -> None:
        if not self._in_snapshot:
            with suppress(sa.exc.SQLAlchemyError):
                self._session.rollback()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        # SQLAlchemy would connect again, to a session without the settings.
        if self._session.invalidated:
            raise UnavailableError(f'The connection to "{self.connection.name}" was lost.')
        try:
            with self._translated():
                yield
        finally:
            self._end()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            self.context.check_canceled()
            kinds = {sa.exc.ProgrammingError: DefinitionError, sa.exc.DataError: DataError}
            kind = next((ours for theirs, ours in kinds.items() if isinstance(error, theirs)), UnavailableError)
            raise kind(f'Reading "{self.connection.name}" failed: {getattr(error, "orig", error)}') from None


def connect(connection: Connection, context: StepContext, target: Connection | None) -> GenericSource:
    return GenericSource(connection, context)


def _engine(connection: Connection, root: Path) -> sa.Engine:
    try:
        url = sa.make_url(connection.url)
        if url.get_backend_name() == "sqlite":  # Or a missing file would be made.
            path = quote(str(root / (url.database or "")))
            url = url.set(database=f"file:{path}").update_query_dict({"mode": "ro", "uri": "true"})
        return sa.create_engine(url, poolclass=sa.NullPool)
    except (sa.exc.NoSuchModuleError, ImportError) as error:
        raise DefinitionError(f"SQLAlchemy has no driver for {connection.scheme}:// ({error}). Install one.") from None
    except (sa.exc.ArgumentError, ValueError):
        raise DefinitionError(f'The URL of "{connection.name}" is not one that SQLAlchemy can read.') from None


def _describe(inspector: sa.Inspector, schema: str, wanted: Callable[[TableName], bool]) -> Iterator[SourceTable]:
    views = inspector.get_view_names(schema)
    with suppress(NotImplementedError):
        views = views + inspector.get_materialized_view_names(schema)
    names = [name for name in inspector.get_table_names(schema) + views if wanted(TableName(schema, name))]
    if names:
        keys = inspector.get_multi_pk_constraint(schema, names)
        for (_, name), found in sorted(inspector.get_multi_columns(schema, names, ObjectKind.ANY).items()):
            columns = tuple(column_of(each["name"], each["type"], each["nullable"]) for each in found)
            key = keys[schema, name]["constrained_columns"] if (schema, name) in keys else ()
            yield SourceTable(TableName(schema, name), columns, tuple(key), name in views)


def _array(values: Sequence[object], column: Column) -> pa.Array:
    try:
        return array_of(values, column.type)
    except (pa.ArrowException, OverflowError):  # Arrow's message would show the value, which may be one to hide.
        raise NeedsText(column.name, f"one of its values is no {type_name(column.type)}") from None
