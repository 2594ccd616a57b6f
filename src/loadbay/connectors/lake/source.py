"""A lake as a source. A table is a view of its files in a private DuckDB, made when it is first named."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import pyarrow as pa

from loadbay.connectors import lake_format
from loadbay.connectors.duckdb.source import DuckDBSource
from loadbay.connectors.lake.contents import Contents
from loadbay.connectors.lake.engine import Engine
from loadbay.connectors.lake.folders import Folder, fitted
from loadbay.connectors.lake.places import open_place, reaching
from loadbay.connectors.source import SourceTable
from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import Column


class LakeSource(DuckDBSource):
    database: Engine

    def __init__(self, connection: Connection, context: StepContext) -> None:
        module = lake_format(connection)
        self._place = open_place(connection, context)
        self._format = module.open_format(self._place, connection)
        reader = "contents" if isinstance(self._format, Folder) else "delta_contents"
        self._contents_of = import_module(f"loadbay.connectors.lake.{reader}").contents_of
        super().__init__(Engine(connection, context))
        self.database.start_in_utc()
        self._shown: dict[TableName, Contents] = {}
        # In a snapshot, the tables that are not looked at again.
        self._pinned: set[TableName] | None = None

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        tables = []
        for name in filter(wanted, self._names()):
            if contents := self._contents(name):
                columns = tuple(self._column(column, type, True) for column, type in self._declared(contents))
                tables.append(SourceTable(name, columns, identity=contents.identity, size=contents.size))
        return tables

    @contextmanager
    def snapshot(self, joining: str | None = None) -> Iterator[str | None]:
        """Each table stays as it was when it was first read."""
        self._pinned = set()
        try:
            yield None
        finally:
            self._pinned = None

    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        yield from super().read(table, columns, where, order)
        # One file is old or new as a whole. Of several, a reload may have replaced the first after others were opened.
        if (read := self._shown.get(table.name)) and len(read.paths) > 1 and isinstance(self._format, Folder):
            now = self._contents(table.name)
            if now is None or now.edition != read.edition:
                raise UnavailableError(f"{table.name} was replaced while it was read. Run the load again.")

    def name(self, table: TableName) -> str:
        if table.schema is None:
            return quote(table.name)
        if self._pinned is None or table not in self._pinned:
            self._show(table)
        if self._pinned is not None:
            self._pinned.add(table)
        return super().name(table)

    def relation(self, table: SourceTable) -> str:
        for name in self._names() if table.query else ():
            if name.name.lower() in (table.query or "").lower() and self._contents(name):
                self.name(name)
        return super().relation(table)

    def close(self) -> None:
        super().close()
        self._place.close()

    def _names(self) -> list[TableName]:
        """A table that lies in the lake's own folder, as other writers put it, is in the default schema."""
        with reaching(self.connection):
            tops = self._folders("")
            names = {TableName(schema, name) for schema in tops for name in self._folders(schema) if "=" not in name}
        return sorted(names | {TableName(self.default_schema, name) for name in tops}, key=str)

    def _folders(self, path: str) -> list[str]:
        return [name for name in self._place.folders(path) if not name.startswith((".", "_loadbay", "_delta_log"))]

    def _folder(self, table: TableName) -> str:
        is_top = table.schema == self.default_schema and table.name not in self._place.folders(table.schema)
        return table.name if is_top else f"{table.schema}/{table.name}"

    def _contents(self, table: TableName) -> Contents | None:
        with reaching(self.connection):
            contents: Contents | None = self._contents_of(self._format, self._folder(table))
        return contents

    def _declared(self, contents: Contents) -> list[tuple[str, str]]:
        return list(zip(contents.schema.names, self.database.types_of(contents.schema), strict=True))

    def _show(self, table: TableName) -> None:
        engine, contents = self.database, self._contents(table)
        if contents is None:
            raise DefinitionError(f"{self.connection.name} has no table {table}.")
        if self._shown.get(table) == contents:
            return
        with reaching(self.connection):
            folder = self._folder(table)
            paths = [self._place.fetch(f"{folder}/{path}") for path in contents.paths]
        declared = self._declared(contents)
        rows = self._format.scan(paths, declared) if paths else "(SELECT 1 AS _loadbay_none WHERE false)"
        present = [name for name, _ in engine.describe(rows)]
        if (values := contents.partitions) is not None:
            if "file_index" in map(str.lower, present):
                raise DefinitionError(f'{table} is partitioned, so its column "file_index" cannot be read.')
            held = engine.temporary(f"_loadbay {table}")
            numbered = values.append_column("_loadbay_at", pa.array(range(len(paths))))
            columns = [Column(field.name, field.type) for field in numbered.schema]
            definition = ", ".join(f"{quote(column.name)} {engine.sql_type(column)}" for column in columns)
            engine.execute(f"CREATE OR REPLACE TEMPORARY TABLE {quote(held.name)} ({definition})")
            engine.copy_in(held, columns, numbered.to_batches())
            own = "".join(f"f.{quote(name)}, " for name in present if name not in values.column_names)
            rows = f"(SELECT {own}p.* FROM {rows} f JOIN {engine.name(held)} p ON f.file_index = p._loadbay_at)"
            present += values.column_names
        engine.create_schema(table.schema or "")
        engine.execute(f"CREATE OR REPLACE VIEW {engine.name(table)} AS SELECT {fitted(declared, present)} FROM {rows}")
        self._shown[table] = contents


def connect(connection: Connection, context: StepContext, target: Connection | None) -> LakeSource:
    return LakeSource(connection, context)
