"""A session on a lake. It takes DuckDB's SQL, and turns what changes a table into new files and a commit."""

import re
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import pyarrow as pa

from loadbay.connectors import lake_format
from loadbay.connectors.database import OWN_TABLES, Database, Declared
from loadbay.connectors.duckdb.session import DuckDB, scalar_type
from loadbay.connectors.lake.engine import LEDGER, STREAMS, Engine
from loadbay.connectors.lake.places import open_place, reaching
from loadbay.connectors.lake.statements import Change, bare_words, parse_change
from loadbay.connectors.lake.stored import OWN
from loadbay.connectors.lake.tables import Tables
from loadbay.connectors.lake.types import held_type
from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column

_ENDS = {"COMMIT": True, "END": True, "ROLLBACK": False, "ABORT": False}


class Lake(DuckDB):
    is_lake = True
    holds_nested = False

    def __init__(self, connection: Connection, context: StepContext, *, create: bool = True) -> None:
        module = lake_format(connection)
        self.place = open_place(connection, context)
        self.format = module.open_format(self.place, connection)
        self._engine = Engine(connection, context)
        # The table that each identity stands for.
        self._spellings: dict[str, TableName] = {}
        super().__init__(connection, context)
        self.tables = Tables(self._engine, self.format)
        self._engine.create_schema(OWN)
        for name, columns in OWN_TABLES.items():
            self._engine.execute(f"CREATE TABLE {self.name(TableName(OWN, name))} ({columns})")
        self.is_prepared = True

    @property
    def context(self) -> StepContext:
        return self._engine.context

    @context.setter
    def context(self, context: StepContext) -> None:
        self._engine.context = context

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with reaching(self.connection):
            count = self._change(sql, parameters)
            return self._engine.rows(sql, *parameters) if count is None else [(count,)]

    def run(self, sql: str, *parameters: object) -> pa.Table | int | None:
        result: pa.Table | int | None = None
        with reaching(self.connection):
            with self._sorting_errors():
                statements = self._session.extract_statements(sql)
            self.start_in_utc()
            for statement in statements:
                if (result := self._change(statement.query, parameters)) is None:
                    result = self._engine.run(statement.query, *parameters)
                elif statement.type.name not in ("INSERT", "UPDATE", "DELETE", "MERGE_INTO"):
                    result = None
        return result

    def stream(self, sql: str, *parameters: object, rows: int = 8192) -> Generator[pa.RecordBatch, None, None]:
        with reaching(self.connection):
            self._show(sql, parameters)
        yield from self._engine.stream(sql, *parameters, rows=rows)

    def roll_back(self) -> bool:
        was_open = self.tables.is_open
        if was_open:
            self.tables.roll_back()
        return was_open

    def copy_in(self, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> int:
        if table == self.temporary(table.name):
            return self._engine.copy_in(table, columns, batches)
        with self._writing():
            if table != LEDGER:
                return self.tables.to_change(self.resolve(table)).append(batches)
            batches = list(batches)
            for owner in self._owners([id for batch in batches for id in batch["stream"].unique().to_pylist()]):
                self.tables.to_change(owner)
            return self._engine.copy_in(table, columns, batches)

    def commit_in_order(self, tables: Sequence[TableName]) -> None:
        self.tables.order = tables

    def columns(self, table: TableName) -> list[Column]:
        return self._engine.columns(self._shape(table))

    def declared(self, table: TableName) -> Declared:
        return self._engine.declared(self._shape(table))

    def describe(self, source: str, *parameters: object) -> Declared:
        return [(name, held_type(type)) for name, type in super().describe(source, *parameters)]

    def listed(self, tables: Sequence[TableName]) -> dict[TableName, bool]:
        with reaching(self.connection):
            found = ((table, self.tables.get(table)) for table in tables)
            return {table: bool(working.files) for table, working in found if working.exists}

    def identity(self, table: TableName) -> str:
        identity = super().identity(table)
        self._spellings.setdefault(identity, table)
        return identity

    def is_view(self, table: TableName) -> bool:
        return False

    def dependents(self, table: TableName, columns: Sequence[str] | None) -> list[str]:
        return []

    def referenced_key(self, table: TableName) -> list[str]:
        return []

    def sql_type(self, column: Column) -> str:
        return held_type(super().sql_type(column))

    def column_for(self, source: Column, dialect: str) -> Column:
        column = replace(Database.column_for(self, source, dialect), native=None)
        return replace(column, type=scalar_type(self.sql_type(column)) or TEXT)

    def start_in_utc(self) -> None:
        self._engine.start_in_utc()

    def refresh(self) -> None:
        pass

    def close(self) -> None:
        self.roll_back()
        self._engine.close()
        self.place.close()

    def _connect(self, *, create: bool, read_only: bool) -> Any:
        return self._engine._session

    @contextmanager
    def _lock(self, key: Hashable, what: str) -> Iterator[None]:
        table = parse_table_name(what)
        with ExitStack() as held:
            with reaching(self.connection):
                if table != STREAMS:
                    held.enter_context(self.tables.lock(self.resolve(table)))
            yield

    def _shape(self, table: TableName) -> TableName:
        """Return the engine's table that has its columns."""
        if table in (STREAMS, LEDGER, self.temporary(table.name)):
            return table
        with reaching(self.connection):
            return self.tables.get(self.resolve(table)).own

    def _change(self, sql: str, parameters: Sequence[object]) -> int | None:
        """Carry out a statement that changes the lake. For any other, make ready what it reads and return None."""
        change = parse_change(sql)
        if change is None and self._steer(bare_words(sql, 4)):
            return 0
        if change is None or (table := self._changed(change)) is None:
            self._show(sql, parameters)
            return None
        with self._writing():
            if table in (STREAMS, LEDGER):
                for owner in self._owners(parameters):
                    self.tables.to_change(owner)
                return self._engine.execute(sql, *parameters)
            working = self.tables.to_change(table)
            self._show(change.rest, parameters)
            return working.apply(change, parameters)

    def _steer(self, words: list[str]) -> bool:
        """Begin or end a transaction, and refuse what only the private engine would keep."""
        verb, kind = [*(word for word in words if word not in ("OR", "REPLACE")), "", ""][:2]
        if verb in ("BEGIN", "START"):
            self.tables.begin()
        elif verb in _ENDS and self.tables.is_open:
            (self.tables.commit if _ENDS[verb] else self.tables.roll_back)()
        elif verb == "USE" or (verb == "SET" and kind in ("SCHEMA", "SEARCH_PATH")):
            raise DefinitionError("A lake's default schema is always main. Write schema.table.")
        elif verb in ("CREATE", "ALTER", "DROP", "COMMENT") and kind not in ("TEMP", "TEMPORARY"):
            if (verb, kind) != ("CREATE", "SCHEMA"):
                raise DefinitionError(f"A lake holds only tables, so it does not take {verb} {kind}.")
            return False
        else:
            return False
        return True

    def _changed(self, change: Change) -> TableName | None:
        """Return None for a table that is not the lake's: a temporary one, or one in an attached database."""
        *before, name = change.name
        if not before:
            is_own = change.verb.startswith("CREATE") or not self._engine.is_temporary(name)
            return TableName("main", name) if is_own else None
        if before[0].lower() == "temp" or (len(before) == 2 and before[0].lower() != self._catalog):
            return None
        return TableName(before[-1], name)

    def _show(self, sql: str, parameters: Sequence[object]) -> None:
        text = sql.lower().replace('"', "")
        if re.search(rf"\b{OWN}\.(stream|file)\b", text):
            for table in self._owners(parameters):
                self.tables.get(table)
        elif re.search(r"\b(from|table|describe|summarize|show|pivot|using|copy)\b", text):
            wants_all = re.search(r"information_schema|duckdb_\w+\(|^\s*show\b", text)
            for table in self.tables.all(lambda schema: bool(wants_all) or _may_mean(text, schema)):
                if wants_all or _may_name(text, table):
                    self.tables.get(table).show()

    def _owners(self, values: Sequence[object]) -> list[TableName]:
        """Return the tables of the streams among these values, or all if there are none."""
        starts = (value.rpartition(" < ")[0] for value in values if isinstance(value, str))
        return [self._spellings[start] for start in starts if start in self._spellings] or self.tables.fed()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with reaching(self.connection), nullcontext() if self.tables.is_open else self.transaction():
            yield


def _may_mean(text: str, schema: str) -> bool:
    return schema.lower() == "main" or schema.lower().replace('"', "") in text


def _may_name(text: str, table: TableName) -> bool:
    name = table.name.lower().replace('"', "")
    is_near = name in text and _may_mean(text, table.schema or "")
    return is_near and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None
